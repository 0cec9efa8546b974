#include "proc/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/log.h"

/* Bounds the memory for names where cgroups come and go. */
#define MAX_REMEMBERED_NAMES 16384
/* The kernel's PROC_CGROUP_INIT_INO and FILEID_KERNFS. */
#define FIRST_NAMESPACE_INODE 0xeffffffb
#define KERNFS_HANDLE 0xfe

/* Returns the rest of `path` below `ancestor`, "" if they are the same, or NULL. */
static const char *path_below(const char *path, const char *ancestor)
{
	const char *rest = after_prefix(path, streq(ancestor, "/") ? "" : ancestor);

	if (rest && streq(rest, "/"))
		return "";
	return rest && (!*rest || *rest == '/') ? rest : NULL;
}

static char *path_join(const char *base, const char *rest)
{
	return xasprintf("%s%s", streq(base, "/") && *rest ? "" : base, rest);
}

struct cgroup_mount cgroup_find_mount(const char *directory)
{
	AUTO_FREE char *mounts = fs_read("/proc/self/mountinfo");
	struct cgroup_mount found = {};

	for (char *rest = mounts; rest && (directory || !found.directory);) {
		char *line = strsep(&rest, "\n"), *columns[5];

		if (!strstr(line, " - cgroup2 "))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
			columns[i] = strsep(&line, " ");
		if (line && (!directory || path_below(directory, columns[4]))) {
			cgroup_mount_deinit(&found);
			found = (struct cgroup_mount){ xstrdup(columns[4]), xstrdup(columns[3]) };
		}
	}
	return found;
}

void cgroup_mount_deinit(struct cgroup_mount *mount)
{
	free(mount->directory);
	free(mount->path);
}

static int refuse(const char *directory, const char *cause)
{
	struct cgroup_mount mount = cgroup_find_mount(NULL);

	if (mount.directory)
		log_note("cannot use '%s' as a cgroup: %s; cgroup v2 is mounted at %s", directory,
			 cause, mount.directory);
	else
		log_note(
			"cannot use '%s' as a cgroup: %s, and cgroup v2 is not mounted; mount it with 'mount -t cgroup2 none DIRECTORY'",
			directory, cause);
	cgroup_mount_deinit(&mount);
	return -1;
}

int cgroup_open(struct cgroup *cgroup, const char *directory)
{
	struct statfs filesystem;
	struct stat status;

	*cgroup = (struct cgroup){ .fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) };
	if (cgroup->fd < 0 || fstatfs(cgroup->fd, &filesystem) || fstat(cgroup->fd, &status) ||
	    !(cgroup->directory = realpath(directory, NULL)))
		return refuse(directory, strerror(errno));
	if (filesystem.f_type == CGROUP_SUPER_MAGIC)
		return refuse(directory, "it is in a cgroup v1 hierarchy");
	if (filesystem.f_type != CGROUP2_SUPER_MAGIC)
		return refuse(directory, "it is an ordinary directory");

	struct cgroup_mount mount = cgroup_find_mount(cgroup->directory);

	cgroup->id = status.st_ino;
	cgroup->path = mount.directory ? path_join(mount.path,
						   path_below(cgroup->directory, mount.directory)) :
					 xstrdup("/");
	cgroup_mount_deinit(&mount);
	return 0;
}

void cgroup_close(struct cgroup *cgroup)
{
	close_fd(&cgroup->fd);
	free(cgroup->directory);
	free(cgroup->path);
}

bool cgroup_is_removed(const struct cgroup *cgroup)
{
	return faccessat(cgroup->fd, "cgroup.procs", F_OK, 0) && errno == ENOENT;
}

static void add_processes(struct ids *pids, const char *directory)
{
	AUTO_FREE char *list = fs_read("%s/cgroup.procs", directory);

	for (char *rest = list; rest;) {
		u32 pid = strtoul(strsep(&rest, "\n"), NULL, 10);

		/* Processes outside our PID namespace are listed as 0. */
		if (pid)
			array_push(&pids->all, pid);
	}
}

void cgroup_list_processes(const struct cgroup *cgroup, struct ids *pids)
{
	FTS *tree = fts_open((char *[]){ cgroup->directory, NULL },
			     FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	const FTSENT *entry;

	while (tree && (entry = fts_read(tree))) {
		if (entry->fts_info == FTS_D)
			add_processes(pids, entry->fts_path);
	}
	if (tree)
		fts_close(tree);
}

char *cgroup_of_task(u32 id)
{
	AUTO_FREE char *lines = fs_read("/proc/%u/cgroup", id);

	for (char *rest = lines; rest;) {
		const char *path = after_prefix(strsep(&rest, "\n"), "0::");

		if (path)
			return xstrdup(path);
	}
	return NULL;
}

bool cgroup_contains(const struct cgroup *cgroup, const char *path)
{
	return path_below(path, cgroup->path);
}

/* Reports are of the hierarchy that has the perf_event controller, as the first namespace sees it.
 */
static void open_names(struct cgroup_names *names)
{
	AUTO_FREE char *v1_hierarchies = fs_read("/proc/self/cgroup");
	struct stat status;

	names->is_open = true;
	names->mount = cgroup_find_mount(NULL);
	names->trusts_reports = v1_hierarchies && !strstr(v1_hierarchies, "perf_event") &&
				!stat("/proc/self/ns/cgroup", &status) &&
				status.st_ino == FIRST_NAMESPACE_INODE;
}

/* Takes over `path`. */
static void remember(struct cgroup_names *names, u64 id, char *path)
{
	if (names->recent.count >= MAX_REMEMBERED_NAMES) {
		table_clear(&names->older, free);
		names->older = names->recent;
		names->recent = (struct table){};
	}
	free(table_put(&names->recent, id, path));
}

/* This needs no privilege, but the task may have moved or exited. */
static char *path_by_task(const struct cgroup_mount *mount, u64 id, u32 tid)
{
	AUTO_FREE char *path = cgroup_of_task(tid);
	const char *rest = path ? path_below(path, mount->path) : NULL;
	AUTO_FREE char *directory = rest ? path_join(mount->directory, rest) : NULL;
	struct stat status;

	return directory && !stat(directory, &status) && status.st_ino == id ? xstrdup(path) : NULL;
}

/* A cgroup's id is its directory's file handle. */
static char *path_by_id(const struct cgroup_mount *mount, u64 id)
{
	AUTO_FREE struct file_handle *handle = xcalloc(1, sizeof(*handle) + sizeof(id));
	AUTO_CLOSE int top = fs_checked(open(mount->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC));

	handle->handle_type = KERNFS_HANDLE;
	handle->handle_bytes = sizeof(id);
	memcpy(handle->f_handle, &id, sizeof(id));

	AUTO_CLOSE int fd = open_by_handle_at(top, handle, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", fd);
	AUTO_FREE char *directory = fd < 0 ? NULL : realpath(link, NULL);
	const char *rest = directory ? path_below(directory, mount->directory) : NULL;

	return rest ? path_join(mount->path, rest) : NULL;
}

void cgroup_names_add(struct cgroup_names *names, u64 id, const char *path)
{
	char *name = NULL;

	if (!names->is_open)
		open_names(names);
	if (names->trusts_reports)
		name = xstrdup(path);
	else if (names->mount.directory)
		name = path_by_id(&names->mount, id);
	if (name)
		remember(names, id, name);
}

const char *cgroup_name(struct cgroup_names *names, u64 id, u32 tid)
{
	char *name = table_get(&names->recent, id);

	if (!name) {
		if (!names->is_open)
			open_names(names);
		name = table_remove(&names->older, id);
		if (!name && names->mount.directory)
			name = path_by_task(&names->mount, id, tid) ?:
								      path_by_id(&names->mount, id);
		name = name ?: xstrdup("");
		remember(names, id, name);
	}
	return *name ? name : NULL;
}

void cgroup_names_deinit(struct cgroup_names *names)
{
	table_clear(&names->recent, free);
	table_clear(&names->older, free);
	cgroup_mount_deinit(&names->mount);
}
