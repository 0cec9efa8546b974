#include "capture/statements.h"

#include <bpf/bpf.h>
#include <tgprof.skel.h>

void statements_configure(struct tgprof_bpf *skeleton, bool is_wanted)
{
	if (is_wanted)
		bpf_map__set_max_entries(skeleton->maps.databases, MAX_DATABASES);
	else
		bpf_map__set_autocreate(skeleton->maps.databases, false);
}

int statements_add_database(const struct program *program, u64 executable,
			    const struct statement_location *location)
{
	return bpf_map_update_elem(program_map_fd(program, "databases"), &executable, location,
				   BPF_ANY);
}

void statements_remove_database(const struct program *program, u64 executable)
{
	bpf_map_delete_elem(program_map_fd(program, "databases"), &executable);
}
