#include "format/decode.h"

#define MAX_CACHED_BYTES (32 * MIB)
#define MAX_CACHED_FRAME_TEXT 4096

/* In the order in which they are written. */
enum sample_key {
	TIME,
	EVENT,
	PID,
	TID,
	COMM,
	CPU,
	PERIOD,
	IP,
	SYM,
	DSO,
	OFF,
	FUNC,
	FILE_NAME,
	LINE,
	INLINED,
	ADDR,
	REGION,
	DATA,
	NODE,
	NEXT_ADDR,
	NEXT_REGION,
	NEXT_DATA,
	NEXT_NODE,
	MEM,
	FIELDS,
	CGROUP,
	STACK,
	STACK_END,
	OF,
	LOST,
	UNIT, /* after `event`, but seldom there */
	OTHER_KEY,
};

#define KEY(name)                                       \
	{                                               \
		name, "\"" name "\":", sizeof(name) + 2 \
	}

static const struct {
	const char *name, *quoted;
	size_t quoted_length;
} keys[] = {
	KEY("time"),	    KEY("event"),     KEY("pid"),	KEY("tid"),  KEY("comm"),
	KEY("cpu"),	    KEY("period"),    KEY("ip"),	KEY("sym"),  KEY("dso"),
	KEY("off"),	    KEY("func"),      KEY("file"),	KEY("line"), KEY("inlined"),
	KEY("addr"),	    KEY("region"),    KEY("data"),	KEY("node"), KEY("next_addr"),
	KEY("next_region"), KEY("next_data"), KEY("next_node"), KEY("mem"),  KEY("fields"),
	KEY("cgroup"),	    KEY("stack"),     KEY("stack_end"), KEY("of"),   KEY("lost"),
	KEY("unit"),
};

/* An object as it is being read. */
struct draft {
	struct sample sample;
	struct place place;
	const char *event, *lost_event;
	u64 lost;
	enum unit unit;
	struct field cgroup;
	bool has_period, has_unit;
};

static enum sample_key next_key(struct scanner *scanner, enum sample_key expected)
{
	if (expected < OTHER_KEY &&
	    scan_expected_key(scanner, keys[expected].quoted, keys[expected].quoted_length))
		return expected;

	const char *name = scan_key(scanner);
	enum sample_key key = 0;

	while (key < OTHER_KEY && (name[0] != keys[key].name[0] || !streq(name, keys[key].name)))
		key++;
	return key;
}

static void add_optional(struct buffer *key, const char *text)
{
	buffer_add_char(key, text ? 'y' : 'n');
	buffer_add(key, text ?: "", strlen(text ?: "") + 1);
}

static const char *take_optional(const char **key)
{
	const char *text = **key == 'y' ? *key + 1 : NULL;

	*key += strlen(*key) + 1;
	return text;
}

/*
 * The place's strings are those in its key. A kernel address is part of it, as labels tell by it.
 */
static struct place *intern_place(struct decoder *decoder, const struct place *wanted, u64 ip)
{
	const u64 numbers[] = { wanted->off, wanted->func,
				(u64)wanted->line << 2 | wanted->has_off << 1 |
					is_kernel_address(ip) };
	struct buffer *key = &decoder->key;

	key->length = 0;
	buffer_add(key, numbers, sizeof(numbers));
	add_optional(key, wanted->sym);
	add_optional(key, wanted->dso);
	add_optional(key, wanted->file);

	u32 id = pool_add(&decoder->place_keys, key->data, key->length);

	if (id == decoder->places.count) {
		struct place *place = xclone(wanted, sizeof(*wanted));
		const char *strings =
			(const char *)pool_get(&decoder->place_keys, id) + sizeof(numbers);

		place->sym = take_optional(&strings);
		place->dso = take_optional(&strings);
		place->file = take_optional(&strings);
		if (is_kernel_address(ip))
			place->kind = PLACE_KERNEL;
		else if (place->dso && streq(place->dso, "[jit]"))
			place->kind = PLACE_JIT;
		array_push(&decoder->places, place);
		decoder->cached_bytes += 2 * key->length + 2 * sizeof(*place);
	}
	return decoder->places.items[id];
}

static void read_frame_key(struct scanner *scanner, enum sample_key key, struct frame *frame,
			   struct place *place)
{
	switch (key) {
	case IP:
		frame->ip = scan_hex(scanner);
		break;
	case SYM:
		place->sym = scan_string(scanner);
		break;
	case DSO:
		place->dso = scan_string(scanner);
		break;
	case OFF:
		place->has_off = scan_peek(scanner) == '"';
		place->off = scan_hex(scanner);
		break;
	case FUNC:
		place->func = scan_hex(scanner);
		break;
	case FILE_NAME:
		place->file = scan_string(scanner);
		break;
	case LINE:
		place->line = scan_unsigned(scanner);
		break;
	case INLINED:
		frame->inlined = scan_bool(scanner);
		break;
	default:
		scan_skip(scanner);
	}
}

static struct frame read_frame(struct decoder *decoder, struct scanner *scanner)
{
	scan_peek(scanner);

	const char *start = scanner->at,
		   *close = memchr(start, '}', MIN(scanner->end - start, MAX_CACHED_FRAME_TEXT));
	const struct pool_item *known =
		close ? pool_find(&decoder->frame_texts, start, close + 1 - start) : NULL;
	enum sample_key key = IP - 1;
	struct place place = {};
	struct frame frame = {};
	u64 line = scanner->line;

	if (known) {
		scanner->at = close + 1;
		return decoder->frames_by_text.items[known->id];
	}
	for (bool first = true; scan_next(scanner, '{', &first);)
		read_frame_key(scanner, key = next_key(scanner, key + 1), &frame, &place);
	frame.place = intern_place(decoder, &place, frame.ip);
	if (close && scanner->at == close + 1 && scanner->line == line && !scanner->problem) {
		pool_add(&decoder->frame_texts, start, close + 1 - start);
		array_push(&decoder->frames_by_text, frame);
		decoder->cached_bytes += close - start + 4 * sizeof(frame);
	}
	return frame;
}

static void read_stack(struct decoder *decoder, struct scanner *scanner, struct sample *sample)
{
	decoder->stack.count = 0;
	if (scan_null(scanner))
		return;
	for (bool first = true; scan_next(scanner, '[', &first);) {
		struct frame frame = read_frame(decoder, scanner);

		array_push(&decoder->stack, frame);
	}
	sample->stack = decoder->stack.items;
	sample->depth = decoder->stack.count;
	sample->stack_end = sample->stack_end ?: STACK_ROOT;
}

/* Returns the word's index among `names`, or 0. */
static int read_word(struct scanner *scanner, const char *const *names, int count)
{
	const char *word = scan_string(scanner);

	while (--count && !(word && streq(word, names[count])))
		;
	return count;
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

static void read_datum_key(struct scanner *scanner, enum sample_key key, struct datum *datum)
{
	if (key == ADDR) {
		datum->address = scan_hex(scanner);
	} else if (key == REGION) {
		datum->region = scan_string(scanner);
	} else if (key == NODE) {
		datum->node = scan_null(scanner) ? NODE_UNKNOWN :
						   (int)(scan_unsigned(scanner) & INT32_MAX);
	} else {
		char *variable = (char *)scan_string(scanner),
		     *plus = variable ? strrchr(variable, '+') : NULL;

		if (plus && after_prefix(plus, "+0x")) {
			datum->variable_offset = strtoull(plus + 1, NULL, 16);
			*plus = '\0';
		}
		datum->variable = variable;
	}
}

static void read_memory(struct scanner *scanner, struct memory_access *memory)
{
	if (scan_null(scanner))
		return;
	for (bool first = true; scan_next(scanner, '{', &first);) {
		const char *key = scan_key(scanner);

		if (streq(key, "op"))
			memory->op =
				read_word(scanner, memory_op_names, ARRAY_SIZE(memory_op_names));
		else if (streq(key, "source"))
			memory->source = read_word(scanner, memory_source_names,
						   ARRAY_SIZE(memory_source_names));
		else if (streq(key, "level") || streq(key, "tlb") || streq(key, "snoop"))
			*(key[0] == 'l' ? &memory->level :
			  key[0] == 't' ? &memory->tlb :
					  &memory->snoop) = scan_string(scanner);
		else if (streq(key, "latency"))
			memory->latency = scan_unsigned(scanner);
		else if (streq(key, "locked"))
			memory->locked = scan_bool(scanner);
		else
			scan_skip(scanner);
	}
}

/* A value of a kind that tgprof never writes becomes null. */
static struct field read_scalar(struct scanner *scanner)
{
	char next = scan_peek(scanner);
	struct field field = {};
	bool is_negative;

	if (next == '"') {
		field = (struct field){ .type = FIELD_TEXT, .text = scan_string(scanner) ?: "" };
		field.length = strlen(field.text);
	} else if (next != '-' && (next < '0' || next > '9')) {
		scan_skip(scanner);
	} else if (scan_integer(scanner, &field.number, &is_negative)) {
		field.type = is_negative ? FIELD_SIGNED : FIELD_UNSIGNED;
		field.number = is_negative ? -field.number : field.number;
	}
	return field;
}

static struct field read_array(struct decoder *decoder, struct scanner *scanner)
{
	struct field field = { .type = FIELD_ARRAY, .number = decoder->items.count };

	for (bool first = true; scan_next(scanner, '[', &first); field.length++)
		array_push(&decoder->items, read_scalar(scanner));
	return field;
}

static void read_fields(struct decoder *decoder, struct scanner *scanner, struct sample *sample)
{
	decoder->fields.count = decoder->items.count = 0;
	if (scan_null(scanner))
		return;
	for (bool first = true; scan_next(scanner, '{', &first);) {
		const char *name = scan_key(scanner);
		struct field field = scan_peek(scanner) == '[' ? read_array(decoder, scanner) :
								 read_scalar(scanner);

		field.name = name;
		array_push(&decoder->fields, field);
	}
	fields_link_items(decoder->fields.items, decoder->fields.count, decoder->items.items);
	sample->has_fields = true;
	sample->fields = decoder->fields.items;
	sample->field_count = decoder->fields.count;
}

static void read_sample_key(struct decoder *decoder, struct scanner *scanner, enum sample_key key,
			    struct draft *draft)
{
	struct sample *sample = &draft->sample;

	switch (key) {
	case TIME:
		sample->time = scan_seconds(scanner);
		break;
	case EVENT:
		draft->event = scan_string(scanner);
		break;
	case UNIT:
		draft->has_unit = read_unit(scanner, &draft->unit);
		break;
	case PID:
		sample->pid = scan_unsigned(scanner);
		break;
	case TID:
		sample->tid = scan_unsigned(scanner);
		break;
	case COMM:
		sample->comm = scan_string(scanner) ?: "";
		break;
	case CPU:
		sample->cpu = scan_unsigned(scanner);
		break;
	case PERIOD:
		draft->has_period = scan_peek(scanner) != 'n';
		sample->period = scan_unsigned(scanner);
		break;
	case ADDR ... NODE:
		sample->has_datum = true;
		read_datum_key(scanner, key, &sample->datum);
		break;
	case NEXT_ADDR ... NEXT_NODE:
		read_datum_key(scanner, key - NEXT_ADDR + ADDR, &sample->next_datum);
		break;
	case MEM:
		read_memory(scanner, &sample->memory);
		break;
	case FIELDS:
		read_fields(decoder, scanner, sample);
		break;
	case CGROUP:
		draft->cgroup = field_of_text("cgroup", scan_string(scanner));
		sample->extras = &draft->cgroup;
		sample->extra_count = 1;
		break;
	case STACK:
		read_stack(decoder, scanner, sample);
		break;
	case STACK_END:
		sample->stack_end =
			read_word(scanner, stack_end_names, ARRAY_SIZE(stack_end_names));
		break;
	case OF:
		draft->lost_event = scan_string(scanner);
		break;
	case LOST:
		draft->lost = scan_unsigned(scanner);
		break;
	default:
		read_frame_key(scanner, key, &sample->leaf, &draft->place);
	}
}

static void forget_places(struct decoder *decoder)
{
	array_for_each(place, &decoder->places) {
		free(*place);
	}
	pool_clear(&decoder->place_keys);
	pool_clear(&decoder->frame_texts);
	decoder->places.count = decoder->frames_by_text.count = decoder->cached_bytes = 0;
}

void decode_object(struct decoder *decoder, struct scanner *scanner, struct sink *sink)
{
	struct draft draft = { .sample = { .comm = "",
					   .datum.node = NODE_UNKNOWN,
					   .next_datum.node = NODE_UNKNOWN } };
	enum sample_key expected = TIME, key;

	if (decoder->cached_bytes > MAX_CACHED_BYTES)
		forget_places(decoder);
	for (bool first = true; scan_next(scanner, '{', &first); expected = key + 1)
		read_sample_key(decoder, scanner, key = next_key(scanner, expected), &draft);
	if (scanner->problem)
		return;

	bool is_loss = draft.event && draft.lost_event && streq(draft.event, "lost");

	if (!is_loss && (!draft.event || !draft.has_period)) {
		scanner->at--;
		scan_fail(scanner, draft.event ?
					   "this is not a tgprof sample: it has no \"period\"" :
					   "this is not a tgprof sample: it has no \"event\"");
	} else if (decoder->events->entries.count > MAX_DISTINCT_EVENTS) {
		scanner->at--;
		scan_fail(scanner, "there are more than 65536 distinct events");
	} else if (is_loss) {
		sink->loss(sink,
			   &(struct loss){ draft.sample.time,
					   catalog_event_of_loss(decoder->events, draft.lost_event),
					   draft.lost });
	} else {
		draft.sample.event =
			catalog_event_of_sample(decoder->events, draft.event,
						draft.has_unit ? &draft.unit : NULL, &draft.sample);
		draft.sample.leaf.place = intern_place(decoder, &draft.place, draft.sample.leaf.ip);
		sink->sample(sink, &draft.sample);
	}
}

void decoder_deinit(struct decoder *decoder)
{
	forget_places(decoder);
	free(decoder->places.items);
	free(decoder->frames_by_text.items);
	free(decoder->key.data);
	free(decoder->stack.items);
	free(decoder->fields.items);
	free(decoder->items.items);
}
