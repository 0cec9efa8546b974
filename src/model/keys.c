#include "model/keys.h"

#define PAGE_BYTES 4096

static bool give(struct field *value, enum field_type type, u64 number)
{
	*value = (struct field){ .type = type, .number = number };
	return true;
}

static bool give_text(struct field *value, const char *text)
{
	*value = field_of_text(NULL, text);
	return true;
}

static bool get_event(const void *sample, struct buffer *scratch UNUSED, struct field *value)
{
	return give_text(value, ((const struct sample *)sample)->event->name);
}

static bool get_unit(const void *sample, struct buffer *scratch UNUSED, struct field *value)
{
	return give_text(value, unit_names[((const struct sample *)sample)->event->unit]);
}

static bool get_process(const void *holder, struct buffer *scratch UNUSED, struct field *value)
{
	const struct sample *sample = holder;

	return sample->pid && give(value, FIELD_UNSIGNED, sample->pid);
}

static bool get_thread(const void *holder, struct buffer *scratch UNUSED, struct field *value)
{
	const struct sample *sample = holder;

	return sample->tid && give(value, FIELD_UNSIGNED, sample->tid);
}

static bool get_cpu(const void *holder, struct buffer *scratch UNUSED, struct field *value)
{
	u32 cpu = ((const struct sample *)holder)->cpu;

	return give(value, cpu == CPU_UNKNOWN ? FIELD_NULL : FIELD_UNSIGNED, cpu);
}

static void set_cpu(void *sample, const struct field *value)
{
	((struct sample *)sample)->cpu = value->type == FIELD_NULL ? CPU_UNKNOWN : value->number;
}

static bool get_fields(const void *holder, struct buffer *scratch UNUSED, struct field *value)
{
	const struct sample *sample = holder;

	*value = (struct field){ .type = FIELD_OBJECT,
				 .length = sample->field_count,
				 .items = sample->fields };
	return sample->has_fields;
}

static void set_fields(void *holder, const struct field *value)
{
	struct sample *sample = holder;

	sample->has_fields = value->type == FIELD_OBJECT;
	sample->field_count = value->length;
	sample->fields = value->items;
}

static bool get_off(const void *holder, struct buffer *scratch UNUSED, struct field *value)
{
	const struct place *place = holder;

	return give(value, place->has_off ? FIELD_HEX : FIELD_NULL, place->off);
}

static void set_off(void *holder, const struct field *value)
{
	struct place *place = holder;

	place->has_off = value->type != FIELD_NULL;
	place->off = value->number;
}

static bool get_line(const void *holder, struct buffer *scratch UNUSED, struct field *value)
{
	const struct place *place = holder;

	return place->file && give(value, FIELD_UNSIGNED, place->line);
}

static void set_line(void *place, const struct field *value)
{
	((struct place *)place)->line = value->number;
}

static bool get_data(const void *holder, struct buffer *scratch, struct field *value)
{
	const struct datum *datum = holder;

	if (!datum->variable)
		return give(value, FIELD_NULL, 0);
	scratch->length = 0;
	buffer_add_text(scratch, datum->variable);
	buffer_add_text(scratch, "+0x");
	buffer_add_hex(scratch, datum->variable_offset);
	return give_text(value, buffer_text(scratch));
}

static bool get_next_data(const void *datum, struct buffer *scratch, struct field *value)
{
	return get_data(datum, scratch, value) && value->type != FIELD_NULL;
}

static void set_data(void *holder, const struct field *value)
{
	struct datum *datum = holder;
	char *plus = value->text ? strrchr(value->text, '+') : NULL;

	if (plus && after_prefix(plus, "+0x")) {
		datum->variable_offset = strtoull(plus + 1, NULL, 16);
		*plus = '\0';
	}
	datum->variable = value->text;
}

static bool get_node(const void *holder, struct buffer *scratch UNUSED, struct field *value)
{
	const struct datum *datum = holder;

	return give(value, datum->node == NODE_UNKNOWN ? FIELD_NULL : FIELD_UNSIGNED, datum->node);
}

static void set_node(void *holder, const struct field *value)
{
	struct datum *datum = holder;

	datum->node = value->type == FIELD_NULL ? NODE_UNKNOWN : (int)(value->number & INT32_MAX);
}

static bool give_block(struct field *value, const struct datum *datum, u64 size)
{
	return give(value, datum->address ? FIELD_HEX : FIELD_NULL, datum->address & -size);
}

static bool get_page(const void *datum, struct buffer *scratch UNUSED, struct field *value)
{
	return give_block(value, datum, PAGE_BYTES);
}

static bool get_cacheline(const void *datum, struct buffer *scratch UNUSED, struct field *value)
{
	return give_block(value, datum, CACHE_LINE_BYTES);
}

static bool get_waker(const void *holder, struct buffer *scratch UNUSED, struct field *value)
{
	const struct sample *sample = holder;

	return sample->has_waker && give_text(value, sample->waker ? sample->waker->comm : NULL);
}

static bool get_waker_query(const void *holder, struct buffer *scratch UNUSED, struct field *value)
{
	const struct waker *waker = holder;

	return waker->has_query && give_text(value, waker->query);
}

static void set_waker_query(void *holder, const struct field *value)
{
	struct waker *waker = holder;

	waker->has_query = true;
	waker->query = value->text;
}

#define MEMBER(type, member) .offset = offsetof(type, member), .size = sizeof(((type *)0)->member)
#define SAMPLE(member) .holder = IN_SAMPLE, MEMBER(struct sample, member)
#define FRAME(member) .holder = IN_FRAME, MEMBER(struct frame, member)
#define PLACE(member) .holder = IN_PLACE, MEMBER(struct place, member)
#define OF_DATUM .holder = IN_DATUM, .need = NEEDS_ADDRESS
#define DATUM(member) OF_DATUM, MEMBER(struct datum, member)
#define OF_NEXT_DATUM .holder = IN_NEXT_DATUM, .need = NEEDS_MEMORY_TIMER
#define NEXT_DATUM(member) OF_NEXT_DATUM, MEMBER(struct datum, member)
#define OF_WAKER .holder = IN_WAKER, .need = NEEDS_WAKERS
#define WAKER(member) OF_WAKER, MEMBER(struct waker, member)
#define MEMORY(member) \
	.holder = IN_MEMORY, .need = NEEDS_MEMORY_EVENT, MEMBER(struct memory_access, member)
#define HARDWARE(member)                                             \
	.holder = IN_HARDWARE_MEMORY, .need = NEEDS_MEMORY_HARDWARE, \
	MEMBER(struct memory_access, member)
#define WORDS(list) .words = (list), .word_count = ARRAY_SIZE(list)

/* A new key is an extra, like "cgroup", or a member of a place, a datum or a memory access. */
const struct key sample_keys[] = {
	{ "time", VALUE_TIME, SAMPLE(time) },
	{ "event", VALUE_TEXT, IN_SAMPLE, .get = get_event },
	{ "unit", VALUE_TEXT, IN_SAMPLE, .get = get_unit },
	{ "pid", VALUE_NUMBER, SAMPLE(pid) },
	{ "tid", VALUE_NUMBER, SAMPLE(tid) },
	{ "comm", VALUE_TEXT, SAMPLE(comm) },
	{ "cpu", VALUE_NUMBER, IN_SAMPLE, .get = get_cpu, .set = set_cpu },
	{ "period", VALUE_NUMBER, SAMPLE(period) },
	{ "ended", VALUE_TIME, SAMPLE(ended), .zero = ZERO_IS_ABSENT },
	{ "process", VALUE_NUMBER, IN_SAMPLE, .get = get_process, .grouping = BY_PROCESS },
	{ "thread", VALUE_NUMBER, IN_SAMPLE, .get = get_thread, .grouping = BY_THREAD },

	{ "ip", VALUE_ADDRESS, FRAME(ip), .zero = ZERO_IS_NULL },
	{ "sym", VALUE_TEXT, PLACE(sym), .grouping = BY_FUNCTION },
	{ "dso", VALUE_TEXT, PLACE(dso), .grouping = BY_DSO },
	{ "off", VALUE_ADDRESS, IN_PLACE, .get = get_off, .set = set_off },
	{ "func", VALUE_ADDRESS, PLACE(func), .zero = ZERO_IS_ABSENT },
	{ "file", VALUE_TEXT, PLACE(file), .zero = ZERO_IS_ABSENT, .need = NEEDS_LINES },
	{ "line", VALUE_NUMBER, IN_PLACE, .get = get_line, .set = set_line, .grouping = BY_LINE,
	  .need = NEEDS_LINES },
	{ "build_id", VALUE_TEXT, PLACE(build_id), .zero = ZERO_IS_ABSENT },
	{ "inlined", VALUE_BOOL, FRAME(inlined), .zero = ZERO_IS_ABSENT, .need = NEEDS_LINES },

	{ "addr", VALUE_ADDRESS, DATUM(address), .zero = ZERO_IS_NULL },
	{ "region", VALUE_TEXT, DATUM(region) },
	{ "data", VALUE_TEXT, OF_DATUM, .get = get_data, .set = set_data, .grouping = BY_VARIABLE },
	{ "node", VALUE_NUMBER, OF_DATUM, .get = get_node, .set = set_node, .grouping = BY_NODE },
	{ "page", VALUE_ADDRESS, OF_DATUM, .get = get_page },
	{ "cacheline", VALUE_ADDRESS, OF_DATUM, .get = get_cacheline },

	{ "next_addr", VALUE_ADDRESS, NEXT_DATUM(address), .zero = ZERO_IS_NULL },
	{ "next_region", VALUE_TEXT, NEXT_DATUM(region) },
	{ "next_data", VALUE_TEXT, OF_NEXT_DATUM, .get = get_next_data, .set = set_data },
	{ "next_node", VALUE_NUMBER, OF_NEXT_DATUM, .get = get_node, .set = set_node },

	{ "mem.op", VALUE_TEXT, MEMORY(op), WORDS(memory_op_names) },
	{ "mem.source", VALUE_TEXT, MEMORY(source), WORDS(memory_source_names) },
	{ "mem.level", VALUE_TEXT, HARDWARE(level), .is_detail = true },
	{ "mem.latency", VALUE_NUMBER, HARDWARE(latency), .zero = ZERO_IS_NULL, .is_detail = true },
	{ "mem.tlb", VALUE_TEXT, HARDWARE(tlb), .is_detail = true },
	{ "mem.snoop", VALUE_TEXT, HARDWARE(snoop), .is_detail = true },
	{ "mem.locked", VALUE_BOOL, HARDWARE(locked) },

	{ "fields", VALUE_OBJECT, IN_SAMPLE, .get = get_fields, .set = set_fields,
	  .need = NEEDS_FIELD },
	{ "type", VALUE_TEXT, IN_EXTRAS, .need = NEEDS_TYPES },
	{ "member", VALUE_TEXT, IN_EXTRAS, .need = NEEDS_TYPES },
	{ "type_source", VALUE_TEXT, IN_EXTRAS, .need = NEEDS_TYPES },
	{ "site", VALUE_TEXT, IN_EXTRAS, .need = NEEDS_SITES },
	{ "cgroup", VALUE_TEXT, IN_EXTRAS, .need = NEEDS_CGROUP },
	{ "query", VALUE_TEXT, IN_EXTRAS, .need = NEEDS_QUERIES },
	{ "stack_end", VALUE_TEXT, SAMPLE(stack_end), WORDS(stack_end_names),
	  .zero = ZERO_IS_ABSENT, .need = NEEDS_STACKS },

	{ "waker", VALUE_TEXT, IN_SAMPLE, .get = get_waker, .grouping = BY_WAKER,
	  .need = NEEDS_WAKERS },
	{ "waker.pid", VALUE_NUMBER, WAKER(pid), .zero = ZERO_IS_NULL },
	{ "waker.tid", VALUE_NUMBER, WAKER(tid), .zero = ZERO_IS_NULL },
	{ "waker.comm", VALUE_TEXT, WAKER(comm) },
	{ "waker.query", VALUE_TEXT, OF_WAKER, .get = get_waker_query, .set = set_waker_query },
	{},
};

const struct key waker_stack_end_key = { "waker.stack_end", VALUE_TEXT, WAKER(stack_end),
					 WORDS(stack_end_names) };

const struct key *key_find(const char *name)
{
	for (const struct key *key = sample_keys; key->name; key++) {
		if (streq(key->name, name))
			return key;
	}
	return NULL;
}

bool key_needs_queries(const struct key *key)
{
	return key->need == NEEDS_QUERIES || key->get == get_waker_query;
}

static u64 load_number(const void *member, size_t size)
{
	if (size == sizeof(u64))
		return *(const u64 *)member;
	return size == sizeof(u32) ? *(const u32 *)member : *(const u8 *)member;
}

static void store_number(void *member, size_t size, u64 number)
{
	if (size == sizeof(u64))
		*(u64 *)member = number;
	else if (size == sizeof(u32))
		*(u32 *)member = number;
	else
		*(u8 *)member = number;
}

bool key_get_from(const struct key *key, const void *holder, struct buffer *scratch,
		  struct field *value)
{
	static const enum field_type field_types[] = { [VALUE_NUMBER] = FIELD_UNSIGNED,
						       [VALUE_ADDRESS] = FIELD_HEX,
						       [VALUE_TIME] = FIELD_UNSIGNED,
						       [VALUE_BOOL] = FIELD_BOOL };
	const void *member = (const char *)holder + key->offset;

	if (key->get)
		return key->get(holder, scratch, value);
	if (key->type == VALUE_TEXT)
		give_text(value, key->words ? key->words[load_number(member, key->size)] :
					      *(const char *const *)member);
	else
		give(value, field_types[key->type], load_number(member, key->size));
	if (value->number || key->zero == ZERO_IS_PLAIN)
		return true;
	value->type = FIELD_NULL;
	return key->zero == ZERO_IS_NULL;
}

/* Returns NULL if the sample has no such part. */
static const void *holder_of(enum key_holder holder, const struct subject *subject)
{
	static const struct waker unknown_waker;
	const struct sample *sample = subject->sample;
	enum memory_source source = sample->memory.source;

	switch (holder) {
	case IN_FRAME:
		return subject->frame;
	case IN_PLACE:
		return subject->frame->place;
	case IN_DATUM:
		return sample->has_datum ? subject->datum : NULL;
	case IN_NEXT_DATUM:
		return sample->next_datum.address ? &sample->next_datum : NULL;
	case IN_WAKER:
		return sample->has_waker ? sample->waker ?: &unknown_waker : NULL;
	case IN_MEMORY:
		return source ? &sample->memory : NULL;
	case IN_HARDWARE_MEMORY:
		return source && source != MEMORY_SOURCE_TIMER ? &sample->memory : NULL;
	default:
		return sample;
	}
}

bool key_get(const struct key *key, const struct subject *subject, struct field *value)
{
	const struct sample *sample = subject->sample;

	if (key->holder == IN_EXTRAS) {
		const struct field *extra =
			fields_find(sample->extras, sample->extra_count, key->name);

		if (extra)
			*value = *extra;
		return extra;
	}

	const void *holder = holder_of(key->holder, subject);

	return holder && key_get_from(key, holder, subject->scratch, value);
}

/* A word that is not known reads as null. */
static u64 index_of_word(const struct key *key, const char *word)
{
	for (size_t i = 1; word && i < key->word_count; i++) {
		if (streq(word, key->words[i]))
			return i;
	}
	return 0;
}

void key_set(const struct key *key, void *holder, const struct field *value)
{
	void *member = (char *)holder + key->offset;

	if (key->set)
		key->set(holder, value);
	else if (key->type != VALUE_TEXT)
		store_number(member, key->size, value->number);
	else if (key->words)
		store_number(member, key->size, index_of_word(key, value->text));
	else
		*(const char **)member = value->text;
}
