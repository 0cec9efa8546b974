#include "capture/program.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <malloc.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <tgprof.skel.h>

#include "base/fs.h"
#include "base/log.h"
#include "capture/configure.h"
#include "capture/usdt.h"
#include "capture/wait_hooks.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, args);
}

static int explain_load_failure(int error)
{
	AUTO_FREE char *lockdown = fs_read("/sys/kernel/security/lockdown");

	if (access(KERNEL_BTF, R_OK))
		return log_error(
			"this kernel has no BTF in /sys/kernel/btf/vmlinux: use one built with CONFIG_DEBUG_INFO_BTF, as distributions' are");
	if (lockdown && strstr(lockdown, "[confidentiality]"))
		return log_error(
			"the kernel is locked down for confidentiality, which forbids BPF to read its memory: boot with lockdown=integrity");
	/* libbpf says ESRCH for any failure to read the BTF, which is there. */
	if (error == ESRCH)
		error = ENOMEM;
	if (error == ENOMEM || error == EMFILE)
		return log_error("cannot load the BPF programs: %s; raise 'ulimit -%c'",
				 strerror(error), error == ENOMEM ? 'v' : 'n');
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
	const typeof(program->skeleton->progs) *all = &program->skeleton->progs;

	if (bpf_program__autoload(all->describe_sample_data) &&
	    run(all->describe_sample_data, NULL, -1))
		return explain_load_failure(errno);

	u64 before = clock_ns(CLOCK_MONOTONIC);

	if (run(all->identify, NULL, -1))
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

	bpf_object__for_each_program(prog, program->skeleton->obj) {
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

/*
 * libbpf reads the kernel's 6 MB of BTF into fresh memory and then copies it, and faulting that in
 * page by page is a tenth of our start-up. So have it come from the heap, faulted in at one go.
 * Huge pages are slower on a guest that gives its free ones back to the host.
 */
static void prepare_heap(void)
{
	struct stat btf = {};

	stat(KERNEL_BTF, &btf);

	size_t size = roundup(2 * (size_t)btf.st_size + MIB, MIB);

	mallopt(M_MMAP_THRESHOLD, (int)(size + MIB));
	mallopt(M_TRIM_THRESHOLD, (int)(2 * size));

	void *room = aligned_alloc(getpagesize(), size);

	madvise(room, size, MADV_POPULATE_WRITE);
	free(room);
}

static int load_object(struct program *program, const struct program_options *options,
		       const struct event_list *list)
{
	prepare_heap();
	configure_fexit(program->skeleton, list);
	if (wait_hooks_choose(program, options))
		return -1;

	int result = tgprof_bpf__load(program->skeleton) ? explain_load_failure(errno) : 0;

	mallopt(M_MMAP_THRESHOLD, MIB);
	mallopt(M_TRIM_THRESHOLD, MIB);
	return result;
}

static int ignore_record(void *context UNUSED, void *record UNUSED, size_t size UNUSED)
{
	return 0;
}

int program_doorbell_fd(const struct program *program)
{
	return program->doorbell ? bpf_map__fd(program->skeleton->maps.doorbell) : -1;
}

bool program_take_moves(const struct program *program)
{
	return program->doorbell && ring_buffer__consume(program->doorbell) > 0;
}

int program_load(struct program *program, const struct program_options *options,
		 const struct program_sizes *sizes, const struct event_list *list)
{
	libbpf_set_print(options->verbose ? print_libbpf : NULL);
	*program = (struct program){ .skeleton = tgprof_bpf__open() };
	if (!program->skeleton || configure_object(program->skeleton, options, sizes, list))
		return explain_load_failure(errno);
	if (load_object(program, options, list))
		return -1;
	program->control = &program->skeleton->bss->control;
	program->events = program->skeleton->bss->events;
	if (program_filters_by_id(options)) {
		void *members = mmap(NULL, MEMBER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
				     bpf_map__fd(program->skeleton->maps.members), 0);

		if (members == MAP_FAILED)
			return explain_load_failure(errno);
		program->members = members;
	}
	if (bpf_program__autoload(program->skeleton->progs.on_cgroup_move)) {
		program->doorbell = ring_buffer__new(bpf_map__fd(program->skeleton->maps.doorbell),
						     ignore_record, NULL, NULL);
		if (!program->doorbell)
			return explain_load_failure(errno);
	}
	return identify(program) ?: attach_hooks(program) ?: wait_hooks_attach(program);
}

void program_deinit(struct program *program)
{
	array_for_each(link, &program->links)
		close(*link);
	free(program->links.items);
	usdt_deinit(program);
	ring_buffer__free(program->doorbell);
	if (program->members)
		munmap(program->members, MEMBER_BYTES);
	tgprof_bpf__destroy(program->skeleton);
}

int program_attach(const struct program *program, const struct event_kind *kind, int perf_fd,
		   u64 cookie)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	const struct bpf_program *prog =
		configure_find_program(program->skeleton, kind->programs[0]);

	return bpf_link_create(bpf_program__fd(prog), perf_fd, BPF_PERF_EVENT, &options);
}

int program_open_sweep(const struct program *program)
{
	const typeof(program->skeleton->progs) *all = &program->skeleton->progs;
	const struct bpf_program *sweep =
		bpf_program__autoload(all->sweep_counts) ? all->sweep_counts : all->sweep_waiting;
	AUTO_CLOSE int link = bpf_link_create(bpf_program__fd(sweep), 0, BPF_TRACE_ITER, NULL);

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

	bpf_object__for_each_program(prog, program->skeleton->obj) {
		struct bpf_prog_info info = {};
		u32 size = sizeof(info);

		if (bpf_program__autoload(prog) &&
		    !bpf_obj_get_info_by_fd(bpf_program__fd(prog), &info, &size))
			misses += info.recursion_misses;
	}
	return misses;
}

int program_map_fd(const struct program *program, const char *name)
{
	return bpf_object__find_map_fd_by_name(program->skeleton->obj, name);
}

void program_flush_counts(const struct program *program, u32 cpu)
{
	/* It fails only for a CPU that is offline, where there is nothing to credit. */
	run(program->skeleton->progs.flush_counts, NULL, (int)cpu);
}

int program_attach_deadline(const struct program *program, int perf_fd)
{
	return ioctl(perf_fd, PERF_EVENT_IOC_SET_BPF,
		     bpf_program__fd(program->skeleton->progs.on_deadline));
}
