#include "proc/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/fs.h"
#include "base/parse.h"

/* A task flag: it has taken a fatal signal, as the others do when one thread calls exit(). */
#define PF_SIGNALED 0x400

void procfs_list(struct ids *ids, const char *directory)
{
	DIR *stream = opendir(directory);
	const struct dirent *entry;
	u64 id;

	if (!stream) {
		fs_exit_if_exhausted(errno);
		return;
	}
	while ((entry = readdir(stream))) {
		if (parse_u64(entry->d_name, &id))
			array_push(&ids->all, id);
	}
	closedir(stream);
}

long procfs_status(u32 id, const char *key)
{
	AUTO_FREE char *status = fs_read("/proc/%u/status", id);
	AUTO_FREE char *heading = xasprintf("\n%s:\t", key);
	char *line = status ? strstr(status, heading) : NULL;

	if (!line)
		return -1;
	*strchrnul(line + 1, '\n') = '\0';
	return strtol(strrchr(line, '\t'), NULL, 10);
}

u64 procfs_stat_column(u32 pid, int wanted)
{
	AUTO_FREE char *line = fs_read("/proc/%u/stat", pid);
	/* The name, which is column 2, may hold anything; but the last parenthesis ends it. */
	const char *next = line ? strrchr(line, ')') : NULL;

	for (int column = 2; next && column < wanted; column++)
		next = strchr(next + 1, ' ');
	return next ? strtoull(next, NULL, 10) : 0;
}

u32 procfs_parent(u32 pid)
{
	return procfs_stat_column(pid, 4);
}

u64 procfs_start_time(u32 pid)
{
	u64 since_boot = procfs_stat_column(pid, 22) * (NS_PER_SEC / sysconf(_SC_CLK_TCK));

	return since_boot ? clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) + since_boot : 0;
}

bool procfs_has_memory(u32 tid)
{
	return fs_read_number(0, "/proc/%u/statm", tid) > 0;
}

u32 procfs_live_thread(u32 pid)
{
	if (procfs_has_memory(pid))
		return pid;

	AUTO_FREE char *directory = xasprintf("/proc/%u/task", pid);
	struct ids threads = {};
	u32 found = 0;

	procfs_list(&threads, directory);
	for (size_t i = 0; i < threads.all.count && !found; i++)
		found = procfs_has_memory(threads.all.items[i]) ? threads.all.items[i] : 0;
	free(threads.all.items);
	return found;
}

bool procfs_is_dying(u32 pid)
{
	AUTO_FREE char *directory = xasprintf("/proc/%u/task", pid);
	struct ids threads = {};
	bool has_survivor = false;

	procfs_list(&threads, directory);
	for (size_t i = 0; i < threads.all.count && !has_survivor; i++) {
		u32 tid = threads.all.items[i];
		/* In this order, since the signal is taken just before the flags are set. */
		bool is_killed = procfs_stat_column(tid, 31) & 1 << (SIGKILL - 1);

		has_survivor = !is_killed && !(procfs_stat_column(tid, 9) & PF_SIGNALED) &&
			       (tid != pid || procfs_has_memory(tid));
	}
	free(threads.all.items);
	return !has_survivor;
}

bool procfs_is_alive(u32 pid)
{
	AUTO_CLOSE int fd = fs_checked((int)syscall(SYS_pidfd_open, pid, 0));
	struct pollfd exited = { .fd = fd, .events = POLLIN };

	return fd >= 0 && poll(&exited, 1, 0) <= 0;
}

bool procfs_parse_mapping(char *line, struct reported_mapping *mapping)
{
	char *next;

	mapping->start = strtoul(line, &next, 16);
	if (*next != '-')
		return false;
	mapping->end = strtoul(next + 1, &next, 16);
	if (strnlen(next, strlen(" rwxp ")) < strlen(" rwxp "))
		return false;
	mapping->accessible = strncmp(next, " ---", 4) != 0;
	mapping->executable = next[3] == 'x';
	mapping->shared = next[4] == 's';
	mapping->offset = strtoul(next + strlen(" rwxp"), &next, 16);

	u32 major = strtoul(next, &next, 16);

	if (*next != ':')
		return false;
	mapping->device = makedev(major, strtoul(next + 1, &next, 16));
	mapping->inode = strtoul(next, &next, 10);
	mapping->path = next + strspn(next, " ");
	return mapping->start < mapping->end;
}

bool procfs_next_code_file(char **rest, struct reported_mapping *mapping)
{
	while (*rest) {
		if (procfs_parse_mapping(strsep(rest, "\n"), mapping) && mapping->executable &&
		    mapping->inode)
			return true;
	}
	return false;
}
