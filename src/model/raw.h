/*
 * What an input hands to the resolver: plain data, with nothing named yet. BPF, a perf.data file
 * and a test all produce it.
 */
#pragma once

#include "bpf/records.h"
#include "model/change.h"
#include "model/sample.h"

/* What the resolver must know of an event. It lives as long as the sinks do. */
struct raw_event {
	struct event_label label;
	bool has_address;
	enum memory_source memory_source;
	enum memory_op memory_op; /* NONE takes whatever the hardware reports */
	bool may_skid;		  /* `ip` may be earlier than the stack */
	bool lacks_leaf;	/* `ip` is a function that has just returned, and is in no stack */
	bool is_allocation;	/* its stack starts where the allocator was called */
	bool starts_in_tracing; /* its kernel stacks start with the frames that ran BPF */
};

/*
 * Stack bytes may be only lent. Another thread then takes them back at any moment, by filling
 * `copy` and clearing `*is_good`, so whoever reads them checks that afterwards.
 */
struct stack_loan {
	const u64 *is_good; /* NULL if the bytes are not lent */
	const u8 *copy;
};

static inline bool stack_loan_has_ended(const struct stack_loan *loan)
{
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return loan->is_good && !__atomic_load_n(loan->is_good, __ATOMIC_ACQUIRE);
}

struct raw_stack {
	const u64 *kernel; /* innermost first; perf's context markers are skipped */
	u32 kernel_depth;
	bool kernel_is_cut;

	enum user_stack user; /* how far the copy or the chain goes */
	/* REGISTER_WORDS of the task's own. A chain needs only the ip. */
	const u64 *registers;
	bool starts_at_return; /* their ip is a return address */
	/* A copy of the stack's memory, which may start as high as the stack pointer... */
	const u8 *bytes;
	struct stack_loan loan;
	u64 base, size;
	u64 top; /* where the stack began, or 0 if that is unknown */
	/* ...or, with `is_chain`, return addresses, innermost first. */
	bool is_chain;
	const u64 *returns;
	u32 return_count;
	/* With USER_STACK_WHOLE: the chain counts as whole only if it ends in an outermost frame.
	 */
	bool end_is_unknown;
};

/* What ended a sleep. */
struct raw_waker {
	u32 pid, tid; /* 0 for an interrupt, and for a task that our PID namespace cannot see */
	const char *comm;
	const struct raw_sample
		*sample; /* has its stack and statement; NULL if they were not taken */
};

/* It and all that it points to are valid only during the call that receives it. */
struct raw_sample {
	u64 time; /* on the input's clock, which never runs backwards */
	const struct raw_event *event;
	u64 ip, period;
	u64 count,
		longest; /* as in a struct sample. With a count it has only its event and period */
	u32 pid, tid, cpu;
	const char *comm;
	u64 cgroup_id;	/* 0 if it was not recorded */
	u16 code_pages; /* see proc/unmapped.h; 0 if unknown */

	const struct raw_stack *stack;	     /* NULL if there is none */
	const struct statement *statement;   /* NULL if none was copied */
	const struct sample_payload *access; /* NULL if it has no data address to describe */

	u64 ended; /* when a part of a wait did, if that is before `time`; else 0 */
	bool has_waker;
	const struct raw_waker *waker; /* NULL if the sleep was not seen to end */

	bool has_fields;
	u32 field_count;
	const struct field *fields;
	u32 unread_strings; /* a bit for each field that points to a string which was not copied */
};

/* Whatever takes raw input in. Embed it first in a larger struct. */
struct raw_sink {
	/* These two come in time order. */
	void (*sample)(struct raw_sink *sink, const struct raw_sample *sample);
	void (*loss)(struct raw_sink *sink, const struct raw_event *event, u64 time, u64 count);
	/* So does this, for --sites. `sample` is the call that made it, with no stack if it is no
	 * block. */
	void (*mapping)(struct raw_sink *sink, const struct raw_sample *sample, u64 start,
			u64 size);
	/* A change comes before any sample that is later than it, and may come well before. */
	void (*change)(struct raw_sink *sink, const struct change *change);
};
