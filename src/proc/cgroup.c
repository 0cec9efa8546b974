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
#define MAX_REMEMBERED_NAMES 4096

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

static void walk(char *top, void (*visit)(void *context, const char *directory, u64 id),
		 void *context)
{
	FTS *tree =
		fts_open((char *[]){ top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	const FTSENT *entry;

	while (tree && (entry = fts_read(tree))) {
		if (entry->fts_info == FTS_D)
			visit(context, entry->fts_path, entry->fts_ino);
	}
	if (tree)
		fts_close(tree);
}

static void add_processes(void *context, const char *directory, u64 id UNUSED)
{
	AUTO_FREE char *list = fs_read("%s/cgroup.procs", directory);
	struct ids *pids = context;

	for (char *rest = list; rest;) {
		u32 pid = strtoul(strsep(&rest, "\n"), NULL, 10);

		/* Processes outside our PID namespace are listed as 0. */
		if (pid)
			array_push(&pids->all, pid);
	}
}

void cgroup_list_processes(const struct cgroup *cgroup, struct ids *pids)
{
	walk(cgroup->directory, add_processes, pids);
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

static void remember(void *context, const char *directory, u64 id)
{
	struct cgroup_names *names = context;

	if (!table_get(&names->by_id, id))
		table_put(&names->by_id, id,
			  path_join(names->mount.path,
				    path_below(directory, names->mount.directory)));
}

/* The task is the quick way to the name. If it has moved or exited, search the tree. */
static void learn(struct cgroup_names *names, u64 id, u32 tid)
{
	AUTO_FREE char *path = cgroup_of_task(tid);
	const char *rest = path ? path_below(path, names->mount.path) : NULL;
	AUTO_FREE char *directory = rest ? path_join(names->mount.directory, rest) : NULL;
	struct stat status;

	if (directory && !stat(directory, &status))
		remember(names, directory, status.st_ino);
	if (!table_get(&names->by_id, id))
		walk(names->mount.directory, remember, names);
}

const char *cgroup_name(struct cgroup_names *names, u64 id, u32 tid)
{
	char *name = table_get(&names->by_id, id);

	if (!name) {
		if (names->by_id.count > MAX_REMEMBERED_NAMES)
			table_clear(&names->by_id, free);
		if (!names->mount.directory)
			names->mount = cgroup_find_mount(NULL);
		if (names->mount.directory)
			learn(names, id, tid);
		name = table_get(&names->by_id, id) ?: xstrdup("");
		table_put(&names->by_id, id, name);
	}
	return *name ? name : NULL;
}

void cgroup_names_deinit(struct cgroup_names *names)
{
	table_clear(&names->by_id, free);
	cgroup_mount_deinit(&names->mount);
}
