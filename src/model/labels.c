#include "model/labels.h"

#include "model/spell.h"
#include "model/wait.h"

#define NONE_NAME "[none]"
#define NO_QUERY_NAME "[no query]"

/* Kinds of label that only a group has. Its number completes them. */
enum {
	LABEL_OF_INTEGER = LABEL_WAKER_FRAME + 1,
	LABEL_OF_HEX,
	LABEL_OF_TIME
};

/* A sample has only its own thread's name, and the main thread may never be sampled. */
enum name_source {
	NAMED_BY_NOTHING,
	NAMED_BY_A_THREAD,
	NAMED_BY_ITS_PROGRAM,
	NAMED_BY_ITS_MAIN_THREAD
};

struct process_name {
	u32 label;
	u32 name, name_and_pid; /* strings */
	enum name_source source;
};

void labels_init(struct labels *labels)
{
	*labels = (struct labels){};
	pool_add_text(&labels->strings, "");
}

void labels_deinit(struct labels *labels)
{
	pool_clear(&labels->strings);
	pool_clear(&labels->all);
	table_clear(&labels->processes, free);
	place_cache_clear(&labels->places);
	free(labels->text.data);
	free(labels->scratch.data);
}

const char *label_name(const struct labels *labels, u32 id)
{
	const struct label *label = label_get(labels, id);
	const struct process_name *process =
		label->is_process ? table_get(&labels->processes, label->pid) : NULL;

	return labels_string(labels, process ? process->name_and_pid : label->name);
}

/* Empties `labels->text` into a string. */
static u32 take_text(struct labels *labels)
{
	u32 string = pool_add(&labels->strings, buffer_text(&labels->text), labels->text.length);

	labels->text.length = 0;
	return string;
}

/* Its name is what has been put in `labels->text`. */
static u32 add_label(struct labels *labels, struct label label)
{
	if (labels->text.length)
		label.name = take_text(labels);
	return pool_add(&labels->all, &label, sizeof(label));
}

u32 label_of_text(struct labels *labels, enum label_kind kind, const char *text)
{
	buffer_add_text(&labels->text, text ?: UNKNOWN_NAME);
	return add_label(labels, (struct label){ .kind = kind });
}

static u32 make_frame_label(struct labels *labels, enum frame_label which,
			    const struct place *place)
{
	static const enum label_kind kinds[] = {
		[PLACE_USER] = LABEL_USER, [PLACE_KERNEL] = LABEL_KERNEL, [PLACE_JIT] = LABEL_JIT
	};
	struct label label = { .kind = kinds[place->kind] };

	if (which == FRAME_DSO)
		buffer_add_text(&labels->text, place->dso ?: UNKNOWN_NAME);
	else if (which == FRAME_LINE && place->file)
		buffer_printf(&labels->text, "%s:%u", place->file, place->line);
	else
		spell_function(&labels->text, place);
	if (which == FRAME_LOCATION) {
		label.dso = pool_add_text(&labels->strings, place->dso ?: "");
		label.file = pool_add_text(&labels->strings, place->file ?: "");
		label.build_id = pool_add_text(&labels->strings, place->build_id ?: "");
		label.line = place->line;
		label.address = place->has_off ? place->off : 0;
	}
	return add_label(labels, label);
}

_Static_assert(FRAME_LABELS * sizeof(u32) <= PLACE_NOTE_BYTES, "a place's note holds its labels");

u32 label_of_frame(struct labels *labels, enum frame_label which, const struct frame *frame)
{
	/* Each is a label plus one, so that 0 means "not yet made". */
	u32 *known = place_cache_note(&labels->places, frame->place);

	if (!known[which])
		known[which] = make_frame_label(labels, which, frame->place) + 1;
	return known[which] - 1;
}

static void add_name_and_id(struct buffer *text, const char *name, u32 id)
{
	buffer_add_text(text, name);
	buffer_add_char(text, '-');
	buffer_add_unsigned(text, id);
}

u32 label_of_thread(struct labels *labels, const struct sample *sample)
{
	add_name_and_id(&labels->text, sample->comm, sample->tid ?: sample->pid);
	return add_label(labels,
			 (struct label){ .pid = sample->pid,
					 .tid = sample->tid,
					 .comm = pool_add_text(&labels->strings, sample->comm) });
}

u32 label_of_state(struct labels *labels, const struct sample *sample)
{
	const char *state = wait_state(sample);

	return state ? label_of_text(labels, LABEL_GROUP, state) + 1 : 0;
}

u32 label_of_state_box(struct labels *labels, const char *state)
{
	buffer_add_char(&labels->text, '[');
	buffer_add_text(&labels->text, state);
	buffer_add_char(&labels->text, ']');
	return add_label(labels, (struct label){ .kind = LABEL_STATE });
}

/* It has no tid, so that the stacks of a pool's threads are drawn as one. */
u32 label_of_waker_box(struct labels *labels, const struct waker *waker)
{
	buffer_add_text(&labels->text, "woken by ");
	buffer_add_text(&labels->text, waker->comm);
	return add_label(labels, (struct label){ .kind = LABEL_WAKER });
}

u32 label_as_wakers(struct labels *labels, u32 id)
{
	return add_label(labels, (struct label){ .kind = LABEL_WAKER_FRAME,
						 .name = label_get(labels, id)->name });
}

/* The outermost frame's file that is no library, or NULL. */
static const char *program_of(const struct sample *sample)
{
	for (u32 i = sample->depth + 1; i--;) {
		const char *dso = (i ? sample->stack[i - 1] : sample->leaf).place->dso;

		if (dso && dso[0] == '/' && !strstr(basename(dso), ".so") &&
		    !has_suffix(dso, ".node") && !after_prefix(dso, "/memfd:"))
			return basename(dso);
	}
	return NULL;
}

static void name_process(struct labels *labels, struct process_name *process,
			 const struct sample *sample)
{
	enum name_source source = NAMED_BY_ITS_MAIN_THREAD;
	const char *name = sample->comm;

	if (sample->tid != sample->pid) {
		const char *program =
			process->source < NAMED_BY_ITS_PROGRAM ? program_of(sample) : NULL;

		source = program ? NAMED_BY_ITS_PROGRAM : NAMED_BY_A_THREAD;
		name = program ?: name;
		if (source <= process->source)
			return;
	}
	if (source == process->source && streq(name, labels_string(labels, process->name)))
		return;
	process->source = source;
	process->name = pool_add_text(&labels->strings, name);
	add_name_and_id(&labels->text, *name ? name : "pid", sample->pid);
	process->name_and_pid = take_text(labels);
}

static u32 label_of_process(struct labels *labels, const struct sample *sample)
{
	struct process_name *process = table_get(&labels->processes, sample->pid);

	if (!process) {
		process = xcalloc(1, sizeof(*process));
		process->label =
			add_label(labels, (struct label){ .pid = sample->pid, .is_process = true });
		table_put(&labels->processes, sample->pid, process);
	}
	name_process(labels, process, sample);
	return process->label;
}

u32 label_of_variable(struct labels *labels, const struct datum *datum)
{
	return label_of_text(labels, LABEL_GROUP, datum->variable ?: datum->region);
}

static u32 label_of_node(struct labels *labels, const struct datum *datum)
{
	if (datum->node == NODE_UNKNOWN)
		return label_of_text(labels, LABEL_GROUP, NULL);
	buffer_add_text(&labels->text, "node");
	buffer_add_unsigned(&labels->text, datum->node);
	return add_label(labels, (struct label){ .kind = LABEL_GROUP });
}

static u32 label_of_lock(struct labels *labels, const struct sample *sample,
			 const struct datum *lock)
{
	spell_lock(&labels->text, lock);
	return add_label(labels, (struct label){ .kind = LABEL_GROUP,
						 .pid = lock_is_private(lock) ? sample->pid : 0 });
}

/* Whether there is nothing for a key without a value to name, as against something unknown. */
static bool has_none(const struct selector *selector, const struct sample *sample, bool is_null)
{
	const struct key *key = selector->key;
	const char *field = selector_field(selector);

	if (key->need == NEEDS_WAKERS && sample->has_waker)
		return sample->waker && waker_is_interrupt(sample->waker);
	if (key->need == NEEDS_WAKERS)
		return !wait_is_sleep(sample);
	if (!sample->event->is_off_cpu)
		return false;
	if (key->holder == IN_DATUM)
		return !sample->has_datum;
	return is_null && field && streq(field, "syscall");
}

/* `is_null` tells a key that is there as null from one that is absent. */
static struct group group_of_nothing(struct labels *labels, const struct selector *selector,
				     const struct sample *sample, bool is_null)
{
	const char *name = UNKNOWN_NAME;

	if (has_none(selector, sample, is_null))
		name = NONE_NAME;
	else if (is_null && key_needs_queries(selector->key))
		name = NO_QUERY_NAME;
	return (struct group){ .label = label_of_text(labels, LABEL_GROUP, name) };
}

static struct group group_of_value(struct labels *labels, const struct selector *selector,
				   const struct subject *subject)
{
	const struct key *key = selector->key;
	struct label label = { .kind = LABEL_GROUP };
	struct field value;
	bool is_present = selector_get(selector, subject, &value);

	if (!is_present || value.type == FIELD_NULL)
		return group_of_nothing(labels, selector, subject->sample, is_present);
	if (!field_is_integer(&value)) {
		if (key->grouping == BY_WAKER)
			spell_waker(&labels->text, subject->sample->waker);
		else
			spell_field(&labels->text, &value);
		return (struct group){ .label = add_label(labels, label) };
	}

	const char *error = error_name_of(subject->sample->event, &value);

	if (error) {
		buffer_printf(&labels->text, "-%s", error);
		return (struct group){ .label = add_label(labels, label) };
	}
	if (key->type == VALUE_TIME) {
		label.kind = LABEL_OF_TIME;
		value.number -= value.number % NS_PER_US;
	} else {
		label.kind = field_is_exact_integer(&value) ? LABEL_OF_INTEGER : LABEL_OF_HEX;
	}
	/* The same address is other memory in another process. */
	if (key->type == VALUE_ADDRESS && !key_is_of_frame(key))
		label.pid = subject->sample->pid;
	return (struct group){ .number = value.number, .label = add_label(labels, label) };
}

struct group group_of(struct labels *labels, const struct selector *selector,
		      const struct sample *sample, const struct frame *frame,
		      const struct datum *datum)
{
	const struct subject subject = {
		.sample = sample, .frame = frame, .datum = datum, .scratch = &labels->scratch
	};

	if (selector->key->holder == IN_DATUM && !datum->address)
		return group_of_nothing(labels, selector, sample, sample->has_datum);
	switch (selector->key->grouping) {
	case BY_FUNCTION:
		return (struct group){ .label = label_of_frame(labels, FRAME_FUNCTION, frame) };
	case BY_DSO:
		return (struct group){ .label = label_of_frame(labels, FRAME_DSO, frame) };
	case BY_LINE:
		return (struct group){ .label = label_of_frame(labels, FRAME_LINE, frame) };
	case BY_PROCESS:
		return (struct group){ .label = label_of_process(labels, sample) };
	case BY_THREAD:
		return (struct group){ .label = label_of_thread(labels, sample) };
	case BY_VARIABLE:
		if (sample->event->is_off_cpu)
			return (struct group){ .label = label_of_lock(labels, sample, datum) };
		return (struct group){ .label = label_of_variable(labels, datum) };
	case BY_NODE:
		return (struct group){ .label = label_of_node(labels, datum) };
	default:
		return group_of_value(labels, selector, &subject);
	}
}

void group_spell(struct buffer *out, const struct labels *labels, struct group group)
{
	u32 kind = label_get(labels, group.label)->kind;

	if (kind == LABEL_OF_INTEGER)
		buffer_add_signed(out, (s64)group.number);
	else if (kind == LABEL_OF_HEX)
		spell_field(out, &(struct field){ .type = FIELD_HEX, .number = group.number });
	else if (kind == LABEL_OF_TIME)
		buffer_add_seconds(out, group.number);
	else
		buffer_add_text(out, label_name(labels, group.label));
}

u32 label_of_group(struct labels *labels, struct group group)
{
	const struct label *label = label_get(labels, group.label);

	if (label->kind < LABEL_OF_INTEGER)
		return group.label;
	group_spell(&labels->text, labels, group);
	return add_label(labels, (struct label){ .kind = LABEL_GROUP, .pid = label->pid });
}
