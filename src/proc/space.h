/*
 * An address space: sorted mappings that do not overlap. Forked processes share one until it
 * changes.
 */
#pragma once

#include "proc/file.h"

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
	ARRAY(struct mapping) mappings;
};

/* NULL is the empty space. */
struct space *space_share(struct space *space);
void space_put(struct space *space);

/* Replaces whatever `mapping` overlaps, and takes over its reference to the file. */
void space_insert(struct space **space, const struct mapping *mapping);
void space_remove(struct space **space, u64 start, u64 end);

/* Returns the index of the first mapping that ends after `address`. */
size_t space_search(const struct space *space, u64 address);
struct mapping *space_find(const struct space *space, u64 address);

/* Classifies a reported mapping, and takes a reference to its file if it has one. */
struct mapping mapping_from_report(struct files *files, const struct reported_mapping *report,
				   u32 tid);
