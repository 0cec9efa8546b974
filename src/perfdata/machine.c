#include "perfdata/machine.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "proc/procfs.h"
#include "symbol/builds.h"
#include "symbol/elf.h"

#define MINOR_BITS 20
#define MAX_VDSO_BYTES MIB
#define VDSO_PATH "[vdso]"
/* How far perf's own clock is taken to stray from the monotonic one. */
#define CLOCK_DRIFT_NS (60 * NS_PER_SEC)

u64 machine_device(u32 major, u32 minor, u32 generation)
{
	return (u64)generation << 32 | (u32)(major << MINOR_BITS | minor);
}

static u32 device_of(const struct stat *status)
{
	return machine_device(major(status->st_dev), minor(status->st_dev), 0);
}

/* A copy can keep an old mtime, so the ctime is surer; but perf's cache changes that with a link.
 */
static u64 changed_at(const struct stat *status)
{
	struct timespec time = status->st_nlink > 1 ? status->st_mtim : status->st_ctim;

	return time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

/* A Unix time that the record at hand is no later than. */
static u64 recorded_by(const struct machine *machine)
{
	const struct recording *recording = machine->recording;

	if (recording->wall_offset)
		return machine->time + recording->wall_offset;
	return recording->ended_by ?: UINT64_MAX;
}

static bool is_on_device(int fd, const struct stat *status, u32 device)
{
	struct statfs filesystem;

	if (device_of(status) == device)
		return true;
	/* These give stat another device than they give a mapping. */
	return !fstatfs(fd, &filesystem) && (filesystem.f_type == OVERLAYFS_SUPER_MAGIC ||
					     filesystem.f_type == BTRFS_SUPER_MAGIC);
}

static bool is_of_generation(int fd, u32 recorded)
{
	long generation = 0;

	return !recorded || ioctl(fd, FS_IOC_GETVERSION, &generation) ||
	       (u32)generation == recorded;
}

static int open_by_inode(const struct machine *machine, const struct file_request *request)
{
	struct stat status;
	AUTO_CLOSE int located = root_locate(machine->host.own_root, request->path, 0, &status);

	if (located < 0 || status.st_ino != request->inode ||
	    !is_on_device(located, &status, (u32)request->device))
		return -1;
	/* A file can be rewritten in place. */
	if (changed_at(&status) > recorded_by(machine))
		return -1;

	AUTO_CLOSE int fd = open_located(take_fd(&located));

	return fd >= 0 && is_of_generation(fd, request->device >> 32) ? take_fd(&fd) : -1;
}

static bool is_this_machine(const struct machine *machine)
{
	const char *hostname = machine->recording->hostname;
	struct utsname own;

	return hostname && !uname(&own) && streq(hostname, own.nodename) &&
	       (!recorded_kernel_build_id(&machine->kernel) ||
		recorded_kernel_is_running(&machine->kernel));
}

/*
 * perf takes its table of build ids from the paths when it ends. If by then another file had taken
 * the place of the mapped one, the table has that one's id.
 */
static bool was_replaced_while_recording(const struct machine *machine,
					 const struct file_request *request, const char *build_id)
{
	AUTO_CLOSE int same = open_by_inode(machine, request);
	AUTO_CLOSE int fd =
		same < 0 ? build_open_at(machine->host.own_root, request->path, build_id) : -1;
	struct stat status;

	return fd >= 0 && !fstat(fd, &status) && device_of(&status) == (u32)request->device &&
	       changed_at(&status) <= machine->recording->ended_by && is_this_machine(machine);
}

static const char *build_id_of(const struct machine *machine, const struct file_request *request)
{
	if (request->build_id || request->device == DELETED_DEVICE)
		return request->build_id;

	const char *listed = recording_build_id(machine->recording, request->path);

	return listed && !was_replaced_while_recording(machine, request, listed) ? listed : NULL;
}

static int locate_file(struct host *host, const struct file_request *request, struct stat *status,
		       struct root **root)
{
	struct machine *machine = (struct machine *)host;
	const char *build_id = build_id_of(machine, request);
	int fd = build_id ? build_open(host->own_root, request->path, build_id) :
			    open_by_inode(machine, request);

	*root = root_ref(host->own_root);
	if (fd >= 0 && fstat(fd, status))
		close_fd(&fd);
	if (fd < 0)
		pool_add_text(build_id || request->inode ? &machine->unmatched :
							   &machine->unidentified,
			      request->path);
	return fd;
}

/* A Unix time that the process is no older than, or 0. */
static u64 started_after(const struct machine *machine, u32 pid)
{
	const struct thread *leader = table_get(&machine->threads.by_tid, pid);
	u64 booted = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);

	if (!leader || !leader->started_at)
		return 0;
	return leader->started_at + (machine->recording->wall_offset ?: booted - CLOCK_DRIFT_NS);
}

/* A map that was made after the recording is a later process's, unless the same one lives on. */
static bool find_perf_map(struct host *host, u32 pid, u32 tid UNUSED,
			  struct perf_map_location *location)
{
	struct machine *machine = (struct machine *)host;
	AUTO_FREE char *path = xasprintf("/tmp/perf-%u.map", pid);
	u64 ended_by = machine->recording->ended_by ?: UINT64_MAX;
	struct statx status;

	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME | STATX_MTIME, &status))
		return false;

	long owner = procfs_status(pid, "Uid");
	bool lives_on = owner >= 0 && procfs_start_time(pid) <= ended_by;
	struct statx_timestamp made =
		status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_mtime;

	if (!is_this_machine(machine) ||
	    (!lives_on && made.tv_sec * NS_PER_SEC + made.tv_nsec > ended_by)) {
		pool_add_text(&machine->unmatched, path);
		return false;
	}
	*location = (struct perf_map_location){ .root = root_ref(host->own_root),
						.path = xstrdup(path),
						.owner = lives_on ? (uid_t)owner : geteuid(),
						.not_before = started_after(machine, pid) };
	return true;
}

static bool has_build_id(struct buffer *image, const char *build_id)
{
	elf_version(EV_CURRENT);

	Elf *elf = image->length ? elf_memory(image->data, image->length) : NULL;
	AUTO_FREE char *actual = elf ? elf_build_id(elf) : NULL;

	elf_end(elf);
	return build_id_matches(build_id, actual);
}

static bool load_vdso(struct machine *machine)
{
	const char *build_id = recording_build_id(machine->recording, VDSO_PATH);
	const Elf64_Ehdr *own = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	struct buffer *image = &machine->vdso;

	if (own)
		buffer_add(image, own, own->e_shoff + (size_t)own->e_shnum * own->e_shentsize);
	if (recorded_kernel_is_running(&machine->kernel) || has_build_id(image, build_id))
		return true;

	AUTO_CLOSE int fd = build_open_cached(machine->host.own_root, build_id, "vdso");

	image->length = 0;

	ssize_t got = fd >= 0 ? read(fd, buffer_reserve(image, MAX_VDSO_BYTES), MAX_VDSO_BYTES) : 0;

	image->length = MAX(got, 0);
	if (has_build_id(image, build_id))
		return true;
	pool_add_text(build_id ? &machine->unmatched : &machine->unidentified, VDSO_PATH);
	return false;
}

static const void *vdso(struct host *host, size_t *size)
{
	struct machine *machine = (struct machine *)host;

	*size = load_vdso(machine) ? machine->vdso.length : 0;
	return *size ? machine->vdso.data : NULL;
}

static bool is_gone(struct host *host, u32 pid)
{
	return !threads_have_process(&((struct machine *)host)->threads, pid);
}

static const char *kernel_name(struct host *host, u64 address)
{
	return recorded_kernel_name(&((struct machine *)host)->kernel, address);
}

static const char *cgroup_name(struct host *host, u64 id, u32 tid UNUSED)
{
	return table_get(&((struct machine *)host)->cgroup_paths, id);
}

void machine_init(struct machine *machine, const struct recording *recording)
{
	struct host *host = &machine->host;

	*machine = (struct machine){ .recording = recording };
	host_init(host);
	host->is_gone = is_gone;
	host->locate_file = locate_file;
	host->find_perf_map = find_perf_map;
	host->vdso = vdso;
	host->kernel_name = kernel_name;
	host->cgroup_name = cgroup_name;
	machine->kernel =
		(struct recorded_kernel){ .recording = recording, .root = host->own_root };
}

void machine_deinit(struct machine *machine)
{
	recorded_kernel_deinit(&machine->kernel);
	threads_deinit(&machine->threads);
	table_clear(&machine->cgroup_paths, free);
	pool_clear(&machine->unmatched);
	pool_clear(&machine->unidentified);
	free(machine->vdso.data);
	host_deinit(&machine->host);
}

void machine_report(const struct machine *machine)
{
	AUTO_FREE char *unmatched = build_list_paths(&machine->unmatched);
	AUTO_FREE char *unidentified = build_list_paths(&machine->unidentified);

	if (*unmatched)
		log_note(
			"%s: no names come from files that are gone or are not the recorded ones: %s",
			machine->recording->name, unmatched);
	if (*unidentified)
		log_note("%s: no names come from files for which it has no build id or inode: %s",
			 machine->recording->name, unidentified);
	recorded_kernel_report(&machine->kernel);
}
