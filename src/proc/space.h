/*
 * An address space: sorted mappings that do not overlap. Forked processes share one until it
 * changes.
 */
#pragma once

#include "proc/file.h"
#include "proc/ranges.h"

enum mapping_kind {
	MAPPING_FILE,
	MAPPING_ANONYMOUS,
	MAPPING_SHARED, /* shared memory with no file of its own */
	MAPPING_HEAP,
	MAPPING_STACK, /* the main thread's */
	MAPPING_VDSO,
	MAPPING_VVAR,
	MAPPING_KERNEL_MADE, /* [uprobes] and the like */
};

struct mapping {
	u64 start, end, offset;
	/* For other kinds than MAPPING_FILE, the file that was here before, if any. */
	struct file *file;
	enum mapping_kind kind;
	/* The thread whose stack it is, once that has been seen, and where that part ends. */
	u32 stack_of;
	u64 stack_end;
	bool executable, is_guard;
	bool checked_for_moved_text;
};

struct space {
	u32 references;
	struct ranges mappings;
	struct mapping *recent[2]; /* the data and the code that were found last */
	u64 code_bytes;		   /* in executable mappings, as the kernel counts them */
};

/* NULL is the empty space. */
struct space *space_share(struct space *space);
void space_put(struct space *space);

/* Replaces whatever `mapping` overlaps, and takes over its reference to the file. */
void space_insert(struct space **space, const struct mapping *mapping);
void space_remove(struct space **space, u64 start, u64 end);

/* These return NULL if there is none. Any change makes pointers to mappings stale. */
struct mapping *space_find(struct space *space, u64 address);
struct mapping *space_at_or_above(const struct space *space, u64 address);
struct mapping *space_below(const struct space *space, u64 address);

/* Visits the mappings that overlap [from, to), in order. */
#define space_for_each_in(each, space, from, to)                                                \
	for (struct mapping *each = space_at_or_above(space, from); each && each->start < (to); \
	     each = space_at_or_above(space, each->end))
#define space_for_each(each, space) space_for_each_in(each, space, 0, UINT64_MAX)

/* Returns the part of a mapping that is within [start, end), with a new reference to its file. */
struct mapping mapping_slice(const struct mapping *whole, u64 start, u64 end);

/* Classifies a reported mapping, and takes a reference to its file if it has one. */
struct mapping mapping_from_report(struct files *files, const struct reported_mapping *report,
				   u32 tid);
