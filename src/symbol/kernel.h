/* Names for addresses in the kernel, its modules and BPF programs. */
#pragma once

#include "proc/host.h"
#include "symbol/site.h"

struct kernel_names {
	struct host *host;
	struct table core, loadable;
};

struct place *kernel_place(struct kernel_names *names, u64 address, bool is_return);

void kernel_names_forget_idle(struct kernel_names *names);

/* Call it when modules or BPF programs may have come or gone. */
void kernel_names_forget_loadable(struct kernel_names *names);
void kernel_names_deinit(struct kernel_names *names);
