#include "capture/configure.h"

#include <tgprof.skel.h>

#include "base/fs.h"
#include "capture/calls.h"
#include "capture/live_blocks.h"
#include "capture/statements.h"
#include "capture/usdt.h"
#include "event/prefilter.h"

#define ROOM_FOR_NEW_THREADS 16384
#ifdef __x86_64__
#define SYSCALL_FUNCTION(name) "__x64_sys_" name
#else
#define SYSCALL_FUNCTION(name) "__arm64_sys_" name
#endif

/* A fault comes just after its mapping is made or moved, too soon for /proc to be of help. */
static bool has_faults(const struct event_list *list)
{
	array_for_each(event, &list->events) {
		if (event->kind == &software_kind && event->has_address)
			return true;
	}
	return false;
}

/* These are loaded for every run, or chosen by configure_fexit(). */
static bool is_chosen_elsewhere(const struct tgprof_bpf *skeleton, const struct bpf_program *prog)
{
	return prog == skeleton->progs.identify || prog == skeleton->progs.on_munmap ||
	       prog == skeleton->progs.on_mremap;
}

struct bpf_program *configure_find_program(const struct tgprof_bpf *skeleton, const char *name)
{
	const struct settings *settings = &skeleton->rodata->settings;
	struct bpf_program *prog = bpf_object__find_program_by_name(skeleton->obj, name);

	if (prog != skeleton->progs.on_sample || settings->has_hardware || settings->has_where ||
	    settings->sample_payload_size > offsetof(struct sample_payload, data_source))
		return prog;
	if (settings->stack_mode == STACKS_OFF || settings->stacks_are_for_sites)
		return skeleton->progs.on_plain_sample;
	return skeleton->progs.on_stack_sample;
}

static void choose_event_programs(struct tgprof_bpf *skeleton, const struct event_list *list)
{
	struct bpf_program *prog;

	bpf_object__for_each_program(prog, skeleton->obj)
		bpf_program__set_autoload(prog, is_chosen_elsewhere(skeleton, prog));
	event_kinds_for_each(kind) {
		if (list->options.counting || !event_list_has_kind(list, *kind))
			continue;
		for (size_t i = 0; i < MAX_KIND_PROGRAMS && (*kind)->programs[i]; i++) {
			prog = configure_find_program(skeleton, (*kind)->programs[i]);
			bpf_program__set_autoload(prog, true);
		}
	}
}

static void choose_other_programs(struct tgprof_bpf *skeleton,
				  const struct program_options *options,
				  const struct event_list *list)
{
	const typeof(skeleton->progs) *all = &skeleton->progs;
	const struct settings *settings = &skeleton->rodata->settings;
	bool counting = settings->counting, keeps_threads = counting || settings->has_off_cpu;
	bool follows_moves = keeps_threads && options->filter_mode == FILTER_CGROUPS;
	bool has_addresses = event_list_has_addresses(list);
	/* Blocks must follow mremap, whose result /proc cannot give. */
	bool needs_results = has_faults(list) || settings->sites || settings->keeps_blocks;

	bpf_program__set_autoload(all->describe_sample_data, settings->hardware_memory);
	bpf_program__set_autoload(all->name_address, !counting);
	bpf_program__set_autoload(all->on_fork, program_filters_by_id(options) && !keeps_threads);
	bpf_program__set_autoload(all->on_fork_off_cpu, settings->has_off_cpu);
	bpf_program__set_autoload(all->on_fork_count, counting);
	bpf_program__set_autoload(all->on_exec, options->launched_pid && !counting);
	bpf_program__set_autoload(all->on_exec_count, options->launched_pid && counting);
	bpf_program__set_autoload(all->on_cgroup_move, follows_moves);
	bpf_map__set_autocreate(skeleton->maps.doorbell, follows_moves);
	bpf_program__set_autoload(all->on_any_return, has_addresses && needs_results);
	bpf_program__set_autoload(all->on_mappings_unlocked, has_addresses && !needs_results);
	bpf_program__set_autoload(all->on_switch_count, counting);
	bpf_program__set_autoload(all->flush_counts, counting);
	bpf_program__set_autoload(all->sweep_counts, counting);
	bpf_program__set_autoload(all->on_deadline, counting && options->has_deadline);
}

static void describe_events(struct tgprof_bpf *skeleton, const struct where *where,
			    const struct event_list *list)
{
	struct settings *settings = &skeleton->rodata->settings;
	struct prefilter prefilter = { .tests = skeleton->bss->where_tests };

	for (u32 i = 0; i < list->events.count; i++) {
		const struct event *event = &list->events.items[i];
		struct event_state *state = &skeleton->bss->events[i];
		const struct bpf_setup setup = { .settings = settings,
						 .state = state,
						 .enter_events = skeleton->bss->enter_events,
						 .exit_events = skeleton->bss->exit_events,
						 .timed_syscalls = skeleton->bss->timed_syscalls };

		state->keep_every = event_is_thinned(event) ? event->period : 0;
		state->flags = event->counts_skipped ? COUNTS_TICKS : 0;
		state->first_test = prefilter_add(&prefilter, where, event);
		if (event->kind->describe)
			event->kind->describe(event, i, &setup);
		settings->thinning |= state->keep_every > 1;
		settings->counts_ticks |= event->counts_skipped;
		settings->has_where |= state->first_test != WHERE_ACCEPT;
	}
}

static u32 threads_on_machine(void)
{
	AUTO_FREE char *load = fs_read("/proc/loadavg");
	const char *total = load ? strchr(load, '/') : NULL;

	return total ? strtoul(total + 1, NULL, 10) : 0;
}

int configure_object(struct tgprof_bpf *skeleton, const struct program_options *options,
		     const struct program_sizes *sizes, const struct event_list *list)
{
	struct settings *settings = &skeleton->rodata->settings;

	*settings = (struct settings){
		.filter_mode = options->filter_mode,
		.in_pid_namespace = fs_in_pid_namespace(),
		.follow_children = options->follows_children,
		.cgroup_count = options->cgroup_count,
		.record_cgroup = options->record_cgroup,
		.wake_bytes = sizes->wake_bytes,
		.min_block_ns = options->min_block_ns,
		.queries = options->queries,
		.types = options->types,
		.sites = options->sites,
		.stacks_are_for_sites = options->sites && !list->options.stacks,
		.stack_mode = options->stack_mode,
		.stack_pages = program_stack_pages(options),
		.counting = list->options.counting,
		.counter_count = sizes->counter_count,
		.count_by_thread = options->count_by_thread,
	};
	memcpy(settings->cgroup_ids, options->cgroup_ids, sizeof(settings->cgroup_ids));
	if (!list->options.counting)
		describe_events(skeleton, options->where, list);
	skeleton->bss->control.launched_pid = options->launched_pid;
	choose_event_programs(skeleton, list);
	choose_other_programs(skeleton, options, list);
	live_blocks_configure(skeleton);
	calls_configure(skeleton, options, list);
	usdt_configure(skeleton, options, list);
	statements_configure(skeleton, options->queries);
	if (program_filters_by_id(options))
		bpf_map__set_max_entries(skeleton->maps.members, MEMBER_BYTES / sizeof(u64));
	if (list->options.counting) {
		bpf_map__set_max_entries(skeleton->maps.credited,
					 threads_on_machine() + ROOM_FOR_NEW_THREADS);
		bpf_map__set_max_entries(skeleton->maps.counters,
					 sizes->cpu_count * MAX(sizes->counter_count, 1));
		bpf_map__set_max_entries(skeleton->maps.cpu_counts, sizes->cpu_count);
	}
	return bpf_map__reuse_fd(skeleton->maps.rings, sizes->rings_fd);
}

void configure_fexit(const struct tgprof_bpf *skeleton, const struct event_list *list)
{
	const typeof(skeleton->progs) *all = &skeleton->progs;
	bool usable =
		event_list_has_addresses(list) &&
		libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_TRACING, NULL) > 0 &&
		!bpf_program__set_attach_target(all->on_munmap, 0, SYSCALL_FUNCTION("munmap")) &&
		!bpf_program__set_attach_target(all->on_mremap, 0, SYSCALL_FUNCTION("mremap"));

	bpf_program__set_autoload(all->on_munmap, usable);
	bpf_program__set_autoload(all->on_mremap, usable);
}
