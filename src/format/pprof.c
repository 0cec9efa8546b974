/* pprof's profile.proto, with a sample type for each event or for all calls. Its field numbers: */
#include <ctype.h>

#include "format/format.h"
#include "model/unit.h"

enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE,
	PROFILE_MAPPING,
	PROFILE_LOCATION,
	PROFILE_FUNCTION,
	PROFILE_STRING,
	PROFILE_TIME = 9,
	PROFILE_DURATION,
	PROFILE_PERIOD_TYPE,
	PROFILE_PERIOD,
	PROFILE_COMMENT,
	PROFILE_DEFAULT_TYPE
};
enum {
	TYPE_NAME = 1,
	TYPE_UNIT
};
enum {
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES,
	SAMPLE_LABEL
};
enum {
	LABEL_KEY = 1,
	LABEL_TEXT
};
enum {
	MAPPING_ID = 1,
	MAPPING_LIMIT = 3,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS
};
enum {
	LOCATION_ID = 1,
	LOCATION_MAPPING,
	LOCATION_ADDRESS,
	LOCATION_LINE
};
enum {
	LINE_FUNCTION = 1,
	LINE_NUMBER
};
enum {
	FUNCTION_ID = 1,
	FUNCTION_NAME,
	FUNCTION_FILE = 4
};

/* Addresses are those within each file, so every mapping starts at 0. */
#define MAPPING_SIZE ((u64)1 << 47)

/* In the tree, each stack's last frame has a child for each set of tags that it was seen with. */
#define IS_TAG_SET ((u32)1 << 31)

/* What becomes one or more of a sample's pprof labels. */
struct tag {
	u32 key; /* an index in `keys` */
	u32 label;
};

struct pprof_state {
	ARRAY(struct selector) keys; /* those of --by, and then those that are labels unasked */
	ARRAY(struct tag) tags;
	struct pool tag_sets;
};

struct encoder {
	struct profile *profile;
	const struct pprof_state *state;
	struct buffer *out;
	struct buffer message, inner; /* being built, two levels deep */
	/* Parca wants ids that count from 1 without a gap, which these give. */
	struct pool mappings, functions, locations;
};

static bool is_label_unasked(const struct key *key)
{
	return key->holder == IN_EXTRAS || key->grouping == BY_WAKER || key_needs_queries(key);
}

static void start(struct format_context *context)
{
	struct pprof_state *state = context->state;
	struct grouping *by = &context->profile.by;

	context->profile.gathers_calls = true;
	if (!by->count)
		grouping_parse(by, "thread");
	for (size_t i = 0; i < by->count; i++)
		array_push(&state->keys, by->keys[i]);
	for (const struct key *key = sample_keys; key->name; key++) {
		struct selector extra;

		if (is_label_unasked(key) && !grouping_has(by, key->name) &&
		    !selector_parse(&extra, key->name, strlen(key->name)))
			array_push(&state->keys, extra);
	}
}

static u32 tag_set_of(struct format_context *context, const struct sample *sample)
{
	struct pprof_state *state = context->state;
	struct labels *labels = &context->profile.labels;
	const struct subject subject = subject_of(sample, &labels->scratch);
	bool may_have_unasked = sample->extra_count || sample->waker;
	size_t count = may_have_unasked ? state->keys.count : context->profile.by.count;

	state->tags.count = 0;
	for (u32 i = 0; i < count; i++) {
		const struct selector *selector = &state->keys.items[i];
		struct field value;

		if (i >= context->profile.by.count &&
		    (!selector_get(selector, &subject, &value) || value.type == FIELD_NULL))
			continue;

		struct group group =
			group_of(labels, selector, sample, &sample->leaf, &sample->datum);

		array_push(&state->tags,
			   (struct tag){ .key = i, .label = label_of_group(labels, group) });
	}
	return pool_add(&state->tag_sets, state->tags.items,
			state->tags.count * sizeof(struct tag));
}

static void add_sample(struct format_context *context, const struct sample *sample)
{
	struct profile *profile = &context->profile;
	u32 leaf = profile_descend(profile, profile_count(profile, sample), sample, FRAME_LOCATION);
	u32 tagged = tree_child(&profile->tree, leaf, IS_TAG_SET | tag_set_of(context, sample));

	profile->tree.nodes.items[tagged].self[SIDE_MAIN] += sample->period;
}

static void add_varint(struct buffer *out, u64 value)
{
	for (; value >= 0x80; value >>= 7)
		buffer_add_char(out, (char)(value | 0x80));
	buffer_add_char(out, (char)value);
}

static void add_number(struct buffer *out, u64 field, u64 value)
{
	add_varint(out, field << 3);
	add_varint(out, value);
}

/* Moves the content of `from` into a field. */
static void add_nested(struct buffer *out, u64 field, struct buffer *from)
{
	add_varint(out, field << 3 | 2);
	add_varint(out, from->length);
	buffer_add(out, buffer_text(from), from->length);
	from->length = 0;
}

static u32 string(struct encoder *encoder, const char *text)
{
	return pool_add_text(&encoder->profile->labels.strings, text);
}

/*
 * Pyroscope refuses a hyphen in a type, and it and Parca split types at colons. Both know CPU time
 * as "cpu". Returns a string that is not yet in `taken`.
 */
static u32 type_name(struct encoder *encoder, const struct event_label *event, struct pool *taken)
{
	bool is_cpu =
		event->unit == UNIT_NS && !event->is_off_cpu && streq(event->name, "cpu-clock");
	struct buffer name = {};

	if (!isalpha((u8)event->name[0]))
		buffer_add_char(&name, '_');
	for (const char *at = is_cpu ? "cpu" : event->name; *at; at++)
		buffer_add_char(&name, (char)(isalnum((u8)*at) ? *at : '_'));
	while (pool_find(taken, name.data, name.length))
		buffer_printf(&name, "_%u", event->index + 1);
	pool_add(taken, name.data, name.length);

	u32 id = string(encoder, buffer_text(&name));

	free(name.data);
	return id;
}

static void add_type(struct encoder *encoder, u64 field, u32 name, enum unit unit)
{
	add_number(&encoder->message, TYPE_NAME, name);
	add_number(&encoder->message, TYPE_UNIT,
		   string(encoder, unit == UNIT_NS ? "nanoseconds" : unit_names[unit]));
	add_nested(encoder->out, field, &encoder->message);
}

/* Values are weighted already, so a reader that multiplies them by the period must get 1. */
static void add_main_type(struct encoder *encoder, u32 name, enum unit unit)
{
	add_number(encoder->out, PROFILE_DEFAULT_TYPE, name);
	add_type(encoder, PROFILE_PERIOD_TYPE, name, unit);
	add_number(encoder->out, PROFILE_PERIOD, 1);
}

static void add_types(struct encoder *encoder)
{
	struct pool taken = {};

	array_for_each(first, &encoder->profile->events) {
		const struct profile_event *event = profile_section_at(encoder->profile, first);

		if (!event)
			continue;

		u32 name = type_name(encoder, event->label, &taken);
		AUTO_FREE char *loss = xasprintf("%lu samples of %s were lost",
						 event->lost[SIDE_MAIN], event->label->name);

		add_type(encoder, PROFILE_SAMPLE_TYPE, name, event->label->unit);
		if (taken.all.count == 1)
			add_main_type(encoder, name, event->label->unit);
		if (event->lost[SIDE_MAIN])
			add_number(encoder->out, PROFILE_COMMENT, string(encoder, loss));
	}
	/* Even an empty profile needs a type. */
	if (!taken.all.count) {
		add_type(encoder, PROFILE_SAMPLE_TYPE, string(encoder, "samples"), UNIT_COUNT);
		add_main_type(encoder, string(encoder, "samples"), UNIT_COUNT);
	}
	pool_clear(&taken);
}

/* An empty text would be read as the number 0. */
static void add_label(struct encoder *encoder, const char *key, u32 text)
{
	if (!text)
		return;
	add_number(&encoder->inner, LABEL_KEY, string(encoder, key));
	add_number(&encoder->inner, LABEL_TEXT, text);
	add_nested(&encoder->message, SAMPLE_LABEL, &encoder->inner);
}

/* Ids are text, since tools filter and group by text labels and add numeric ones up. */
static void add_id_label(struct encoder *encoder, const char *key, u32 id)
{
	AUTO_FREE char *text = xasprintf("%u", id);

	if (id && !grouping_has(&encoder->profile->by, key))
		add_label(encoder, key, string(encoder, text));
}

static void add_tags(struct encoder *encoder, const struct pool_item *set)
{
	const struct tag *tags = (const struct tag *)set->bytes;
	u32 pid = 0, tid = 0;

	for (const struct tag *tag = tags; tag < tags + set->size / sizeof(*tags); tag++) {
		const struct label *label = label_get(&encoder->profile->labels, tag->label);
		const struct selector *selector = &encoder->state->keys.items[tag->key];

		if (selector->key->grouping == BY_THREAD)
			add_label(encoder, selector->name, label->comm);
		else
			add_label(
				encoder, selector->name,
				string(encoder, label_name(&encoder->profile->labels, tag->label)));
		pid = pid ?: label->pid;
		tid = tid ?: label->tid;
	}
	add_id_label(encoder, "pid", pid);
	add_id_label(encoder, "tid", tid);
}

static void add_stack(struct encoder *encoder, const struct tree_node *tagged)
{
	const struct tree_node *nodes = encoder->profile->tree.nodes.items;
	u32 at = tagged->parent;

	/* Above the frames comes the event. That of a call is kept, as the outermost frame. */
	for (; nodes[at].parent != TREE_ROOT; at = nodes[at].parent)
		add_varint(&encoder->inner,
			   pool_add(&encoder->locations, &nodes[at].label, sizeof(u32)) + 1);
	add_nested(&encoder->message, SAMPLE_LOCATIONS, &encoder->inner);
	array_for_each(event, &encoder->profile->events) {
		if (!profile_section_at(encoder->profile, event))
			continue;

		u32 top = event->label->is_call ? encoder->profile->calls_node : event->node;

		add_varint(&encoder->inner, top == at ? tagged->self[SIDE_MAIN] : 0);
	}
	add_nested(&encoder->message, SAMPLE_VALUES, &encoder->inner);
	add_tags(encoder, encoder->state->tag_sets.all.items[tagged->label & ~IS_TAG_SET]);
	add_nested(encoder->out, PROFILE_SAMPLE, &encoder->message);
}

/* Mappings and functions are each a pair of strings. Returns the id, which counts from 1. */
static u64 id_of_pair(struct pool *pool, u32 first, u32 second)
{
	return pool_add(pool, (u32[]){ first, second }, 2 * sizeof(u32)) + 1;
}

static void add_location(struct encoder *encoder, u32 id, const struct label *label)
{
	add_number(&encoder->message, LOCATION_ID, id + 1);
	if (label->dso)
		add_number(&encoder->message, LOCATION_MAPPING,
			   id_of_pair(&encoder->mappings, label->dso, label->build_id));
	add_number(&encoder->message, LOCATION_ADDRESS, label->address);
	add_number(&encoder->inner, LINE_FUNCTION,
		   id_of_pair(&encoder->functions, label->name, label->file));
	add_number(&encoder->inner, LINE_NUMBER, label->line);
	add_nested(&encoder->message, LOCATION_LINE, &encoder->inner);
	add_nested(encoder->out, PROFILE_LOCATION, &encoder->message);
}

static void add_mappings_and_functions(struct encoder *encoder)
{
	for (u32 id = 0; id < encoder->mappings.all.count; id++) {
		const u32 *pair = pool_get(&encoder->mappings, id);

		add_number(&encoder->message, MAPPING_ID, id + 1);
		add_number(&encoder->message, MAPPING_LIMIT, MAPPING_SIZE);
		add_number(&encoder->message, MAPPING_FILE, pair[0]);
		add_number(&encoder->message, MAPPING_BUILD_ID, pair[1]);
		add_number(&encoder->message, MAPPING_HAS_FUNCTIONS, true);
		add_nested(encoder->out, PROFILE_MAPPING, &encoder->message);
	}
	for (u32 id = 0; id < encoder->functions.all.count; id++) {
		const u32 *pair = pool_get(&encoder->functions, id);

		add_number(&encoder->message, FUNCTION_ID, id + 1);
		add_number(&encoder->message, FUNCTION_NAME, pair[0]);
		add_number(&encoder->message, FUNCTION_FILE, pair[1]);
		add_nested(encoder->out, PROFILE_FUNCTION, &encoder->message);
	}
}

static void finish(struct format_context *context)
{
	struct profile *profile = &context->profile;
	struct encoder encoder = { .profile = profile,
				   .state = context->state,
				   .out = context->out };

	add_types(&encoder);
	array_for_each(node, &profile->tree.nodes) {
		if (node->label & IS_TAG_SET)
			add_stack(&encoder, node);
	}
	for (u32 id = 0; id < encoder.locations.all.count; id++) {
		const u32 *label = pool_get(&encoder.locations, id);

		add_location(&encoder, id, label_get(&profile->labels, *label));
	}
	add_mappings_and_functions(&encoder);
	/* Strings must be UTF-8, and pprof prints them on terminals. */
	array_for_each(text, &profile->labels.strings.all) {
		buffer_add_escaped(&encoder.message, (const char *)(*text)->bytes, (*text)->size,
				   ESCAPE_TERMINAL);
		add_nested(encoder.out, PROFILE_STRING, &encoder.message);
	}
	add_number(encoder.out, PROFILE_TIME, profile->start_time);
	add_number(encoder.out, PROFILE_DURATION, profile->end_time - profile->start_time);
	pool_clear(&encoder.mappings);
	pool_clear(&encoder.functions);
	pool_clear(&encoder.locations);
	free(encoder.message.data);
	free(encoder.inner.data);
}

static void deinit(void *pointer)
{
	struct pprof_state *state = pointer;

	free(state->keys.items);
	free(state->tags.items);
	pool_clear(&state->tag_sets);
}

const struct format pprof_format = { .name = "pprof",
				     .extensions = "|pprof|pb|prof|",
				     .needs_stacks = true,
				     .is_compressed = true,
				     .state_size = sizeof(struct pprof_state),
				     .start = start,
				     .sample = add_sample,
				     .finish = finish,
				     .deinit = deinit };
