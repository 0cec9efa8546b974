#include "model/labels.h"

#define UNKNOWN "[unknown]"
#define CACHE_LINE_BYTES 64
#define PAGE_BYTES 4096

void labels_init(struct labels *labels)
{
	*labels = (struct labels){};
	pool_add_text(&labels->strings, "");
}

void labels_deinit(struct labels *labels)
{
	pool_clear(&labels->strings);
	pool_clear(&labels->all);
	place_cache_clear(&labels->places);
	free(labels->text.data);
}

/* Its name is what has been put in `labels->text`. */
static u32 add_label(struct labels *labels, struct label label)
{
	label.name = pool_add(&labels->strings, buffer_text(&labels->text), labels->text.length);
	labels->text.length = 0;
	return pool_add(&labels->all, &label, sizeof(label));
}

u32 label_of_text(struct labels *labels, enum label_kind kind, const char *text)
{
	buffer_add_text(&labels->text, text);
	return add_label(labels, (struct label){ kind });
}

/* Unnamed addresses are grouped by the function that the unwind tables say they are in. */
static void add_function_name(struct buffer *text, const struct place *place)
{
	if (place->sym && *place->sym)
		buffer_add_text(text, place->sym);
	else if (!place->dso || (place->dso[0] == '[' && !place->func))
		buffer_add_text(text, place->dso ?: UNKNOWN);
	else if (place->func)
		buffer_printf(text, "[%s+%#lx]", basename(place->dso), place->func);
	else
		buffer_printf(text, "[%s]", basename(place->dso));
}

static u32 make_frame_label(struct labels *labels, enum key key, const struct frame *frame)
{
	const struct place *place = frame->place;
	struct label label = { .kind = LABEL_USER + place->kind };

	if (key == KEY_DSO)
		buffer_add_text(&labels->text, place->dso ?: UNKNOWN);
	else if (key == KEY_LINE && place->file)
		buffer_printf(&labels->text, "%s:%u", place->file, place->line);
	else
		add_function_name(&labels->text, place);
	if (key == KEY_LOCATION) {
		label.dso = pool_add_text(&labels->strings, place->dso ?: "");
		label.file = pool_add_text(&labels->strings, place->file ?: "");
		label.build_id = pool_add_text(&labels->strings, place->build_id ?: "");
		label.line = place->line;
		label.address = place->has_off ? place->off : 0;
	}
	return add_label(labels, label);
}

u32 label_of_frame(struct labels *labels, enum key key, const struct frame *frame)
{
	u32 *note = &place_cache_notes(&labels->places, frame->place)[key - KEY_SYM];

	if (!*note)
		*note = make_frame_label(labels, key, frame) + 1;
	return *note - 1;
}

static u32 label_of_task(struct labels *labels, enum key key, const struct sample *sample)
{
	struct label label = { .pid = sample->pid };

	/* A process's threads have names of their own, and the main one may never be sampled. */
	if (key == KEY_THREAD) {
		label.tid = sample->tid;
		label.comm = pool_add_text(&labels->strings, sample->comm);
	}
	buffer_add_text(&labels->text, key == KEY_THREAD ? sample->comm : "pid");
	buffer_add_char(&labels->text, '-');
	buffer_add_unsigned(&labels->text, label.tid ?: label.pid);
	return add_label(labels, label);
}

static u32 label_of_datum(struct labels *labels, enum key key, u32 pid, const struct datum *datum)
{
	struct label label = {};

	if (!datum->address || (key == KEY_NODE && datum->node == NODE_UNKNOWN)) {
		buffer_add_text(&labels->text, UNKNOWN);
	} else if (key == KEY_NODE) {
		buffer_add_text(&labels->text, "node");
		buffer_add_unsigned(&labels->text, datum->node);
	} else if (key == KEY_DATA && datum->variable) {
		buffer_add_text(&labels->text, datum->variable);
	} else if (key == KEY_REGION || key == KEY_DATA) {
		buffer_add_text(&labels->text, datum->region ?: UNKNOWN);
	} else {
		/* The same address is other memory in another process. */
		label = (struct label){ .pid = pid,
					.address = datum->address &
						   -(u64)(key == KEY_PAGE ? PAGE_BYTES :
									    CACHE_LINE_BYTES) };
		buffer_add_text(&labels->text, "0x");
		buffer_add_hex(&labels->text, label.address);
	}
	return add_label(labels, label);
}

u32 label_of_key(struct labels *labels, enum key key, const struct sample *sample,
		 const struct frame *frame, const struct datum *datum)
{
	if (key >= KEY_REGION)
		return label_of_datum(labels, key, sample->pid, datum);
	if (key >= KEY_SYM)
		return label_of_frame(labels, key, frame);
	if (key <= KEY_THREAD)
		return label_of_task(labels, key, sample);
	if (key == KEY_COMM)
		return label_of_text(labels, LABEL_GROUP, sample->comm);

	const struct field *cgroup = fields_find(sample->extras, sample->extra_count, "cgroup");

	return label_of_text(labels, LABEL_GROUP, cgroup && cgroup->type ? cgroup->text : UNKNOWN);
}
