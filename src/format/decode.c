#include "format/decode.h"

#include "base/reach.h"
#include "format/frame_reader.h"

#define MAX_STEP_BACK NS_PER_SEC

struct decoder {
	struct catalog *events;
	struct members of_line, of_memory, of_waker;
	struct frame_reader frames;
	u64 last_time;
	struct saved_stack stack, waker_stack;
	struct waker waker;
	ARRAY(struct field) extras;
};

/* A line as it is being read. */
struct line_draft {
	struct sample sample;
	struct leaf_draft leaf;
	const char *end_of_last_value;
	const char *event, *lost_event;
	u64 lost;
	enum unit unit;
	bool has_period, has_unit, has_stack_before_build_id;
};

static struct members *members_with(struct decoder *decoder, const struct key *key)
{
	if (key->holder == IN_MEMORY || key->holder == IN_HARDWARE_MEMORY)
		return &decoder->of_memory;
	return key->holder == IN_WAKER ? &decoder->of_waker : &decoder->of_line;
}

struct decoder *decoder_create(struct catalog *events)
{
	struct decoder *decoder = xcalloc(1, sizeof(*decoder));

	decoder->events = events;
	frame_reader_init(&decoder->frames);
	for (const struct key *key = sample_keys; key->name; key++) {
		if (key_is_saved(key))
			members_add_key(members_with(decoder, key), key);
	}
	members_add(&decoder->of_line, "event", READ_EVENT, NULL);
	members_add(&decoder->of_line, "unit", READ_UNIT, NULL);
	members_add(&decoder->of_line, "mem", READ_MEMORY, NULL);
	members_add(&decoder->of_line, "stack", READ_STACK, NULL);
	members_add(&decoder->of_line, "of", READ_LOST_EVENT, NULL);
	members_add(&decoder->of_line, "lost", READ_LOST_COUNT, NULL);
	members_add(&decoder->of_line, "waker", READ_WAKER, NULL);
	members_add(&decoder->of_waker, "stack", READ_STACK, NULL);
	members_add(&decoder->of_waker, "stack_end", READ_KEY, &waker_stack_end_key);
	return decoder;
}

void decoder_destroy(struct decoder *decoder)
{
	members_deinit(&decoder->of_line);
	members_deinit(&decoder->of_memory);
	members_deinit(&decoder->of_waker);
	frame_reader_deinit(&decoder->frames);
	free(decoder->stack.frames.items);
	free(decoder->waker_stack.frames.items);
	free(decoder->extras.items);
	free(decoder);
}

/* The sample's own frame comes first, so its build id holds for the stacks after it. */
static void read_stack(struct decoder *decoder, struct scanner *scanner, struct line_draft *draft,
		       struct saved_stack *stack, enum stack_end *end)
{
	struct leaf_draft *leaf = &draft->leaf;

	stack->frames.count = 0;
	if (scan_null(scanner) || scanner->problem)
		return;
	if (leaf->frame.saved.states_build_id && (leaf->is_interned || leaf->frame.place.dso))
		frame_reader_intern_leaf(&decoder->frames, leaf);
	else
		draft->has_stack_before_build_id = true;
	frame_reader_read_stack(&decoder->frames, scanner, stack);
	*end = *end ?: STACK_ROOT;
}

static void read_waker(struct decoder *decoder, struct scanner *scanner, struct line_draft *draft)
{
	struct member *member = &decoder->of_waker.start;
	struct waker *waker = &decoder->waker;

	draft->sample.has_waker = true;
	draft->sample.waker = NULL;
	decoder->waker_stack.frames.count = 0;
	if (scan_null(scanner))
		return;
	*waker = (struct waker){};
	for (bool first = true; scan_next(scanner, '{', &first);) {
		member = members_next(&decoder->of_waker, scanner, member);
		if (member->key)
			member_read_into(member, scanner, waker);
		else if (member->action == READ_STACK)
			read_stack(decoder, scanner, draft, &decoder->waker_stack,
				   &waker->stack_end);
		else
			scan_skip(scanner);
	}
	waker->comm = waker->comm ?: "";
	waker->stack = decoder->waker_stack.frames.items;
	waker->depth = decoder->waker_stack.frames.count;
	draft->sample.waker = waker;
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
		member = members_next(&decoder->of_memory, scanner, member);
		if (member->key)
			member_read_into(member, scanner, memory);
		else
			scan_skip(scanner);
	}
}

/* Of a key that comes twice, the later counts. */
static void read_extra(struct decoder *decoder, struct scanner *scanner, struct member *member)
{
	struct field value = member_read(member, scanner);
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
		saved_places_forget_build_ids(&decoder->frames.places);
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
		frame_reader_read_leaf_key(&decoder->frames, scanner, member, &draft->leaf,
					   draft->end_of_last_value);
		break;
	case IN_DATUM:
		sample->has_datum = true;
		member_read_into(member, scanner, &sample->datum);
		break;
	case IN_NEXT_DATUM:
		member_read_into(member, scanner, &sample->next_datum);
		break;
	default:
		member_read_into(member, scanner, sample);
		/* A time that was cut short is read again once more text has come. */
		if (member->action == READ_TIME && !scanner->problem && !scan_ran_out(scanner))
			note_time(decoder, sample->time);
	}
}

static void read_member(struct decoder *decoder, struct scanner *scanner, struct member *member,
			struct line_draft *draft)
{
	switch (member->action) {
	case READ_KEY:
	case READ_TIME:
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
		read_stack(decoder, scanner, draft, &decoder->stack, &draft->sample.stack_end);
		break;
	case READ_WAKER:
		read_waker(decoder, scanner, draft);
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

	frame_reader_intern_leaf(&decoder->frames, &draft->leaf);
	sample->leaf = draft->leaf.frame.saved.frame;
	/* Another tool may have reordered the keys. */
	if (draft->leaf.frame.saved.states_build_id && draft->has_stack_before_build_id &&
	    sample->leaf.place->dso) {
		frame_reader_pass_build_id(&decoder->frames, sample->leaf.place->dso,
					   &decoder->stack);
		frame_reader_pass_build_id(&decoder->frames, sample->leaf.place->dso,
					   &decoder->waker_stack);
	}
	sample->stack = decoder->stack.frames.items;
	sample->depth = decoder->stack.frames.count;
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

	saved_places_trim(&decoder->frames.places);
	decoder->extras.count = decoder->stack.frames.count = decoder->waker_stack.frames.count = 0;
	for (bool first = true; scan_next(scanner, '{', &first);) {
		member = members_next(&decoder->of_line, scanner, member);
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
