#include "event/kind.h"

/* clang-format off */
const struct event_kind *const event_kinds[] = {
	&clock_kind,
	&off_cpu_kind,
	&software_kind,
	&memory_names,
	&hardware_kind,
	&uprobe_kind,
	&kprobe_kind,
	&watchpoint_kind,
	&syscall_enter_kind,
	&syscall_exit_kind,
	&switch_kind,
	&tracepoint_kind,
	&vendor_names,
	NULL,
};
/* clang-format on */
