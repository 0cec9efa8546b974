#include "capture/configure.h"

#include <tgprof.skel.h>

#include "base/fs.h"
#include "event/clocks.h"

#define MAX_WAITING_THREADS 65536
#define REMEMBERED_MOVES 1024
#define ROOM_FOR_NEW_THREADS 16384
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

static void choose_programs(struct tgprof_bpf *skeleton, const struct program_options *options,
			    const struct event_list *list)
{
	const typeof(skeleton->progs) *all = &skeleton->progs;
	bool counting = list->options.counting, samples = false;
	bool has_addresses = event_list_has_addresses(list);
	bool has_off_cpu = has_kind(list, EVENT_OFF_CPU), keeps_threads = counting || has_off_cpu;
	bool follows_moves = keeps_threads && options->filter_mode == FILTER_CGROUPS;

	for (enum event_kind kind = EVENT_CLOCK; kind <= EVENT_WATCHPOINT; kind++)
		samples |= has_kind(list, kind);
	bpf_program__set_autoload(all->on_sample, samples);
	bpf_program__set_autoload(all->describe_sample_data,
				  skeleton->rodata->settings.hardware_memory);
	bpf_program__set_autoload(all->name_address, !counting);
	bpf_program__set_autoload(all->on_fork, program_filters_by_id(options) || keeps_threads);
	bpf_program__set_autoload(all->on_cgroup_move, follows_moves);
	bpf_map__set_autocreate(skeleton->maps.doorbell, follows_moves);
	bpf_program__set_autoload(all->on_exec, options->launched_pid);
	bpf_program__set_autoload(all->on_tracepoint, has_kind(list, EVENT_TRACEPOINT));
	bpf_program__set_autoload(all->on_probe,
				  has_kind(list, EVENT_UPROBE) || has_kind(list, EVENT_KPROBE));
	bpf_program__set_autoload(all->on_sys_enter, has_kind(list, EVENT_SYS_ENTER));
	bpf_program__set_autoload(all->on_sys_exit, has_kind(list, EVENT_SYS_EXIT));
	bpf_program__set_autoload(all->on_any_return, has_addresses && has_faults(list));
	bpf_program__set_autoload(all->on_mappings_unlocked, has_addresses && !has_faults(list));
	bpf_program__set_autoload(all->on_switch, has_kind(list, EVENT_SWITCH));
	bpf_program__set_autoload(all->on_switch_leave, has_off_cpu);
	bpf_program__set_autoload(all->on_switch_arrive, has_off_cpu);
	bpf_program__set_autoload(all->sweep_waiting, has_off_cpu);
	bpf_program__set_autoload(all->sweep_counts, counting);
	bpf_program__set_autoload(all->on_deadline, counting && options->has_deadline);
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
	if (event->kind == EVENT_HARDWARE)
		state->flags |= FROM_NMI;
	if (event->counts_skipped)
		state->flags |= COUNTS_TICKS;
	if (clocks_are_spread(event)) {
		state->clock_period = clocks_period(event);
		state->handover = clocks_handover(event);
	}
	describe_fields(state, event);

	settings->counts_ticks |= event->counts_skipped;
	settings->has_hardware |= event->kind == EVENT_HARDWARE;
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
		.follow_children = options->follows_children,
		.cgroup_count = options->cgroup_count,
		.record_cgroup = options->record_cgroup,
		.wake_bytes = sizes->wake_bytes,
		.min_block_ns = options->min_block_ns,
		.stack_mode = options->stack_mode,
		.stack_pages = program_stack_pages(options),
		.has_off_cpu = has_kind(list, EVENT_OFF_CPU),
		.counting = list->options.counting,
		.counter_count = sizes->counter_count,
		.count_by_thread = options->count_by_thread,
	};
	memcpy(settings->cgroup_ids, options->cgroup_ids, sizeof(settings->cgroup_ids));
	for (u32 i = 0; !list->options.counting && i < list->events.count; i++)
		describe_event(skeleton, &list->events.items[i], i);
	skeleton->bss->control.launched_pid = options->launched_pid;
	choose_programs(skeleton, options, list);
	if (program_filters_by_id(options))
		bpf_map__set_max_entries(skeleton->maps.members, MEMBER_BYTES / sizeof(u64));
	if (settings->has_off_cpu) {
		bpf_map__set_max_entries(skeleton->maps.waiting, MAX_WAITING_THREADS);
		bpf_map__set_max_entries(skeleton->maps.moves, REMEMBERED_MOVES);
	}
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
