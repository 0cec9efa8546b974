#include "base/create.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/parse.h"

#define PRIVATE_MODE 0600

/* The id in SUDO_UID or SUDO_GID, or -1, which chown takes as "no change". */
static u32 sudo_id(const char *variable)
{
	const char *text = getenv(variable);
	u64 id;

	return geteuid() == 0 && text && parse_u64(text, &id) ? id : (u32)-1;
}

static bool is_trusted(uid_t owner)
{
	return owner == 0 || owner == geteuid() || owner == sudo_id("SUDO_UID");
}

static int cannot_write(const char *path)
{
	return log_error("cannot write '%s': %s", path, strerror(errno));
}

/* Opens one component, following a symbolic link only if someone we trust made it. */
static int open_component(int directory, const char *name, int flags, const char *path)
{
	struct stat link;
	bool is_link =
		!fstatat(directory, name, &link, AT_SYMLINK_NOFOLLOW) && S_ISLNK(link.st_mode);

	if (is_link && !is_trusted(link.st_uid))
		return log_error(
			"will not write '%s': '%s' is a symbolic link that user %u made; choose another path",
			path, name, link.st_uid);

	int fd = openat(directory, name, flags | O_CLOEXEC | (is_link ? 0 : O_NOFOLLOW),
			PRIVATE_MODE);

	return fd < 0 ? cannot_write(path) : fd;
}

/* Walks to the directory that holds the last component of `path`. */
static int open_parent(struct created_file *file, const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	char *rest = copy;

	file->directory = open(path[0] == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
	while (strchr(rest, '/')) {
		const char *name = strsep(&rest, "/");

		if (!*name)
			continue;

		AUTO_CLOSE int above = take_fd(&file->directory);

		file->directory = open_component(above, name, O_PATH | O_DIRECTORY, path);
		if (file->directory < 0)
			return -1;
	}
	file->name = xstrdup(*rest ? rest : ".");
	return 0;
}

/* In a shared directory, another user's file or a hard link may have been put in our way. */
static int check_not_planted(const struct created_file *file, const char *path)
{
	struct stat directory, entry;

	if (fstat(file->directory, &directory) ||
	    fstatat(file->directory, file->name, &entry, AT_SYMLINK_NOFOLLOW))
		return cannot_write(path);
	if (!(directory.st_mode & S_IWOTH) || S_ISDIR(entry.st_mode) || S_ISLNK(entry.st_mode))
		return 0;
	if (!is_trusted(entry.st_uid) || entry.st_nlink > 1)
		return log_error(
			"will not write '%s': it is a hard link or another user's file in a shared directory; remove it or choose another path",
			path);
	return 0;
}

int create_open(struct created_file *file, const char *path)
{
	*file = (struct created_file){ .fd = -1, .directory = -1 };
	if (open_parent(file, path))
		return -1;
	file->fd = openat(file->directory, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			  PRIVATE_MODE);
	if (file->fd >= 0) {
		file->is_new = true;
		if (fchown(file->fd, sudo_id("SUDO_UID"), sudo_id("SUDO_GID")))
			log_note("'%s' stays owned by root: %s", path, strerror(errno));
		return 0;
	}
	if (errno != EEXIST)
		return cannot_write(path);
	if (check_not_planted(file, path))
		return -1;
	file->fd = open_component(file->directory, file->name, O_WRONLY | O_CREAT | O_NOCTTY, path);
	return file->fd < 0 ? -1 : 0;
}

int create_commit(struct created_file *file, const char *path)
{
	struct stat status;

	if (fstat(file->fd, &status))
		return cannot_write(path);
	if (S_ISREG(status.st_mode) && !file->is_new) {
		if (ftruncate(file->fd, 0))
			return cannot_write(path);
		if (fchmod(file->fd, PRIVATE_MODE))
			log_note("'%s' keeps its permissions: %s", path, strerror(errno));
	}
	file->is_new = false;
	return 0;
}

void create_release(struct created_file *file)
{
	if (file->is_new)
		unlinkat(file->directory, file->name, 0);
	close_fd(&file->fd);
	close_fd(&file->directory);
	free(file->name);
	*file = (struct created_file){ .fd = -1, .directory = -1 };
}
