#include "proc/root.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/fs.h"

struct root *root_get(struct roots *roots, u32 tid)
{
	AUTO_FREE char *path = tid ? xasprintf("/proc/%u/root", tid) : xstrdup("/");
	AUTO_CLOSE int fd = fs_checked(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
	struct statx status;

	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status))
		return NULL;
	array_for_each(known, &roots->all) {
		if ((*known)->mount_id == status.stx_mnt_id && (*known)->inode == status.stx_ino) {
			(*known)->references++;
			return *known;
		}
	}

	struct root *root = xcalloc(1, sizeof(*root));

	*root = (struct root){ .roots = roots,
			       .fd = take_fd(&fd),
			       .references = 1,
			       .mount_id = status.stx_mnt_id,
			       .inode = status.stx_ino };
	array_push(&roots->all, root);
	return root;
}

struct root *root_ref(struct root *root)
{
	if (root)
		root->references++;
	return root;
}

void root_put(struct root *root)
{
	if (!root || --root->references)
		return;

	struct roots *roots = root->roots;

	array_for_each(known, &roots->all) {
		if (*known == root)
			*known = roots->all.items[--roots->all.count];
	}
	close(root->fd);
	free(root);
}

int keep_if_regular(int located, struct stat *status)
{
	if (located >= 0 && (fstat(located, status) || !S_ISREG(status->st_mode)))
		close_fd(&located);
	return located;
}

int root_locate(const struct root *root, const char *path, int flags, struct stat *status)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };

	if (!root)
		return -1;
	return keep_if_regular(
		fs_checked((int)syscall(SYS_openat2, root->fd, path, &how, sizeof(how))), status);
}

int open_located(int located)
{
	char path[32];

	if (located < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", located);

	/* O_NONBLOCK, or the owner could hold us up with a lease. */
	int fd = fs_checked(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));

	close(located);
	return fd;
}
