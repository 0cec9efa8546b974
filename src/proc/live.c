#include "proc/live.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include "base/cpus.h"
#include "base/fs.h"
#include "model/sample.h"

#define CLOCK_READINGS 3

static u64 now(struct host *host)
{
	return clock_ns(CLOCK_MONOTONIC) + ((struct live_host *)host)->clock_offset;
}

/* Being preempted between two clocks would look like a step, so the quickest reading counts. */
static s64 wall_offset(struct host *host)
{
	u64 quickest = UINT64_MAX;
	s64 offset = 0;

	for (int i = 0; i < CLOCK_READINGS; i++) {
		u64 before = now(host), wall = clock_ns(CLOCK_REALTIME), after = now(host);

		if (after - before < quickest) {
			quickest = after - before;
			offset = (s64)(wall - after);
		}
	}
	return offset;
}

static bool is_gone(struct host *host UNUSED, u32 pid)
{
	return kill((pid_t)pid, 0) && errno == ESRCH;
}

static void read_mappings(struct host *host UNUSED, u32 pid, struct mapping_list *list)
{
	list->tid = procfs_live_thread(pid);
	if (!list->tid)
		return;
	list->text = fs_read("/proc/%u/maps", list->tid);
	list->is_denied = !list->text && (errno == EACCES || errno == EPERM);
	for (char *rest = list->text; rest;) {
		struct reported_mapping mapping = {};

		if (procfs_parse_mapping(strsep(&rest, "\n"), &mapping))
			array_push(&list->all, mapping);
	}
}

static bool read_memory(struct host *host UNUSED, u32 tid, u64 address, void *buffer, size_t size)
{
	struct iovec local = { .iov_base = buffer, .iov_len = size };
	struct iovec remote = { .iov_base = (void *)address, .iov_len = size };

	return process_vm_readv((pid_t)tid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

/*
 * Keeps `located` only if it is the inode that the kernel reported. On overlayfs and btrfs, stat
 * gives another device than a mapping does, and overlayfs may add high bits to the inode number.
 */
static int keep_if_reported(int located, const struct stat *status,
			    const struct file_request *request)
{
	struct statfs filesystem;

	if (located < 0 || (status->st_dev == request->device && status->st_ino == request->inode))
		return located;
	if ((u32)status->st_ino != (u32)request->inode || fstatfs(located, &filesystem) ||
	    (filesystem.f_type != OVERLAYFS_SUPER_MAGIC && filesystem.f_type != BTRFS_SUPER_MAGIC))
		close_fd(&located);
	return located;
}

static int locate_in(const struct root *root, const struct file_request *request,
		     struct stat *status)
{
	return keep_if_reported(root_locate(root, request->path, 0, status), status, request);
}

static int locate_mapped(const struct file_request *request, struct stat *status)
{
	char path[80];

	snprintf(path, sizeof(path), "/proc/%u/map_files/%lx-%lx", request->tid, request->start,
		 request->end);

	int located = keep_if_regular(fs_checked(open(path, O_PATH | O_CLOEXEC)), status);

	return keep_if_reported(located, status, request);
}

/* By the mapping, else by path in the thread's root, else in any other root that we know. */
static int locate_file(struct host *host, const struct file_request *request, struct stat *status,
		       struct root **root)
{
	int located = locate_mapped(request, status);

	*root = root_get(&host->roots, request->tid);
	if (located < 0)
		located = locate_in(*root, request, status);
	for (size_t i = 0; located < 0 && i < host->roots.all.count; i++) {
		struct root *other = host->roots.all.items[i];

		if (other != *root)
			located = locate_in(other, request, status);
		if (located >= 0) {
			root_put(*root);
			*root = root_ref(other);
		}
	}
	return located;
}

static bool find_perf_map(struct host *host, u32 pid, u32 tid, struct perf_map_location *location)
{
	long inner_pid = procfs_status(pid, "NSpid");

	if (inner_pid <= 0)
		return false;
	*location = (struct perf_map_location){
		.root = root_get(&host->roots, procfs_live_thread(pid) ?: tid),
		.path = xasprintf("/tmp/perf-%ld.map", inner_pid),
		.owner = procfs_status(pid, "Uid"),
		.not_before = procfs_start_time(pid),
	};
	return true;
}

/* Every 64-bit process on this kernel has the same vDSO as we do. */
static const void *vdso(struct host *host UNUSED, size_t *size)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	*size = header ? header->e_shoff + (size_t)header->e_shnum * header->e_shentsize : 0;
	return header;
}

static const char *name_cgroup(struct host *host, u64 id, u32 tid)
{
	return cgroup_name(&((struct live_host *)host)->cgroups, id, tid);
}

static void add_cgroup(struct host *host, u64 id, const char *path)
{
	cgroup_names_add(&((struct live_host *)host)->cgroups, id, path);
}

static int find_only_node(void)
{
	AUTO_FREE char *list = fs_read("/sys/devices/system/node/has_memory");
	struct cpus nodes; /* the same list syntax */

	if (!list || !cpus_parse(&nodes, list))
		return 0;
	return cpus_count(&nodes) == 1 ? (int)cpus_end(&nodes) - 1 : NODE_UNKNOWN;
}

static int node_of_page(struct host *host, u32 tid, u64 page)
{
	struct live_host *live = (struct live_host *)host;
	int node;

	if (!live->knows_nodes)
		live->only_node = find_only_node();
	live->knows_nodes = true;
	if (live->only_node != NODE_UNKNOWN)
		return live->only_node;
	if (syscall(SYS_move_pages, tid, 1, &page, NULL, &node, 0) || node < 0)
		return NODE_UNKNOWN;
	return node;
}

void live_host_init(struct live_host *live, s64 clock_offset)
{
	struct host *host = &live->host;

	*live = (struct live_host){ .clock_offset = clock_offset };
	host_init(host);
	host->now = now;
	host->wall_offset = wall_offset;
	host->is_gone = is_gone;
	host->read_mappings = read_mappings;
	host->read_memory = read_memory;
	host->locate_file = locate_file;
	host->find_perf_map = find_perf_map;
	host->vdso = vdso;
	host->cgroup_name = name_cgroup;
	host->add_cgroup = add_cgroup;
	host->node_of_page = node_of_page;
	host->files_can_vanish = true;
}

void live_host_deinit(struct live_host *live)
{
	cgroup_names_deinit(&live->cgroups);
	host_deinit(&live->host);
}
