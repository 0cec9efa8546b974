/* pprof's profile.proto, with one sample type for each event. The numbers are its field numbers. */
#include "format/format.h"

enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE,
	PROFILE_MAPPING,
	PROFILE_LOCATION,
	PROFILE_FUNCTION,
	PROFILE_STRING,
	PROFILE_TIME = 9,
	PROFILE_DURATION,
	PROFILE_COMMENT = 13,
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

struct encoder {
	struct profile *profile;
	struct buffer *out;
	struct buffer message, inner; /* being built, two levels deep */
	struct pool mappings, functions;
};

static void add_sample(struct format_context *context, const struct sample *sample)
{
	/* Threads become labels, whatever --by says. */
	context->profile.by = (struct grouping){ { KEY_THREAD }, 1 };
	profile_add_stack(&context->profile, sample, KEY_LOCATION);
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

static void add_types(struct encoder *encoder)
{
	bool is_first = true;

	array_for_each(event, &encoder->profile->events) {
		if (!event->label)
			continue;

		AUTO_FREE char *loss = xasprintf("%lu samples of %s were lost",
						 event->lost[SIDE_MAIN], event->label->name);

		add_number(&encoder->message, TYPE_NAME, string(encoder, event->label->name));
		add_number(&encoder->message, TYPE_UNIT,
			   string(encoder, event->label->is_time ? "nanoseconds" : "count"));
		add_nested(encoder->out, PROFILE_SAMPLE_TYPE, &encoder->message);
		if (is_first)
			add_number(encoder->out, PROFILE_DEFAULT_TYPE,
				   string(encoder, event->label->name));
		if (event->lost[SIDE_MAIN])
			add_number(encoder->out, PROFILE_COMMENT, string(encoder, loss));
		is_first = false;
	}
}

static void add_label(struct encoder *encoder, const char *key, u32 text)
{
	add_number(&encoder->inner, LABEL_KEY, string(encoder, key));
	add_number(&encoder->inner, LABEL_TEXT, text);
	add_nested(&encoder->message, SAMPLE_LABEL, &encoder->inner);
}

/* Ids are text, since tools filter and group by text labels and add numeric ones up. */
static void add_thread_labels(struct encoder *encoder, const struct label *thread)
{
	AUTO_FREE char *pid = xasprintf("%u", thread->pid);
	AUTO_FREE char *tid = xasprintf("%u", thread->tid);

	add_label(encoder, "pid", string(encoder, pid));
	add_label(encoder, "tid", string(encoder, tid));
	add_label(encoder, "thread", thread->comm);
}

static void add_stack(struct encoder *encoder, const struct tree_node *leaf)
{
	const struct tree_node *nodes = encoder->profile->tree.nodes.items, *at = leaf;

	/* Above the frames come the thread and the event. */
	for (; nodes[at->parent].parent != TREE_ROOT; at = &nodes[at->parent])
		add_varint(&encoder->inner, at->label + 1);
	add_nested(&encoder->message, SAMPLE_LOCATIONS, &encoder->inner);
	array_for_each(event, &encoder->profile->events) {
		if (event->label)
			add_varint(&encoder->inner,
				   event->node == at->parent ? leaf->self[SIDE_MAIN] : 0);
	}
	add_nested(&encoder->message, SAMPLE_VALUES, &encoder->inner);
	add_thread_labels(encoder, label_get(&encoder->profile->labels, at->label));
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
	struct encoder encoder = { profile, context->out };

	add_types(&encoder);
	array_for_each(node, &profile->tree.nodes) {
		if (node->samples)
			add_stack(&encoder, node);
	}
	for (u32 id = 0; id < profile->labels.all.all.count; id++) {
		if (label_get(&profile->labels, id)->kind != LABEL_GROUP)
			add_location(&encoder, id, label_get(&profile->labels, id));
	}
	add_mappings_and_functions(&encoder);
	/* Strings must be UTF-8, and pprof prints them on terminals. */
	array_for_each(text, &profile->labels.strings.all) {
		buffer_add_escaped(&encoder.message, (const char *)(*text)->bytes, (*text)->size,
				   ESCAPE_TERMINAL);
		add_nested(encoder.out, PROFILE_STRING, &encoder.message);
	}
	add_number(encoder.out, PROFILE_TIME, profile->first_time);
	add_number(encoder.out, PROFILE_DURATION, profile->durations[SIDE_MAIN]);
	pool_clear(&encoder.mappings);
	pool_clear(&encoder.functions);
	free(encoder.message.data);
	free(encoder.inner.data);
}

const struct format pprof_format = { .name = "pprof",
				     .extensions = "|pprof|pb|prof|",
				     .needs_stacks = true,
				     .is_compressed = true,
				     .sample = add_sample,
				     .finish = finish };
