#include "capture/program.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <malloc.h>
#include <sys/mman.h>
#include <tgprof.skel.h>

#include "base/log.h"

#define MAX_WAITING_THREADS 65536
#define MEMBER_BYTES (MAX_TASK_ID / 8)
#define BTF_ROOM (7 * MIB)
#ifdef __x86_64__
#define SYSCALL_FUNCTION(name) "__x64_sys_" name
#else
#define SYSCALL_FUNCTION(name) "__arm64_sys_" name
#endif

static bool has_kind(const struct event_list *list, enum event_kind kind)
{
	array_for_each(event, &list->events) {
		if (event->kind == kind)
			return !list->options.counting;
	}
	return false;
}

/* A fault comes just after its mapping is made or moved, too soon for /proc to be of help. */
static bool has_faults(const struct event_list *list)
{
	array_for_each(event, &list->events) {
		if (event->kind == EVENT_SOFTWARE && event->has_address)
			return true;
	}
	return false;
}

static bool filters_by_id(const struct program_options *options)
{
	return options->filter_mode == FILTER_PROCESSES || options->filter_mode == FILTER_THREADS;
}

static void choose_programs(struct tgprof_bpf *skeleton, const struct program_options *options,
			    const struct event_list *list)
{
	const typeof(skeleton->progs) *all = &skeleton->progs;
	bool counting = list->options.counting, samples = false;
	bool has_addresses = event_list_has_addresses(list);

	for (enum event_kind kind = EVENT_CLOCK; kind <= EVENT_WATCHPOINT; kind++)
		samples |= has_kind(list, kind);
	bpf_program__set_autoload(all->on_sample, samples);
	bpf_program__set_autoload(all->name_address, !counting);
	bpf_program__set_autoload(all->on_fork, filters_by_id(options));
	bpf_program__set_autoload(all->on_exec, options->launched_pid);
	bpf_program__set_autoload(all->on_tracepoint, has_kind(list, EVENT_TRACEPOINT));
	bpf_program__set_autoload(all->on_probe,
				  has_kind(list, EVENT_UPROBE) || has_kind(list, EVENT_KPROBE));
	bpf_program__set_autoload(all->on_sys_enter, has_kind(list, EVENT_SYS_ENTER));
	bpf_program__set_autoload(all->on_sys_exit, has_kind(list, EVENT_SYS_EXIT));
	bpf_program__set_autoload(all->on_any_return, has_addresses && has_faults(list));
	bpf_program__set_autoload(all->on_mappings_unlocked, has_addresses && !has_faults(list));
	bpf_program__set_autoload(all->on_switch, has_kind(list, EVENT_SWITCH));
	bpf_program__set_autoload(all->on_switch_off_cpu, has_kind(list, EVENT_OFF_CPU));
	bpf_program__set_autoload(all->sweep_waiting, has_kind(list, EVENT_OFF_CPU));
	bpf_program__set_autoload(all->on_switch_count, counting);
	bpf_program__set_autoload(all->flush_counts, counting);
}

static u32 sample_payload_size(const struct event *event)
{
	if (event->memory_source == MEMORY_SOURCE_TIMER)
		return sizeof(struct sample_payload);
	if (event->kind == EVENT_WATCHPOINT)
		return offsetof(struct sample_payload, peeks);
	if (event->memory_source)
		return offsetof(struct sample_payload, registers);
	return event->has_address ? offsetof(struct sample_payload, data_source) : 0;
}

static void describe_fields(struct event_state *state, const struct event *event)
{
	array_for_each(field, &event->fields) {
		bool is_dynamic =
			field->storage == STORED_DYNAMIC || field->storage == STORED_RELATIVE;

		state->fixed_size = MAX(state->fixed_size, field->offset + field->size);
		if (field->storage == STORED_SYSCALL_STRING)
			state->string_args[state->string_count++] = field->offset / sizeof(u64);
		if (is_dynamic && state->dynamic_count < MAX_DYNAMIC_FIELDS) {
			state->relative_mask |= (field->storage == STORED_RELATIVE)
						<< state->dynamic_count;
			state->dynamic_offsets[state->dynamic_count++] = field->offset;
		}
	}
}

static void describe_event(struct tgprof_bpf *skeleton, const struct event *event, u32 index)
{
	struct settings *settings = &skeleton->rodata->settings;
	struct event_state *state = &skeleton->bss->events[index];

	state->keep_every = event_is_thinned(event) ? event->period : 0;
	state->min_latency = event->min_latency;
	if (event->kind == EVENT_HARDWARE && event->memory_source)
		state->flags = WANTS_DATA_SOURCE |
			       (event->memory_source == MEMORY_SOURCE_IBS ? IS_IBS : 0);
	else if (event->has_address)
		state->flags = event->kind == EVENT_CLOCK ? WANTS_PEEKS : WANTS_ADDRESS;
	describe_fields(state, event);

	settings->thinning |= state->keep_every > 1;
	settings->hardware_memory |= state->flags & WANTS_DATA_SOURCE;
	settings->syscall_strings |= state->string_count;
	settings->sample_payload_size =
		MAX(settings->sample_payload_size, sample_payload_size(event));
	if (event->kind == EVENT_SYS_ENTER)
		skeleton->bss->enter_events[event->syscall_number] = index + 1;
	else if (event->kind == EVENT_SYS_EXIT)
		skeleton->bss->exit_events[event->syscall_number] = index + 1;
	else if (event->kind == EVENT_SWITCH)
		settings->switch_event = index;
	else if (event->kind == EVENT_OFF_CPU)
		settings->off_cpu_event = index;
}

static int configure(struct tgprof_bpf *skeleton, const struct program_options *options,
		     const struct program_sizes *sizes, const struct event_list *list)
{
	struct settings *settings = &skeleton->rodata->settings;

	*settings = (struct settings){
		.filter_mode = options->filter_mode,
		.follow_children = options->follows_children,
		.cgroup_count = options->cgroup_count,
		.record_cgroup = options->record_cgroup,
		.wake_bytes = sizes->wake_bytes,
		.min_block_ns = options->min_block_ns,
		.stack_mode = options->stack_mode,
		.stack_pages = program_stack_pages(options),
		.counting = list->options.counting,
		.counter_count = sizes->counter_count,
		.count_by_thread = options->count_by_thread,
	};
	memcpy(settings->cgroup_ids, options->cgroup_ids, sizeof(settings->cgroup_ids));
	for (u32 i = 0; !list->options.counting && i < list->events.count; i++)
		describe_event(skeleton, &list->events.items[i], i);
	skeleton->bss->control.launched_pid = options->launched_pid;
	choose_programs(skeleton, options, list);
	if (filters_by_id(options))
		bpf_map__set_max_entries(skeleton->maps.members, MEMBER_BYTES / sizeof(u64));
	if (has_kind(list, EVENT_OFF_CPU))
		bpf_map__set_max_entries(skeleton->maps.waiting, MAX_WAITING_THREADS);
	if (list->options.counting) {
		bpf_map__set_max_entries(skeleton->maps.counters,
					 sizes->cpu_count * MAX(sizes->counter_count, 1));
		bpf_map__set_max_entries(skeleton->maps.cpu_counts, sizes->cpu_count);
	}
	return bpf_map__reuse_fd(skeleton->maps.rings, sizes->rings_fd);
}

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, args);
}

static int explain_load_failure(int error)
{
	if (access("/sys/kernel/btf/vmlinux", R_OK))
		return log_error(
			"this kernel has no BTF in /sys/kernel/btf/vmlinux: use one built with CONFIG_DEBUG_INFO_BTF, as distributions' are");
	if (error == EPERM)
		return log_error(
			"the kernel refused to load BPF programs: in a container, use --privileged; otherwise check lockdown and seccomp");
	return log_error("cannot load the BPF programs: %s; --verbose shows the kernel's reason",
			 strerror(error));
}

static int run(const struct bpf_program *prog, const u64 *argument, int cpu)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = argument,
		    .ctx_size_in = argument ? sizeof(*argument) : 0,
		    .flags = cpu >= 0 ? BPF_F_TEST_RUN_ON_CPU : 0, .cpu = MAX(cpu, 0));

	return bpf_prog_test_run_opts(bpf_program__fd(prog), &options);
}

static int identify(struct program *program)
{
	u64 before = clock_ns(CLOCK_MONOTONIC);

	if (run(program->skeleton->progs.identify, NULL, -1))
		return explain_load_failure(errno);

	u64 after = clock_ns(CLOCK_MONOTONIC), kernel = program->control->identified_at;

	program->clock_offset = kernel + NS_PER_MS >= before && kernel <= after + NS_PER_MS ?
					0 :
					(s64)(kernel - after);
	return 0;
}

static int attach_hook(struct program *program, const struct bpf_program *prog)
{
	int link = bpf_raw_tracepoint_open(NULL, bpf_program__fd(prog));

	if (link >= 0)
		array_push(&program->links, link);
	return MIN(link, 0);
}

/* These stand in for fexit where a kernel lacks or forbids it. */
static bool is_remap_fallback(const struct tgprof_bpf *skeleton, const struct bpf_program *prog)
{
	return prog == skeleton->progs.on_any_return ||
	       prog == skeleton->progs.on_mappings_unlocked;
}

/* In the object's order, so that the hooks for fork and exec come before any event there. */
static int attach_hooks(struct program *program)
{
	const typeof(program->skeleton->progs) *all = &program->skeleton->progs;
	struct bpf_program *prog;

	program->has_fexit = bpf_program__autoload(all->on_munmap) &&
			     !attach_hook(program, all->on_munmap) &&
			     !attach_hook(program, all->on_mremap);

	bpf_object__for_each_program(prog, program->skeleton->obj)
	{
		if (!bpf_program__autoload(prog) ||
		    bpf_program__expected_attach_type(prog) != BPF_TRACE_RAW_TP ||
		    (program->has_fexit && is_remap_fallback(program->skeleton, prog)))
			continue;
		if (attach_hook(program, prog))
			return log_error("cannot attach to %s: %s", bpf_program__section_name(prog),
					 strerror(errno));
	}
	return 0;
}

/* This reads the kernel's BTF, which libbpf then keeps for the load. */
static void choose_fexit_programs(const struct tgprof_bpf *skeleton, const struct event_list *list)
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

/*
 * libbpf reads the kernel's 6 MB of BTF into fresh memory, and faulting that in page by page is a
 * fifth of our start-up. So have it come from the heap, faulted in at one go.
 */
static int load_object(struct tgprof_bpf *skeleton, const struct event_list *list)
{
	mallopt(M_MMAP_THRESHOLD, 2 * BTF_ROOM);
	mallopt(M_TRIM_THRESHOLD, 2 * BTF_ROOM);

	void *room = aligned_alloc(getpagesize(), BTF_ROOM);

	madvise(room, BTF_ROOM, MADV_POPULATE_WRITE);
	free(room);
	choose_fexit_programs(skeleton, list);

	int result = tgprof_bpf__load(skeleton);

	mallopt(M_MMAP_THRESHOLD, MIB);
	mallopt(M_TRIM_THRESHOLD, MIB);
	return result;
}

int program_load(struct program *program, const struct program_options *options,
		 const struct program_sizes *sizes, const struct event_list *list)
{
	libbpf_set_print(options->verbose ? print_libbpf : NULL);
	*program = (struct program){ .skeleton = tgprof_bpf__open() };
	if (!program->skeleton || configure(program->skeleton, options, sizes, list) ||
	    load_object(program->skeleton, list))
		return explain_load_failure(errno);
	program->control = &program->skeleton->bss->control;
	program->events = program->skeleton->bss->events;
	if (filters_by_id(options)) {
		void *members = mmap(NULL, MEMBER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
				     bpf_map__fd(program->skeleton->maps.members), 0);

		if (members == MAP_FAILED)
			return explain_load_failure(errno);
		program->members = members;
	}
	return identify(program) ?: attach_hooks(program);
}

void program_deinit(struct program *program)
{
	array_for_each(link, &program->links)
		close(*link);
	free(program->links.items);
	if (program->members)
		munmap(program->members, MEMBER_BYTES);
	tgprof_bpf__destroy(program->skeleton);
}

int program_attach(const struct program *program, enum event_kind kind, int perf_fd, u64 cookie)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	const struct bpf_program *prog = program->skeleton->progs.on_sample;

	if (kind == EVENT_TRACEPOINT)
		prog = program->skeleton->progs.on_tracepoint;
	else if (kind == EVENT_UPROBE || kind == EVENT_KPROBE)
		prog = program->skeleton->progs.on_probe;
	return bpf_link_create(bpf_program__fd(prog), perf_fd, BPF_PERF_EVENT, &options);
}

int program_open_sweep(const struct program *program)
{
	AUTO_CLOSE int link = bpf_link_create(
		bpf_program__fd(program->skeleton->progs.sweep_waiting), 0, BPF_TRACE_ITER, NULL);

	return link < 0 ? link : bpf_iter_create(link);
}

const char *program_name_address(const struct program *program, u64 address)
{
	return run(program->skeleton->progs.name_address, &address, -1) ?
		       NULL :
		       program->skeleton->bss->kernel_name;
}

u64 program_misses(const struct program *program)
{
	struct bpf_program *prog;
	u64 misses = 0;

	bpf_object__for_each_program(prog, program->skeleton->obj)
	{
		struct bpf_prog_info info = {};
		u32 size = sizeof(info);

		if (bpf_program__autoload(prog) &&
		    !bpf_obj_get_info_by_fd(bpf_program__fd(prog), &info, &size))
			misses += info.recursion_misses;
	}
	return misses;
}

int program_counters_fd(const struct program *program)
{
	return bpf_map__fd(program->skeleton->maps.counters);
}

int program_cpu_counts_fd(const struct program *program)
{
	return bpf_map__fd(program->skeleton->maps.cpu_counts);
}

void program_flush_counts(const struct program *program, u32 cpu)
{
	/* It fails only for a CPU that is offline, where there is nothing to credit. */
	run(program->skeleton->progs.flush_counts, NULL, (int)cpu);
}
