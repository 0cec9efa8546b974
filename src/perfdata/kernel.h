/* The kernel that a recording was made on: where its code was, and what names it safely. */
#pragma once

#include "base/buffer.h"
#include "perfdata/kallsyms.h"
#include "perfdata/recording.h"
#include "proc/root.h"

struct symbol_list {
	bool was_tried;
	struct kallsyms symbols; /* empty unless they are this kernel's */
	u64 shift;		 /* from a recorded address to one in the list */
};

/* Set the first two members in a zeroed struct. */
struct recorded_kernel {
	const struct recording *recording;
	const struct root *root;

	char *mapped_build_id;
	char *anchor; /* a symbol, such as _text, which tells where the kernel was loaded */
	u64 anchor_address;
	void *loadable; /* a tsearch() tree of modules and BPF programs */

	struct symbol_list cached, running;
	struct buffer printed;
	bool lacked_names;
};

void recorded_kernel_deinit(struct recorded_kernel *kernel);

/* The kernel itself, or a module. */
void recorded_kernel_map(struct recorded_kernel *kernel, const struct reported_mapping *mapping);
/* Code that the kernel made, such as a BPF program. `name` is NULL when it is freed. */
void recorded_kernel_set_symbol(struct recorded_kernel *kernel, u64 start, u64 end,
				const char *name);

/* Returns NULL if it was not recorded. */
const char *recorded_kernel_build_id(const struct recorded_kernel *kernel);
/* Whether this machine runs the same build. */
bool recorded_kernel_is_running(const struct recorded_kernel *kernel);

/* As a host's kernel_name(). */
const char *recorded_kernel_name(struct recorded_kernel *kernel, u64 address);
bool recorded_kernel_has_names(struct recorded_kernel *kernel);

/* Says why its functions went unnamed, if they did. */
void recorded_kernel_report(const struct recorded_kernel *kernel);
