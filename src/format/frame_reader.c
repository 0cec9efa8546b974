#include "format/frame_reader.h"

#include <ctype.h>

#define MAX_CACHED_FRAME_TEXT 4096

_Static_assert(GUESS_BYTES <= SCANNER_PADDING, "a guess may look past the text");

void frame_reader_init(struct frame_reader *reader)
{
	*reader = (struct frame_reader){};
	saved_places_init(&reader->places);
	for (const struct key *key = sample_keys; key->name; key++) {
		if (key_is_saved(key) && key_is_of_frame(key))
			members_add_key(&reader->of_frame, key);
	}
}

void frame_reader_deinit(struct frame_reader *reader)
{
	members_deinit(&reader->of_frame);
	saved_places_deinit(&reader->places);
}

static void read_frame_key(struct scanner *scanner, struct member *member,
			   struct frame_draft *draft)
{
	draft->saved.states_build_id |= member->action == READ_BUILD_ID;
	if (member->key->holder == IN_PLACE)
		member_read_into(member, scanner, &draft->place);
	else
		member_read_into(member, scanner, &draft->saved.frame);
}

static struct saved_frame parse_frame(struct frame_reader *reader, struct scanner *scanner)
{
	struct member *member = &reader->of_frame.start;
	struct frame_draft draft = {};

	for (bool first = true; scan_next(scanner, '{', &first);) {
		member = members_next(&reader->of_frame, scanner, member);
		if (member->key)
			read_frame_key(scanner, member, &draft);
		else
			scan_skip(scanner);
	}
	saved_places_intern(&reader->places, &draft.saved, draft.place);
	return draft.saved;
}

static bool is_worth_remembering(const char *text, size_t length)
{
	/* A newline would have to be counted. */
	return length <= MAX_CACHED_FRAME_TEXT && !memchr(text, '\n', length);
}

/* `after` is the frame before it in the stack, or NULL. */
static struct frame read_frame(struct frame_reader *reader, struct scanner *scanner,
			       const struct frame *after)
{
	struct saved_places *places = &reader->places;

	if (scan_peek(scanner) != '{')
		return parse_frame(reader, scanner).frame;

	const char *start = scanner->at, *end = scanner->end;
	u32 *guess = saved_places_guess(places, start, after);
	const struct saved_frame *known = saved_places_confirm(places, *guess, start, end);

	if (!known) {
		const char *close = memchr(start, '}', MIN(end - start, MAX_CACHED_FRAME_TEXT));

		*guess = close ? saved_places_find(places, start, close + 1 - start) : 0;
		known = saved_places_confirm(places, *guess, start, end);
	}
	if (known) {
		scanner->at += known->text->size;
		return known->frame;
	}

	struct saved_frame saved = parse_frame(reader, scanner);

	if (!scanner->problem && is_worth_remembering(start, scanner->at - start))
		*guess = saved_places_remember(places, start, scanner->at - start, &saved);
	return saved.frame;
}

void frame_reader_read_stack(struct frame_reader *reader, struct scanner *scanner,
			     struct saved_stack *stack)
{
	const struct frame *last = NULL;

	stack->frames.count = 0;
	for (bool first = true; scan_next(scanner, '[', &first);) {
		struct frame frame = read_frame(reader, scanner, last);

		array_push(&stack->frames, frame);
		last = &stack->frames.items[stack->frames.count - 1];
	}
}

/* Takes the values of all the frame's keys, from that of "ip" on, if they were seen before. */
static bool recall_leaf(struct frame_reader *reader, struct scanner *scanner,
			struct leaf_draft *leaf)
{
	const char *start = scanner->at;
	u32 guess = *saved_places_guess(&reader->places, start, NULL);
	const struct saved_frame *known =
		*start == '"' ? saved_places_confirm(&reader->places, guess, start, scanner->end) :
				NULL;

	/* The text may end in a number, which must not go on. */
	if (!known || isalnum((u8)start[known->text->size]) || start[known->text->size] == '.')
		return false;
	scanner->at += known->text->size;
	leaf->frame.saved = *known;
	leaf->is_interned = true;
	return true;
}

/* tgprof writes the leaf's keys in a row, "ip" first. */
void frame_reader_read_leaf_key(struct frame_reader *reader, struct scanner *scanner,
				struct member *member, struct leaf_draft *leaf,
				const char *end_of_last_value)
{
	if (!leaf->has_keys) {
		leaf->has_keys = true;
		if (member->action == READ_IP && recall_leaf(reader, scanner, leaf))
			return;
		leaf->start = member->action == READ_IP ? scanner->at : NULL;
	} else if (leaf->end != end_of_last_value) {
		leaf->start = NULL;
	}
	if (leaf->is_interned) {
		leaf->frame.place = *leaf->frame.saved.frame.place;
		leaf->is_interned = false;
	}
	read_frame_key(scanner, member, &leaf->frame);
	leaf->end = scanner->at;
}

void frame_reader_intern_leaf(struct frame_reader *reader, struct leaf_draft *leaf)
{
	struct saved_places *places = &reader->places;

	if (leaf->is_interned)
		return;
	leaf->is_interned = true;
	saved_places_intern(places, &leaf->frame.saved, leaf->frame.place);
	if (leaf->start && is_worth_remembering(leaf->start, leaf->end - leaf->start))
		*saved_places_guess(places, leaf->start, NULL) = saved_places_remember(
			places, leaf->start, leaf->end - leaf->start, &leaf->frame.saved);
}

void frame_reader_pass_build_id(struct frame_reader *reader, const char *dso,
				struct saved_stack *stack)
{
	array_for_each(frame, &stack->frames) {
		struct saved_frame saved = { .frame = *frame };

		if (frame->place->dso && streq(frame->place->dso, dso)) {
			saved_places_intern(&reader->places, &saved, *frame->place);
			*frame = saved.frame;
		}
	}
}
