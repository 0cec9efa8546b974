#include "format/decode.h"

#include <ctype.h>

#include "base/reach.h"
#include "format/saved_places.h"
#include "model/keys.h"

#define MAX_CACHED_FRAME_TEXT 4096
#define MAX_STEP_BACK NS_PER_SEC

_Static_assert(GUESS_BYTES <= SCANNER_PADDING, "a guess may look past the text");

/* What to do with a member of an object. */
enum action {
	SKIP,
	READ_KEY, /* of the table */
	READ_IP,
	READ_BUILD_ID,
	READ_PERIOD,
	READ_EVENT,
	READ_UNIT,
	READ_MEMORY,
	READ_STACK,
	READ_LOST_EVENT,
	READ_LOST_COUNT
};

/* A name that an object may have. */
struct member {
	const char *name;
	enum action action;
	const struct key *key;
	char *quoted; /* "name": */
	size_t quoted_length;
	struct member *next;		   /* what came after it last time, and so probably will */
	ARRAY(struct field) fields, items; /* of its value, if that is an object */
};

/* The names of one kind of object. */
struct members {
	ARRAY(struct member) all;
	struct member start, other;
};

struct decoder {
	struct catalog *events;
	struct members of_line, of_frame, of_memory;
	struct saved_places places;
	u64 last_time;
	ARRAY(struct frame) stack;
	ARRAY(struct field) extras;
};

/* A frame as it is being read. */
struct frame_draft {
	struct saved_frame saved;
	struct place place;
};

struct leaf_draft {
	struct frame_draft frame;
	const char *start, *end; /* of its text; `start` is NULL unless that is all in a row */
	bool has_keys, is_interned;
};

/* A line as it is being read. */
struct line_draft {
	struct sample sample;
	struct leaf_draft leaf;
	const char *end_of_last_value;
	const char *event, *lost_event;
	u64 lost;
	enum unit unit;
	bool has_period, has_unit, has_early_build_id;
};

static void add_member(struct members *members, const char *name, enum action action,
		       const struct key *key)
{
	char *quoted = xasprintf("\"%s\":", name);

	array_push(&members->all, (struct member){ .name = name,
						   .action = action,
						   .key = key,
						   .quoted = quoted,
						   .quoted_length = strlen(quoted) });
}

static void add_key(struct decoder *decoder, const struct key *key)
{
	enum action action = READ_KEY;

	if (streq(key->name, "ip"))
		action = READ_IP;
	else if (streq(key->name, "build_id"))
		action = READ_BUILD_ID;
	else if (streq(key->name, "period"))
		action = READ_PERIOD;
	if (key->holder == IN_MEMORY || key->holder == IN_HARDWARE_MEMORY)
		add_member(&decoder->of_memory, key_short_name(key), action, key);
	else
		add_member(&decoder->of_line, key->name, action, key);
	if (key_is_of_frame(key))
		add_member(&decoder->of_frame, key->name, action, key);
}

struct decoder *decoder_create(struct catalog *events)
{
	struct decoder *decoder = xcalloc(1, sizeof(*decoder));

	decoder->events = events;
	saved_places_init(&decoder->places);
	for (const struct key *key = sample_keys; key->name; key++) {
		if (key_is_saved(key) && key->holder != IN_WAKER)
			add_key(decoder, key);
	}
	add_member(&decoder->of_line, "event", READ_EVENT, NULL);
	add_member(&decoder->of_line, "unit", READ_UNIT, NULL);
	add_member(&decoder->of_line, "mem", READ_MEMORY, NULL);
	add_member(&decoder->of_line, "stack", READ_STACK, NULL);
	add_member(&decoder->of_line, "of", READ_LOST_EVENT, NULL);
	add_member(&decoder->of_line, "lost", READ_LOST_COUNT, NULL);
	return decoder;
}

static void members_deinit(struct members *members)
{
	array_for_each(member, &members->all) {
		free(member->quoted);
		free(member->fields.items);
		free(member->items.items);
	}
	free(members->all.items);
}

void decoder_destroy(struct decoder *decoder)
{
	members_deinit(&decoder->of_line);
	members_deinit(&decoder->of_frame);
	members_deinit(&decoder->of_memory);
	saved_places_deinit(&decoder->places);
	free(decoder->stack.items);
	free(decoder->extras.items);
	free(decoder);
}

static struct member *find_member(struct members *members, const char *name)
{
	array_for_each(member, &members->all) {
		if (name[0] == member->name[0] && streq(name, member->name))
			return member;
	}
	return &members->other;
}

/* Takes the name and its colon. */
static struct member *next_member(struct scanner *scanner, struct members *members,
				  struct member *previous)
{
	struct member *likely = previous->next;

	if (!likely || !likely->quoted ||
	    !scan_expected_key(scanner, likely->quoted, likely->quoted_length))
		previous->next = find_member(members, scan_key(scanner));
	return previous->next;
}

/* A value of a kind that tgprof never writes becomes null. */
static struct field read_scalar(struct scanner *scanner)
{
	char next = scan_peek(scanner);
	struct field field = {};
	bool is_negative;

	if (next == '"')
		return field_of_text(NULL, scan_string(scanner));
	if (next != '-' && (next < '0' || next > '9')) {
		scan_skip(scanner);
	} else if (scan_integer(scanner, &field.number, &is_negative)) {
		field.type = is_negative ? FIELD_SIGNED : FIELD_UNSIGNED;
		field.number = is_negative ? -field.number : field.number;
	}
	return field;
}

static struct field read_array(struct scanner *scanner, struct member *member)
{
	struct field field = { .type = FIELD_ARRAY, .number = member->items.count };

	for (bool first = true; scan_next(scanner, '[', &first); field.length++)
		array_push(&member->items, read_scalar(scanner));
	return field;
}

static struct field read_object(struct scanner *scanner, struct member *member)
{
	member->fields.count = member->items.count = 0;
	for (bool first = true; scan_next(scanner, '{', &first);) {
		const char *name = scan_key(scanner);
		struct field field = scan_peek(scanner) == '[' ? read_array(scanner, member) :
								 read_scalar(scanner);

		field.name = name;
		array_push(&member->fields, field);
	}
	fields_link_items(member->fields.items, member->fields.count, member->items.items);
	return (struct field){ .type = FIELD_OBJECT,
			       .length = member->fields.count,
			       .items = member->fields.items };
}

static struct field read_value(struct scanner *scanner, struct member *member)
{
	if (scan_peek(scanner) == 'n' && scan_null(scanner))
		return (struct field){};
	switch (member->key->type) {
	case VALUE_NUMBER:
		return (struct field){ .type = FIELD_UNSIGNED, .number = scan_unsigned(scanner) };
	case VALUE_ADDRESS:
		return (struct field){ .type = FIELD_HEX, .number = scan_hex(scanner) };
	case VALUE_TIME:
		return (struct field){ .type = FIELD_UNSIGNED, .number = scan_seconds(scanner) };
	case VALUE_BOOL:
		return (struct field){ .type = FIELD_BOOL, .number = scan_bool(scanner) };
	case VALUE_OBJECT:
		return read_object(scanner, member);
	default:
		return field_of_text(NULL, scan_string(scanner));
	}
}

static void read_key(struct scanner *scanner, struct member *member, void *holder)
{
	struct field value = read_value(scanner, member);

	key_set(member->key, holder, &value);
}

static void read_frame_key(struct scanner *scanner, struct member *member,
			   struct frame_draft *draft)
{
	draft->saved.states_build_id |= member->action == READ_BUILD_ID;
	if (member->key->holder == IN_PLACE)
		read_key(scanner, member, &draft->place);
	else
		read_key(scanner, member, &draft->saved.frame);
}

static struct saved_frame parse_frame(struct decoder *decoder, struct scanner *scanner)
{
	struct member *member = &decoder->of_frame.start;
	struct frame_draft draft = {};

	for (bool first = true; scan_next(scanner, '{', &first);) {
		member = next_member(scanner, &decoder->of_frame, member);
		if (member->key)
			read_frame_key(scanner, member, &draft);
		else
			scan_skip(scanner);
	}
	saved_places_intern(&decoder->places, &draft.saved, draft.place);
	return draft.saved;
}

static bool is_worth_remembering(const char *text, size_t length)
{
	/* A newline would have to be counted. */
	return length <= MAX_CACHED_FRAME_TEXT && !memchr(text, '\n', length);
}

/* `after` is the frame before it in the stack, or NULL. */
static struct frame read_frame(struct decoder *decoder, struct scanner *scanner,
			       const struct frame *after)
{
	struct saved_places *places = &decoder->places;

	if (scan_peek(scanner) != '{')
		return parse_frame(decoder, scanner).frame;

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

	struct saved_frame saved = parse_frame(decoder, scanner);

	if (!scanner->problem && is_worth_remembering(start, scanner->at - start))
		*guess = saved_places_remember(places, start, scanner->at - start, &saved);
	return saved.frame;
}

/* Takes the values of all the frame's keys, from that of "ip" on, if they were seen before. */
static bool recall_leaf(struct decoder *decoder, struct scanner *scanner, struct leaf_draft *leaf)
{
	const char *start = scanner->at;
	u32 guess = *saved_places_guess(&decoder->places, start, NULL);
	const struct saved_frame *known =
		*start == '"' ? saved_places_confirm(&decoder->places, guess, start, scanner->end) :
				NULL;

	/* The text may end in a number, which must not go on. */
	if (!known || isalnum((u8)start[known->text->size]) || start[known->text->size] == '.')
		return false;
	scanner->at += known->text->size;
	leaf->frame.saved = *known;
	leaf->is_interned = true;
	return true;
}

/* The sample's own frame has its keys among the line's. tgprof writes them in a row, "ip" first. */
static void read_leaf_key(struct decoder *decoder, struct scanner *scanner, struct member *member,
			  struct line_draft *draft)
{
	struct leaf_draft *leaf = &draft->leaf;

	if (!leaf->has_keys) {
		leaf->has_keys = true;
		if (member->action == READ_IP && recall_leaf(decoder, scanner, leaf))
			return;
		leaf->start = member->action == READ_IP ? scanner->at : NULL;
	} else if (leaf->end != draft->end_of_last_value) {
		leaf->start = NULL;
	}
	if (leaf->is_interned) {
		leaf->frame.place = *leaf->frame.saved.frame.place;
		leaf->is_interned = false;
	}
	read_frame_key(scanner, member, &leaf->frame);
	leaf->end = scanner->at;
}

static void intern_leaf(struct decoder *decoder, struct leaf_draft *leaf)
{
	struct saved_places *places = &decoder->places;

	if (leaf->is_interned)
		return;
	leaf->is_interned = true;
	saved_places_intern(places, &leaf->frame.saved, leaf->frame.place);
	if (leaf->start && is_worth_remembering(leaf->start, leaf->end - leaf->start))
		*saved_places_guess(places, leaf->start, NULL) = saved_places_remember(
			places, leaf->start, leaf->end - leaf->start, &leaf->frame.saved);
}

/* The sample's own frame comes first, so its build id holds for the stack after it. */
static void read_stack(struct decoder *decoder, struct scanner *scanner, struct line_draft *draft)
{
	struct sample *sample = &draft->sample;
	const struct frame *last = NULL;

	decoder->stack.count = sample->depth = 0;
	if (scan_null(scanner) || scanner->problem)
		return;
	draft->has_early_build_id = draft->leaf.frame.saved.states_build_id;
	if (draft->has_early_build_id)
		intern_leaf(decoder, &draft->leaf);
	for (bool first = true; scan_next(scanner, '[', &first);) {
		struct frame frame = read_frame(decoder, scanner, last);

		array_push(&decoder->stack, frame);
		last = &decoder->stack.items[decoder->stack.count - 1];
	}
	sample->stack = decoder->stack.items;
	sample->depth = decoder->stack.count;
	sample->stack_end = sample->stack_end ?: STACK_ROOT;
}

/* For a line whose keys were reordered, so that its build id came after its stack. */
static void pass_build_id_to_stack(struct decoder *decoder, const struct sample *sample)
{
	const char *dso = sample->leaf.place->dso;

	for (u32 i = 0; dso && i < sample->depth; i++) {
		struct saved_frame saved = { .frame = decoder->stack.items[i] };

		if (saved.frame.place->dso && streq(saved.frame.place->dso, dso)) {
			saved_places_intern(&decoder->places, &saved, *saved.frame.place);
			decoder->stack.items[i] = saved.frame;
		}
	}
}

static bool read_unit(struct scanner *scanner, enum unit *unit)
{
	if (scan_null(scanner))
		return false;

	const char *start = scanner->at, *word = scan_string(scanner);

	for (*unit = 0; word && *unit < ARRAY_SIZE(unit_names); ++*unit) {
		if (streq(word, unit_names[*unit]))
			return true;
	}
	if (!scanner->problem) {
		scanner->at = start;
		scan_fail(scanner, "expected the unit \"ns\", \"bytes\" or \"count\"");
	}
	return false;
}

static void read_memory(struct decoder *decoder, struct scanner *scanner,
			struct memory_access *memory)
{
	struct member *member = &decoder->of_memory.start;

	if (scan_null(scanner))
		return;
	for (bool first = true; scan_next(scanner, '{', &first);) {
		member = next_member(scanner, &decoder->of_memory, member);
		if (member->key)
			read_key(scanner, member, memory);
		else
			scan_skip(scanner);
	}
}

/* Of a key that comes twice, the later counts. */
static void read_extra(struct decoder *decoder, struct scanner *scanner, struct member *member)
{
	struct field value = read_value(scanner, member);
	size_t index = 0;

	value.name = member->name;
	while (index < decoder->extras.count && decoder->extras.items[index].name != value.name)
		index++;
	*array_reach(&decoder->extras, index) = value;
}

/* Lines come in time order, so a step back begins another recording. */
static void note_time(struct decoder *decoder, u64 time)
{
	if (time + MAX_STEP_BACK < decoder->last_time)
		saved_places_forget_build_ids(&decoder->places);
	decoder->last_time = time;
}

static void read_line_key(struct decoder *decoder, struct scanner *scanner, struct member *member,
			  struct line_draft *draft)
{
	struct sample *sample = &draft->sample;

	switch (member->key->holder) {
	case IN_EXTRAS:
		read_extra(decoder, scanner, member);
		break;
	case IN_FRAME:
	case IN_PLACE:
		read_leaf_key(decoder, scanner, member, draft);
		break;
	case IN_DATUM:
		sample->has_datum = true;
		read_key(scanner, member, &sample->datum);
		break;
	case IN_NEXT_DATUM:
		read_key(scanner, member, &sample->next_datum);
		break;
	default:
		read_key(scanner, member, sample);
		/* A time that was cut short is read again once more text has come. */
		if (member->key->type == VALUE_TIME && !scanner->problem && !scan_ran_out(scanner))
			note_time(decoder, sample->time);
	}
}

static void read_member(struct decoder *decoder, struct scanner *scanner, struct member *member,
			struct line_draft *draft)
{
	switch (member->action) {
	case READ_KEY:
	case READ_IP:
	case READ_BUILD_ID:
		read_line_key(decoder, scanner, member, draft);
		break;
	case READ_PERIOD:
		draft->has_period = scan_peek(scanner) != 'n';
		draft->sample.period = scan_unsigned(scanner);
		break;
	case READ_EVENT:
		draft->event = scan_string(scanner);
		break;
	case READ_UNIT:
		draft->has_unit = read_unit(scanner, &draft->unit);
		break;
	case READ_MEMORY:
		read_memory(decoder, scanner, &draft->sample.memory);
		break;
	case READ_STACK:
		read_stack(decoder, scanner, draft);
		break;
	case READ_LOST_EVENT:
		draft->lost_event = scan_string(scanner);
		break;
	case READ_LOST_COUNT:
		draft->lost = scan_unsigned(scanner);
		break;
	case SKIP:
		scan_skip(scanner);
	}
}

static void hand_over_sample(struct decoder *decoder, struct line_draft *draft, struct sink *sink)
{
	struct sample *sample = &draft->sample;

	intern_leaf(decoder, &draft->leaf);
	sample->leaf = draft->leaf.frame.saved.frame;
	if (draft->leaf.frame.saved.states_build_id && !draft->has_early_build_id)
		pass_build_id_to_stack(decoder, sample);
	sample->comm = sample->comm ?: "";
	sample->extras = decoder->extras.items;
	sample->extra_count = decoder->extras.count;
	sample->event = catalog_event_of_sample(decoder->events, draft->event,
						draft->has_unit ? &draft->unit : NULL, sample);
	sink->sample(sink, sample);
}

static void hand_over_loss(struct decoder *decoder, const struct line_draft *draft,
			   struct sink *sink)
{
	const struct loss loss = {
		.time = draft->sample.time,
		.event = catalog_event_of_loss(decoder->events, draft->lost_event),
		.count = draft->lost,
	};

	sink->loss(sink, &loss);
}

/* Returns NULL, or why the line cannot be used. */
static const char *problem_of(const struct decoder *decoder, const struct line_draft *draft,
			      bool is_loss)
{
	if (!draft->event)
		return "this is not a tgprof sample: it has no \"event\"";
	if (!is_loss && !draft->has_period)
		return "this is not a tgprof sample: it has no \"period\"";
	if (decoder->events->entries.count > MAX_DISTINCT_EVENTS)
		return "there are more than 65536 distinct events";
	return NULL;
}

void decode_object(struct decoder *decoder, struct scanner *scanner, struct sink *sink)
{
	struct line_draft draft = { .sample = { .datum.node = NODE_UNKNOWN,
						.next_datum.node = NODE_UNKNOWN } };
	struct member *member = &decoder->of_line.start;

	saved_places_trim(&decoder->places);
	decoder->extras.count = 0;
	for (bool first = true; scan_next(scanner, '{', &first);) {
		member = next_member(scanner, &decoder->of_line, member);
		read_member(decoder, scanner, member, &draft);
		draft.end_of_last_value = scanner->at;
	}
	if (scanner->problem)
		return;

	bool is_loss = draft.event && draft.lost_event && streq(draft.event, "lost");
	const char *problem = problem_of(decoder, &draft, is_loss);

	if (problem) {
		scanner->at--;
		scan_fail(scanner, problem);
	} else if (is_loss) {
		hand_over_loss(decoder, &draft, sink);
	} else {
		hand_over_sample(decoder, &draft, sink);
	}
}
