#include "cli/screen.h"

#include <locale.h>
#include <stdio.h>

#include "base/log.h"
#include "format/grid.h"
#include "format/text.h"
#include "model/spell.h"
#include "model/wait.h"

/* After our own headers, since it makes macros of common words. */
#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <wchar.h>

#define HEADER_ROWS 3
#define NUMBERS_WIDTH 21
#define CALL_NUMBERS_WIDTH 43
#define STATE_WIDTH 9
#define ESCAPE_KEY 27

/* What follows the numbers: a wait's state, the view's names, and the detail. */
struct columns {
	int numbers_width;
	bool has_state;
	size_t names, count;
	size_t widths[MAX_COLUMNS];
};

static const char *const view_names[][2] = {
	[VIEW_FUNCTIONS] = { "FUNCTION", "FILE" }, [VIEW_THREADS] = { "THREAD", "BUSIEST IN" },
	[VIEW_FILES] = { "FILE", "BUSIEST IN" },   [VIEW_NAMES] = { "THREAD NAME", "BUSIEST IN" },
	[VIEW_KEYS] = { "", "BUSIEST IN" },
};

static const struct event_label *shown_event(const struct screen *screen)
{
	return &screen->events[screen->event].label;
}

/* Calls share one screen, which is that of the first. */
static bool has_own_screen(const struct screen *screen, u32 event)
{
	for (u32 i = 0; i < event && screen->events[event].label.is_call; i++) {
		if (screen->events[i].label.is_call)
			return false;
	}
	return true;
}

static const char *shown_name(const struct screen *screen)
{
	for (u32 i = screen->event + 1; i < screen->event_count && shown_event(screen)->is_call;
	     i++) {
		if (screen->events[i].label.is_call)
			return "calls";
	}
	return shown_event(screen)->name;
}

int screen_open(struct screen *screen)
{
	setlocale(LC_CTYPE, "");
	screen->terminal = newterm(NULL, stdout, stdin);
	if (!screen->terminal)
		return log_error("cannot use the terminal type '%s': set TERM=xterm",
				 getenv("TERM") ?: "");
	cbreak();
	noecho();
	nodelay(stdscr, true);
	keypad(stdscr, true);
	set_escdelay(25);
	curs_set(0);
	return 0;
}

void screen_close(struct screen *screen)
{
	if (screen->terminal) {
		endwin();
		delscreen(screen->terminal);
	}
	screen->terminal = NULL;
	free(screen->rows.all.items);
	screen->rows = (struct recent_rows){};
}

/* Cuts the text to fit by columns, not bytes, so that it never wraps. */
static void put(int row, int column, int width, const char *untrusted)
{
	struct buffer safe = {};
	mbstate_t state = {};

	text_add(&safe, untrusted);
	width = MIN(width, COLS - column);
	move(row, MIN(column, COLS - 1));
	for (size_t at = 0; at < safe.length;) {
		wchar_t character;
		ssize_t size =
			(ssize_t)mbrtowc(&character, safe.data + at, safe.length - at, &state);

		if (size <= 0 || wcwidth(character) < 0) {
			state = (mbstate_t){};
			character = L'?';
		}
		at += MAX(size, 1);
		width -= wcwidth(character);
		if (width < 0)
			break;
		addnwstr(&character, 1);
	}
	free(safe.data);
}

static void put_columns(int row, const struct columns *columns, const char *numbers,
			const char *const *cells, attr_t style)
{
	int at = columns->numbers_width;

	put(row, 0, at, numbers);
	for (size_t i = 0; i < columns->count; i++) {
		put(row, at, i + 1 < columns->count ? (int)columns->widths[i] : COLS, cells[i]);
		at += (int)columns->widths[i] + COLUMN_GAP;
	}
	mvchgat(row, 0, -1, style, 0, NULL);
}

static void fill_cells(const char **cells, const struct screen *screen,
		       const struct columns *columns, const struct recent_row *row)
{
	const struct labels *labels = &screen->recent->labels;
	const char *detail = label_name(labels, row->detail);

	if (columns->has_state)
		*cells++ = row->state ? label_name(labels, row->state - 1) : UNKNOWN_NAME;
	for (size_t i = 0; i < columns->names; i++)
		*cells++ = recent_name(screen->recent, screen->view, row, i);
	*cells = screen->view == VIEW_FUNCTIONS ? basename(detail) : detail;
}

/* The headings of keys are put in `text`. */
static void fill_headings(const char **cells, const struct screen *screen,
			  const struct columns *columns, struct buffer *text)
{
	if (columns->has_state)
		*cells++ = "STATE";
	cells[0] = view_names[screen->view][0];
	cells[columns->names] = view_names[screen->view][1];
	if (screen->view == VIEW_FUNCTIONS && shown_event(screen)->is_call)
		cells[0] = "CALL";
	if (screen->view != VIEW_KEYS)
		return;
	for (size_t i = 0; i < columns->names; i++) {
		text_add_heading(text, screen->recent->by->keys[i].name);
		buffer_add_char(text, '\0');
	}
	for (size_t i = 0, at = 0; i < columns->names; at += strlen(cells[i++]) + 1)
		cells[i] = text->data + at;
}

static struct columns choose_columns(const struct screen *screen)
{
	const struct grouping *by = screen->recent->by;
	bool shows_keys = screen->view == VIEW_KEYS;
	struct columns columns = {
		.numbers_width = shown_event(screen)->is_call ? CALL_NUMBERS_WIDTH : NUMBERS_WIDTH,
		.has_state = shown_event(screen)->is_off_cpu &&
			     !(shows_keys && grouping_has_field(by, STATE_FIELD)),
		.names = shows_keys ? by->count : 1,
	};

	columns.count = columns.has_state + columns.names + 1;
	return columns;
}

static void widen_for(struct columns *columns, const char *const *cells)
{
	for (size_t i = 0; i < columns->count; i++)
		columns->widths[i] =
			MAX(columns->widths[i], text_width(cells[i], strlen(cells[i])));
}

/* Keys share the room by what the rows from `first` to `end` need. Other views keep still. */
static void size_columns(struct columns *columns, const struct screen *screen,
			 const char *const *headings, size_t first, size_t end)
{
	size_t room = MAX(COLS - columns->numbers_width, 0);
	const char *cells[MAX_COLUMNS];

	if (columns->has_state)
		columns->widths[0] = STATE_WIDTH;
	if (screen->view != VIEW_KEYS) {
		room -= MIN(columns->has_state ? STATE_WIDTH + COLUMN_GAP : 0, room);
		columns->widths[columns->has_state] = MAX(room * 3 / 5, COLUMN_GAP) - COLUMN_GAP;
		return;
	}
	widen_for(columns, headings);
	for (size_t i = first; i < end; i++) {
		fill_cells(cells, screen, columns, &screen->rows.all.items[i]);
		widen_for(columns, cells);
	}
	/* The keys were asked for, so the detail gives way first. */
	columns->widths[columns->count - 1] = strlen(headings[columns->count - 1]);
	grid_fit_widths(columns->widths, columns->count, room);
}

static double rate_of(const struct screen *screen, double amount)
{
	return screen->recent->seconds > 0 ? amount / screen->recent->seconds : 0;
}

static void format_calls(struct buffer *text, const struct screen *screen,
			 const struct recent_row *row)
{
	struct buffer mean = {};

	text_add_length(&mean, row->weight / row->samples);
	buffer_printf(text, " %10.1f %10s", rate_of(screen, row->samples), buffer_text(&mean));
	free(mean.data);
}

static void format_rate(struct buffer *text, const struct screen *screen, double weight)
{
	double rate = rate_of(screen, weight);

	if (shown_event(screen)->unit == UNIT_NS)
		buffer_printf(text, "%10.3f", rate / NS_PER_SEC);
	else
		buffer_printf(text, "%10.0f", rate);
}

static const char *rate_heading(const struct event_label *event)
{
	if (event_has_lengths(event))
		return "THREADS";
	return event->unit == UNIT_NS ? "CPUS" : "A SECOND";
}

static void draw_header(const struct screen *screen, const struct columns *columns,
			const char *const *headings)
{
	const struct event_label *event = shown_event(screen);
	const struct grouping *by = screen->recent->by;
	struct buffer text = {};

	buffer_printf(&text, "tgprof top: %s, %s", screen->target, shown_name(screen));
	if (screen->tid)
		buffer_printf(&text, ", only thread %u", screen->tid);
	buffer_printf(&text, "   %lu samples, %lu lost", screen->recent->samples,
		      screen->recent->lost);
	put(0, 0, COLS, buffer_text(&text));
	mvchgat(0, 0, -1, A_BOLD, 0, NULL);
	text.length = 0;
	buffer_printf(
		&text,
		"%sf functions  t threads  d files  n names  Enter pick  Esc all  e event  q quit",
		by->count ? "b keys  " : "");
	put(1, 0, COLS, buffer_text(&text));
	text.length = 0;
	buffer_printf(&text, "%7s %10s", "SHARE", rate_heading(event));
	if (event->is_call)
		buffer_printf(&text, " %10s %10s", "A SECOND", "MEAN");
	put_columns(2, columns, buffer_text(&text), headings, A_REVERSE);
	free(text.data);
}

void screen_draw(struct screen *screen)
{
	recent_rank(screen->recent, recent_ranking_of(shown_event(screen)),
		    screen->view == VIEW_THREADS ? ANY_THREAD : screen->tid, screen->view,
		    &screen->rows);
	screen->cursor = MIN(screen->cursor, MAX(screen->rows.all.count, 1) - 1);

	size_t room = MAX(LINES - HEADER_ROWS, 1), first = screen->cursor - screen->cursor % room;
	size_t end = MIN(screen->rows.all.count, first + room);
	struct columns columns = choose_columns(screen);
	const char *headings[MAX_COLUMNS], *cells[MAX_COLUMNS];
	struct buffer numbers = {}, heading_text = {};

	fill_headings(headings, screen, &columns, &heading_text);
	size_columns(&columns, screen, headings, first, end);
	erase();
	draw_header(screen, &columns, headings);
	for (size_t i = first; i < end; i++) {
		const struct recent_row *row = &screen->rows.all.items[i];

		numbers.length = 0;
		buffer_printf(&numbers, "%6.1f%% ",
			      screen->rows.total > 0 ? 100 * row->weight / screen->rows.total : 0);
		format_rate(&numbers, screen, row->weight);
		if (shown_event(screen)->is_call)
			format_calls(&numbers, screen, row);
		fill_cells(cells, screen, &columns, row);
		put_columns(HEADER_ROWS + (int)(i - first), &columns, buffer_text(&numbers), cells,
			    i == screen->cursor ? A_BOLD | A_UNDERLINE : A_NORMAL);
	}
	refresh();
	free(numbers.data);
	free(heading_text.data);
}

static void show(struct screen *screen, enum recent_view view)
{
	screen->view = view;
	screen->cursor = 0;
}

static void pick_thread(struct screen *screen)
{
	if (screen->view == VIEW_THREADS && screen->cursor < screen->rows.all.count)
		screen->tid = screen->rows.all.items[screen->cursor].tid;
	show(screen, screen->view == VIEW_THREADS ? VIEW_FUNCTIONS : VIEW_THREADS);
}

static void show_next_event(struct screen *screen)
{
	do {
		screen->event = (screen->event + 1) % screen->event_count;
	} while (!has_own_screen(screen, screen->event));
}

static void handle_key(struct screen *screen, int key)
{
	static const char view_keys[] = {
		[VIEW_FUNCTIONS] = 'f', [VIEW_THREADS] = 't', [VIEW_FILES] = 'd',
		[VIEW_NAMES] = 'n',	[VIEW_KEYS] = 'b',
	};

	for (enum recent_view view = 0; view < VIEW_COUNT; view++) {
		if (key == view_keys[view] && (view != VIEW_KEYS || screen->recent->by->count))
			show(screen, view);
	}
	if (key == KEY_DOWN || key == 'j')
		screen->cursor++;
	else if (key == KEY_UP || key == 'k')
		screen->cursor -= screen->cursor > 0;
	else if (key == '\n' || key == KEY_ENTER)
		pick_thread(screen);
	else if (key == ESCAPE_KEY || key == 'a')
		screen->tid = ANY_THREAD;
	else if (key == 'e')
		show_next_event(screen);
}

bool screen_read_keys(struct screen *screen)
{
	/* A resize comes as a key too, and needs only the redrawing. */
	for (int key; (key = getch()) != ERR; screen_draw(screen)) {
		if (key == 'q')
			return false;
		handle_key(screen, key);
	}
	return true;
}
