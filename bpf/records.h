/* Everything that the BPF programs and the loader share: settings in, records out. */
#pragma once

#include <linux/types.h>

#include "allocation_record.h"
#include "statement_record.h"

#define MAX_EVENTS 4096
#define MAX_CGROUPS 64
#define MAX_COUNTERS 128
#define MAX_SYSCALLS 1024
#define MAX_TASK_ID (4 << 20)
#define MAX_KERNEL_FRAMES 127
#define MAX_WALKED_FRAMES 1024
#define MAX_DYNAMIC_FIELDS 16
#define MAX_STRINGS 3
/* What is kept of a string from a call's start to its end. */
#define SAVED_STRING 1024
#define MAX_OPEN_CALLS 16384
#define MAX_PEEKS 8
#define CALL_ARGS 6
/* A call's values are its arguments, its result, and the second register of Go's result. */
#define RESULT_VALUE CALL_ARGS
#define CALL_VALUES 8
#define MAX_VALUES 12
#define STACK_PAGE 4096
/* Room for the default limit of 256 KB and for the largest, with part pages, in whole blocks. */
#define USUAL_STACK_PAGES 72
#define MAX_STACK_PAGES 264
#define COMM_SIZE 16
#define KERNEL_NAME_SIZE 640

/* A task's saved registers, as an array in the order of the architecture's struct pt_regs. */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define REGISTER_WORDS 21
#define WORD_FP 4
#define WORD_IP 16
#define WORD_SP 19
#define WORD_FLAGS 18
/* In the order in which instructions number the registers: ax, cx, dx, bx, sp, bp, si, di, r8... */
#define ENCODED_REGISTER_WORDS                                       \
	{                                                            \
		10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0 \
	}
#define CALL_ARG_WORDS               \
	{                            \
		14, 13, 12, 11, 9, 8 \
	}
#else
#define REGISTER_WORDS 34
#define WORD_FP 29
#define WORD_IP 32
#define WORD_SP 31
#define CALL_ARG_WORDS           \
	{                        \
		0, 1, 2, 3, 4, 5 \
	}
#endif

enum filter_mode {
	FILTER_PROCESSES,
	FILTER_THREADS,
	FILTER_CGROUPS,
	FILTER_ALL
};
enum stack_mode {
	STACKS_OFF,
	STACKS_COPY,
	STACKS_WALK
};

/* Fixed before loading, so that the verifier removes whatever is off. */
struct settings {
	__u32 filter_mode;
	__u32 in_pid_namespace;
	__u32 follow_children;
	__u32 cgroup_count;
	__u32 record_cgroup;
	__u64 cgroup_ids[MAX_CGROUPS];
	__u64 wake_bytes; /* a power of two */
	__u64 min_block_ns;
	__u32 stack_mode;
	__u32 stack_pages;
	__u32 sample_payload_size;
	__u32 has_hardware;
	__u32 hardware_memory;
	__u32 thinning;
	__u32 counts_ticks;
	__u32 has_where;
	__u32 queries;
	__u32 types, sites;
	__u32 stacks_are_for_sites; /* and for no sample */
	__u32 samples_allocations, keeps_blocks, allocation_event;
	__u32 allocation_interval; /* in bytes; 0 to give each kind its own */
	__u32 has_strings;
	__u32 saved_strings; /* the most that a call's start saves */
	__u32 adds_up_lengths;
	__u32 reports_callers;
	__u32 switch_event;
	__u32 has_off_cpu;
	__u32 off_cpu_event;
	__u32 wait_frequency;		   /* 0 to keep every wait */
	__u32 sees_resumes;		   /* a hook runs in each thread as it gets a CPU */
	__s32 preempt_count_from_runqueue; /* the distance between two per-CPU variables */
	__u32 counting;
	__u32 counter_count;
	__u32 count_by_thread;
};

/* Changes during a run. Times are the kernel's monotonic clock. */
struct control {
	__u64 until; /* nothing is recorded from this time on; 0 before the start */
	__u64 started_at;
	__u64 sweep_min_age;
	__u64 swept_at; /* when the previous sweep began; 0 during the first */
	__u64 remap_lost_at;
	__u64 identified_at;
	__u64 pid_namespace;
	__u64 live_blocks;  /* sampled allocations that have not been freed */
	__u32 launched_pid; /* becomes a member when it execs */
	__u32 decodes_ibs;  /* the kernel does, so raw IBS data is not needed */
	__u32 pid_level;
	__u32 own_tgid;
};

enum event_flags {
	WANTS_ADDRESS = 1 << 0,
	WANTS_DATA_SOURCE = 1 << 1,
	IS_IBS = 1 << 2,
	WANTS_PEEKS = 1 << 3,
	COUNTS_TICKS = 1 << 4,
	FROM_NMI = 1 << 5,
	FOLLOWS_GO = 1 << 6, /* in how it passes arguments */
	IS_IN_KERNEL = 1 << 7,
	SAVES_STRINGS = 1 << 8,
	REPORTS_CALLERS = 1 << 9,
};

struct event_state {
	__u64 keep_every;
	__u64 seen;
	__u64 ticks;		      /* of any process, with COUNTS_TICKS */
	__u64 clock_period, handover; /* of spread clocks; see event/clock.h */
	__u64 lost;
	__u64 lost_at; /* the time of the latest loss */
	__u16 flags;
	__u16 min_latency;
	__u16 fixed_size;   /* of a classic tracepoint's record, or of a probe's values */
	__u8 dynamic_count; /* its __data_loc and __rel_loc words */
	__u8 string_count;
	__u16 relative_mask;
	__u16 dynamic_offsets[MAX_DYNAMIC_FIELDS];
	__u16 first_test;
	__u8 string_values[MAX_STRINGS]; /* which of its values point to strings */
};

/* One comparison of --where. It passes if its value, less `low`, is at most `span`. */
struct where_test {
	__u64 low, span;
	__u16 offset; /* in the payload, or WHERE_PERIOD */
	__u8 size, is_signed;
	__u16 on_true, on_false; /* another test's index, or one of the two below */
};

enum {
	WHERE_ACCEPT,
	WHERE_REJECT,
	FIRST_WHERE_TEST
};

#define WHERE_PERIOD 0xffff
#define MAX_WHERE_TESTS 1024

/* A perf event's cookie is its event's index, with one of these above it or none. */
#define COOKIE_SPLIT (1ULL << 32)
#define COOKIE_STARTER (1ULL << 33)
#define COOKIE_SPREAD (1ULL << 34)

/* An IBS event serves loads and stores at once, so its cookie names an event for each. */
#define NO_EVENT 0xffff
#define SPLIT_COOKIE(load_event, store_event) \
	(COOKIE_SPLIT | (__u64)(store_event) << 16 | (load_event))

/* What a probe's place is to a call. */
enum probe_role {
	PROBE_START,
	PROBE_WHOLE_CALL,    /* the function returns at once */
	PROBE_RESTART,	     /* a jump back to the start, as Go makes once it has grown the stack */
	PROBE_OWN_RETURN,    /* an instruction that returns */
	PROBE_SHARED_RETURN, /* one in code that the function jumps to */
	PROBE_RETURN_SITE,   /* the caller's instruction after the call */
	PROBE_RETURNED,	     /* the kernel's return probe */
};

/* Its lower half tells one function of one event. */
static inline __u64 probe_cookie(__u32 event, __u32 function, enum probe_role role)
{
	return (__u64)role << 32 | (function * MAX_EVENTS + event);
}

static inline __u32 probe_cookie_event(__u64 cookie)
{
	return cookie % MAX_EVENTS;
}

static inline __u32 probe_cookie_function(__u64 cookie)
{
	return (__u32)cookie / MAX_EVENTS;
}

static inline enum probe_role probe_cookie_role(__u64 cookie)
{
	return cookie >> 32;
}

enum syscall_timing {
	SYSCALL_EVENT_MASK = 2 * MAX_EVENTS - 1,
	SYSCALL_MOVES_STACK = 1 << 13,
	SYSCALL_FORKS = 1 << 14,
	SYSCALL_RESTARTS = 1 << 15, /* it is restart_syscall */
};

/* Of one event on one CPU. */
struct call_counts {
	__u64 begun, ended;
	__u64 late;	 /* of those begun: after the run's end */
	__u64 unstarted; /* ends whose start was not seen */
};

/* Lengths that agree in this many leading bits are added up together. */
#define LENGTH_BITS 8
#define MAX_LENGTH_BUCKETS 32768

struct length_bucket {
	__u64 least;
	__u32 event, cpu;
};

struct length_totals {
	__u64 count, sum, longest;
};

enum record_kind {
	RECORD_SAMPLE,
	RECORD_WAIT_START, /* only holds a wait's stack and statement */
	RECORD_WAIT_PART,  /* the wait still lasts */
	RECORD_WAIT_END,
	RECORD_WAKER, /* holds those of a thread that ends a sleep */
	RECORD_COUNTS,
	RECORD_REMAP,
	RECORD_ALLOCATION, /* `period` is 0 for a mapping that was not sampled */
	RECORD_CALLER,	   /* `ip` is a new return address of the function numbered `period` */
	RECORD_LOSS,	   /* made by the loader: `period` records of the event were lost */
	RECORD_LENGTHS,	   /* made by the loader, with a struct length_totals */
};

/* Followed by `payload_size` bytes, a struct statement and a struct stack_capture, if it has them.
 */
struct record {
	__u64 time;
	__u64 ip;
	__u64 period;
	__u64 cgroup_id;
	__u32 pid;
	__u32 tid;
	char comm[COMM_SIZE];
	__u16 event : 12;
	__u16 kind : 4;
	__u16 payload_size;
	__u16 code_pages; /* the low bits of how many its process has; 0 if it has none */
	__u16 cpu : 13;
	__u16 has_statement : 1;
	__u16 has_stack : 1;
};

/* A perf event's payload ends after the last member that some event wants. */
struct sample_payload {
	__u64 address; /* 0 if unknown */
	__u64 thread_pointer;
	__u64 heap_start;

	__u64 data_source;
	__u64 latency;
	__u64 ibs_data3; /* from kernels that do not decode IBS themselves */

	__u64 registers[REGISTER_WORDS];
	struct peek {
		__u64 address, value; /* the address is 0 in unused entries */
	} peeks[MAX_PEEKS];

	/*
	 * With `settings.types`, every payload is whole and has FIRST_WORDS of these: the word that
	 * each general register points at, and then each peek's value. It is 0 where unread.
	 */
	__u64 first_words[];
};

#define GENERAL_REGISTERS 16
#define FIRST_WORDS (GENERAL_REGISTERS + MAX_PEEKS)

/* A munmap, which has no new range, or an mremap. */
struct remap_payload {
	__u64 start, length, new_start, new_length;
};

/* Without strings, it ends after the last value that its kind of event has. */
struct values_payload {
	__u64 values[MAX_VALUES];
	/* Each string has a slot of `slot_size` bytes. */
	__u16 readable[MAX_STRINGS];
	__u16 slot_size;
	char slots[];
};

struct switch_payload {
	char prev_comm[COMM_SIZE];
	char next_comm[COMM_SIZE];
	__s64 prev_state;
	__s32 prev_pid;
	__s32 prev_prio;
	__s32 next_pid;
	__s32 next_prio;
};

enum wait_cause {
	CAUSE_SLEEP,
	CAUSE_IO,
	CAUSE_PREEMPTION,
	CAUSE_BIRTH
};

/* In the order in which they are taken to happen. */
enum wait_part {
	PART_ASLEEP,
	PART_THROTTLED,
	PART_RUNNABLE,
	WAIT_PARTS
};

#define NO_SYSCALL (-1)
/* A part of a wait weighs its length times its scale over this. */
#define WHOLE_SCALE 1024
/* off-cpu/freq=N/ keeps every part that is this long. */
#define LONG_WAIT_NS 100000000

struct waker_identity {
	__u64 time; /* 0 if there is none */
	__u32 pid, tid;
	char comm[COMM_SIZE];
	__u64 is_interrupt;
};

struct off_cpu_payload {
	/* These are where a struct sample_payload has them. `lock` is 0 outside a futex call. */
	__u64 lock, thread_pointer, heap_start;

	__u64 since;
	__u64 lengths[WAIT_PARTS]; /* so far */
	__u64 scales[WAIT_PARTS];  /* with `is_drawn`; 0 for a part that is dropped */
	struct waker_identity waker;
	__u64 cgroup_id; /* the one that the thread waits in */
	__s32 syscall;
	__u16 cpu; /* the one that the thread left */
	__u8 cause;
	__u8 is_drawn : 1;
	/* The loader's. Its samples are each of one part, which `since` and `lengths` then give. */
	__u8 part : 2;
};

struct waker_payload {
	__u64 time;
	__u64 sleeper_tid;
};

enum user_stack {
	USER_STACK_NONE,    /* a kernel thread, or a task in the middle of exec or exit */
	USER_STACK_WHOLE,   /* copied up to its top, or walked to a null frame pointer */
	USER_STACK_PARTIAL, /* cut at the limit, or copied with its top unknown */
	USER_STACK_BROKEN,  /* the walk met a bad frame pointer */
};

/* Followed by `user_bytes` of stack memory, or with STACKS_WALK of return addresses. */
struct stack_capture {
	__u64 registers[REGISTER_WORDS];
	__u64 base;    /* the address that the copy starts at */
	__u64 top;     /* where the stack began, or 0 if that is unknown */
	__u64 lent_at; /* the loader's: where the user bytes are, until they follow here; else 0 */
	__u32 user_bytes;
	__u16 kernel_depth;
	__u16 user_stack;
	__u64 kernel[MAX_KERNEL_FRAMES];
};

/* What counting adds up. The CPU's perf events follow, in their order. */
enum {
	SLOT_TIME,	/* that targets ran */
	SLOT_OWN_TIME,	/* the part of it for which their own counters are known */
	SLOT_SEEN_TIME, /* the part for which the CPU's counters are */
	/* A task's own counters. */
	SLOT_SWITCHES,
	SLOT_MIGRATIONS,
	SLOT_MINOR_FAULTS,
	SLOT_MAJOR_FAULTS,
	SLOT_FAULTS,
	FIRST_EVENT_SLOT
};

enum counting_phase {
	COUNTING_NOT_BEGUN,
	COUNTING,
	COUNTING_ENDED
};

struct cpu_counts {
	__u64 running, since; /* the key of the target that was seen to start running, or 0 */
	__u64 unseen_time;    /* that it had run before, and has not been credited */
	__u32 phase;
	__u32 missed_ends; /* slices whose last switch was not seen */
	__u64 last[MAX_COUNTERS];
	__u64 total[FIRST_EVENT_SLOT + MAX_COUNTERS];
};

_Static_assert(sizeof(struct record) == 64, "a record's header is one cache line");
_Static_assert(sizeof(struct event_state) == 104,
	       "no padding that the two compilers could see differently");
_Static_assert(sizeof(struct values_payload) == 104 && sizeof(struct switch_payload) == 56,
	       "payloads keep what follows them aligned");
_Static_assert(sizeof(struct stack_capture) ==
		       sizeof(__u64) * (REGISTER_WORDS + 4 + MAX_KERNEL_FRAMES),
	       "no padding");
