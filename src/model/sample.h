/* A sample as writers see it, whether it comes from the kernel or from a saved file. */
#pragma once

#include "base/util.h"

enum place_kind {
	PLACE_USER,
	PLACE_KERNEL,
	PLACE_JIT
};

/*
 * One place in a program's code, named once and shared by every frame that is there. It and its
 * strings may be freed between two samples, but do not change once a sink has seen them.
 */
struct place {
	const char *sym, *dso, *file, *build_id; /* NULL where unknown */
	u64 off;				 /* the address within the ELF file */
	u64 func; /* the `off` at which an unnamed function starts, or 0 */
	u32 line;
	bool has_off;
	enum place_kind kind;
	struct place *inlined_into; /* the next frame, if this one was inlined */
	u64 id; /* 0 in a new place, and in a changed copy; model/places.h gives it out */
};

struct frame {
	u64 ip;
	struct place *place;
	bool inlined;
};

enum stack_end {
	STACK_NOT_TAKEN,
	STACK_ROOT,
	STACK_TRUNCATED,
	STACK_BROKEN
};

enum memory_op {
	MEMORY_OP_NONE,
	MEMORY_OP_LOAD,
	MEMORY_OP_STORE
};
enum memory_source {
	MEMORY_SOURCE_NONE,
	MEMORY_SOURCE_PEBS,
	MEMORY_SOURCE_IBS,
	MEMORY_SOURCE_TIMER
};

struct memory_access {
	enum memory_source source;
	enum memory_op op;
	/* From hardware only. NULL or 0 where it did not say. */
	const char *level, *tlb, *snoop;
	u32 latency;
	bool locked;
};

#define NODE_UNKNOWN (-1)
#define CACHE_LINE_BYTES 64

/* A data address and what is there. */
struct datum {
	u64 address; /* 0 if unknown */
	const char *region;
	const char *variable;
	u64 variable_offset;
	int node;
};

enum field_type {
	FIELD_NULL,
	FIELD_SIGNED,
	FIELD_UNSIGNED,
	FIELD_HEX,
	FIELD_TEXT,
	FIELD_ARRAY,
	FIELD_OBJECT, /* its items have names */
	FIELD_BOOL
};

struct field {
	const char *name;
	enum field_type type;
	u32 length; /* of `text` or `items` */
	union {
		u64 number;
		const char *text;
		const struct field *items;
	};
};

/*
 * While items are still being added they may move, so an array's `number` is its first one's index.
 */
void fields_link_items(struct field *fields, size_t count, const struct field *items);

static inline bool field_is_integer(const struct field *field)
{
	return field->type == FIELD_SIGNED || field->type == FIELD_UNSIGNED ||
	       field->type == FIELD_HEX;
}

/* A NULL `text` makes the field null. */
static inline struct field field_of_text(const char *name, const char *text)
{
	if (!text)
		return (struct field){ .name = name };
	return (struct field){
		.name = name, .type = FIELD_TEXT, .length = strlen(text), .text = text
	};
}

/* Returns NULL if none of them has that name. */
const struct field *fields_find(const struct field *fields, size_t count, const char *name);

/* What an event's periods measure. */
enum unit {
	UNIT_COUNT,
	UNIT_NS,
	UNIT_BYTES
};

/* What samples of one event have in common. It lives as long as the writer does. */
struct event_label {
	const char *name;
	u32 index; /* counts from 0, with no gaps */
	enum unit unit;
	bool is_off_cpu;	/* a sample is part of a wait, stamped at the wait's end */
	bool is_call;		/* a sample is a call, stamped at its end */
	bool source_tells_unit; /* a saved memory sample came without `unit`, and stays so */
};

static inline bool event_has_lengths(const struct event_label *event)
{
	return event->is_off_cpu || event->is_call;
}

#define RESULT_FIELD "ret"
#define SYSCALL_PREFIX "syscall:"
#define INTERRUPT_COMM "[interrupt]"

/* What ended a sleep. */
struct waker {
	u32 pid, tid;	  /* 0 for an interrupt, or a task outside our PID namespace */
	const char *comm; /* INTERRUPT_COMM for a timer or a device */
	bool has_query;
	const char *query;
	enum stack_end stack_end;
	u32 depth;
	const struct frame *stack; /* leaf first */
};

#define CPU_UNKNOWN UINT32_MAX

/* Valid only during the call that receives it. */
struct sample {
	u64 time;  /* Unix nanoseconds */
	u64 ended; /* of a part of a wait that ended before `time`; otherwise 0 */
	const struct event_label *event;
	u64 period;
	/*
	 * 0, unless the kernel added up calls whose lengths are within 1% of each other. `period`
	 * is then their sum, and the sample has no key but its event.
	 */
	u64 count, longest;
	u32 pid, tid, cpu;
	const char *comm;
	struct frame leaf;

	enum stack_end stack_end;
	u32 depth;
	const struct frame *stack; /* leaf first */

	bool has_datum, has_fields, has_waker;
	const struct waker *waker; /* NULL if the sleep had not ended, or its end was not seen */
	struct datum datum;
	struct datum next_datum; /* what the same instruction accessed on a later run */
	struct memory_access memory;
	u32 field_count;
	const struct field *fields;

	/* The keys that have no member above, such as "cgroup", under their names in the output. */
	u32 extra_count;
	const struct field *extras;
};

/* How many samples it takes the place of. */
static inline u64 sample_multiplicity(const struct sample *sample)
{
	return sample->count ?: 1;
}

struct loss {
	u64 time;
	const struct event_label *event;
	u64 count;
};

/* Whatever takes samples in. Embed it first in a larger struct. */
struct sink {
	void (*sample)(struct sink *sink, const struct sample *sample);
	void (*loss)(struct sink *sink, const struct loss *loss);
	bool is_closed; /* nothing more can be delivered, so the source may stop */
};

/* The words that the output uses, indexed by the enums above. */
extern const char *const unit_names[UNIT_BYTES + 1];
extern const char *const stack_end_names[STACK_BROKEN + 1];
extern const char *const memory_op_names[MEMORY_OP_STORE + 1];
extern const char *const memory_source_names[MEMORY_SOURCE_TIMER + 1];

static inline bool is_kernel_address(u64 address)
{
	return (s64)address < 0;
}
