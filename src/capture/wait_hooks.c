#include "capture/wait_hooks.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <tgprof.skel.h>

#include "base/fs.h"
#include "base/log.h"
#include "capture/perf.h"

#define MAX_WAITING_THREADS 65536
#define REMEMBERED_MOVES 1024
/* From Linux 6.2 to 6.14 the count is in this struct, after one pointer. */
#define HOT_DATA "pcpu_hot"

/* Returns the perf event, or -1. */
static int open_resume_probe(void)
{
	static const char *const names[] = { "finish_task_switch.isra.0", "finish_task_switch" };
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = fs_read_number(0, PMU_SYSFS "/kprobe/type") };
	int fd = -1;

	for (size_t i = 0; attr.type && fd < 0 && i < ARRAY_SIZE(names); i++) {
		attr.kprobe_func = (u64)names[i];
		fd = perf_open(&attr, -1, 0, -1);
	}
	return fd;
}

/* Returns the program that is to run in each thread as it gets a CPU, or NULL. */
static struct bpf_program *choose_resume_hook(struct program *program)
{
	const typeof(program->skeleton->progs) *all = &program->skeleton->progs;
	const struct settings *settings = &program->skeleton->rodata->settings;

	if (settings->stack_mode == STACKS_OFF && !settings->queries)
		return NULL;
	if (!bpf_program__set_attach_target(all->on_resume, 0, "sched_exit_tp"))
		return all->on_resume;
	/* A kprobe slows every switch on the machine, which pays only if waits are dropped. */
	if (!settings->wait_frequency && !settings->min_block_ns && !settings->has_where)
		return NULL;
	program->resume_probe = open_resume_probe();
	if (program->resume_probe < 0)
		return NULL;
	array_push(&program->links, program->resume_probe);
	return all->on_resume_probe;
}

#ifdef __x86_64__
/* Returns -1 if there is no such variable. */
static s64 per_cpu_offset(const struct btf *btf, const char *name)
{
	s32 id = btf__find_by_name_kind(btf, ".data..percpu", BTF_KIND_DATASEC);
	const struct btf_type *section = id > 0 ? btf__type_by_id(btf, id) : NULL;

	for (int i = 0; section && i < btf_vlen(section); i++) {
		const struct btf_var_secinfo *variable = &btf_var_secinfos(section)[i];

		if (streq(btf__name_by_offset(btf, btf__type_by_id(btf, variable->type)->name_off),
			  name))
			return variable->offset;
	}
	return -1;
}

static int locate_preempt_count(struct settings *settings)
{
	struct btf *btf = btf__load_vmlinux_btf();
	s64 runqueue = btf ? per_cpu_offset(btf, "runqueues") : -1;
	s64 hot = btf ? per_cpu_offset(btf, HOT_DATA) : -1;
	s64 count = btf ? per_cpu_offset(btf, "__preempt_count") : -1;

	btf__free(btf);
	if (hot >= 0)
		count = hot + (s64)sizeof(void *);
	if (runqueue < 0 || count < 0)
		return log_error(
			"cannot use --wakers: this kernel's BTF lacks its per-CPU variables, so an interrupt could not be told from the thread that it interrupted");
	settings->preempt_count_from_runqueue = (s32)(count - runqueue);
	return 0;
}
#else
/* It is in the task. */
static int locate_preempt_count(struct settings *settings UNUSED)
{
	return 0;
}
#endif

int wait_hooks_choose(struct program *program, const struct program_options *options)
{
	struct tgprof_bpf *skeleton = program->skeleton;
	struct settings *settings = &skeleton->rodata->settings;

	bpf_map__set_autocreate(skeleton->maps.draws, settings->wait_frequency);
	if (!settings->has_off_cpu)
		return 0;
	bpf_map__set_max_entries(skeleton->maps.waiting, MAX_WAITING_THREADS);
	bpf_map__set_max_entries(skeleton->maps.moves, REMEMBERED_MOVES);

	struct bpf_program *resume = choose_resume_hook(program);

	settings->sees_resumes = resume != NULL;
	if (resume)
		bpf_program__set_autoload(resume, true);
	bpf_program__set_autoload(skeleton->progs.on_leave, resume);
	bpf_program__set_autoload(skeleton->progs.on_switch_off_cpu, !resume);
	bpf_program__set_autoload(skeleton->progs.on_waking, options->wakers);
	return options->wakers ? locate_preempt_count(settings) : 0;
}

int wait_hooks_attach(struct program *program)
{
	const struct bpf_program *prog = program->skeleton->progs.on_resume_probe;

	if (!bpf_program__autoload(prog))
		return 0;

	int link =
		bpf_link_create(bpf_program__fd(prog), program->resume_probe, BPF_PERF_EVENT, NULL);

	if (link < 0)
		return log_error("cannot attach to finish_task_switch: %s", strerror(errno));
	array_push(&program->links, link);
	return 0;
}
