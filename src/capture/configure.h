/* Fits the BPF object to a run before it is loaded: its programs, settings and map sizes. */
#pragma once

#include "capture/program.h"

int configure_object(struct tgprof_bpf *skeleton, const struct program_options *options,
		     const struct program_sizes *sizes, const struct event_list *list);

/* This may read the kernel's BTF, which libbpf keeps for the load. */
void configure_fexit(const struct tgprof_bpf *skeleton, const struct event_list *list);

/* Returns the program of that name, or a smaller one that does the same with these settings. */
struct bpf_program *configure_find_program(const struct tgprof_bpf *skeleton, const char *name);
