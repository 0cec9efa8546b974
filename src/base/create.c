#include "base/create.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/claim.h"
#include "base/log.h"
#include "base/parse.h"

#define PRIVATE_MODE 0600
#define MAX_LINKS 40
#define OWN_DESCRIPTORS "/proc/self/fd"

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

static int cannot_write(const struct created_file *file)
{
	return log_error("cannot write '%s': %s", file->path, strerror(errno));
}

static int has_a_writer(const struct created_file *file)
{
	return log_error(
		"will not write '%s': another run, or another output of this one, is writing to it; choose another path",
		file->path);
}

/* A link there stands for an open file or a process's directory, and its text is no path. */
static bool is_in_procfs(int directory)
{
	struct statfs system;

	return !fstatfs(directory, &system) && system.f_type == PROC_SUPER_MAGIC;
}

/*
 * Returns 1, with the link's text, if the current name is a symbolic link to follow; 0 if it is
 * not; and -1 if it is one that a stranger made.
 */
static int read_link(const struct created_file *file, char text[PATH_MAX])
{
	/* The owner and the text must be those of one link, even if it is being swapped. */
	AUTO_CLOSE int fd = openat(file->directory, file->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat link;

	if (fd < 0 || fstat(fd, &link) || !S_ISLNK(link.st_mode))
		return 0;
	if (!is_trusted(link.st_uid))
		return log_error(
			"will not write '%s': '%s' is a symbolic link that user %u made; choose another path",
			file->path, file->name, link.st_uid);
	if (is_in_procfs(file->directory))
		return 0;

	ssize_t length = readlinkat(fd, "", text, PATH_MAX - 1);

	if (length < 0)
		return cannot_write(file);
	text[length] = '\0';
	return 1;
}

static int open_name(const struct created_file *file, int flags)
{
	flags |= is_in_procfs(file->directory) ? 0 : O_NOFOLLOW;
	return openat(file->directory, file->name, flags | O_CLOEXEC);
}

static int enter(struct created_file *file, int directory)
{
	if (directory < 0)
		return cannot_write(file);
	close_fd(&file->directory);
	file->directory = directory;
	return 0;
}

/* Follows `path` from the current directory, and ends with its last component as the name. */
static int walk(struct created_file *file, const char *path, int *links)
{
	AUTO_FREE char *copy = xstrdup(path);
	AUTO_FREE char *link_text = xcalloc(PATH_MAX, 1);

	if (path[0] == '/' && enter(file, open("/", O_PATH | O_CLOEXEC)))
		return -1;
	for (char *rest = copy; rest;) {
		const char *name = strsep(&rest, "/");

		free(file->name);
		file->name = xstrdup(*name ? name : ".");

		int is_link = read_link(file, link_text);

		if (is_link > 0 && ++*links > MAX_LINKS) {
			errno = ELOOP;
			return cannot_write(file);
		}
		if (is_link < 0 || (is_link && walk(file, link_text, links)))
			return -1;
		if (rest && enter(file, open_name(file, O_PATH | O_DIRECTORY)))
			return -1;
	}
	return 0;
}

/* In a shared directory, another user's file or a hard link may have been put in our way. */
static int check_not_planted(const struct created_file *file, const struct stat *entry)
{
	struct stat directory;

	if (fstat(file->directory, &directory))
		return cannot_write(file);
	if (!(directory.st_mode & S_IWOTH) || S_ISDIR(entry->st_mode))
		return 0;
	if (!is_trusted(entry->st_uid) || entry->st_nlink > 1)
		return log_error(
			"will not write '%s': it is a hard link or another user's file in a shared directory; remove it or choose another path",
			file->path);
	return 0;
}

static int use_stream(struct created_file *file, int stream)
{
	struct stat status;

	file->how = CREATION_STREAM;
	file->fd = stream;
	if (fstat(stream, &status) || !S_ISREG(status.st_mode))
		return 0;
	if (!claim_file(stream))
		return has_a_writer(file);
	file->file_claim = fcntl(stream, F_DUPFD_CLOEXEC, 0);
	/* After `> FILE 2> FILE`, each has a position of its own. */
	if (is_same_regular_file(stream, STDERR_FILENO) && !claim_file(STDERR_FILENO))
		return has_a_writer(file);
	return 0;
}

static void give_to_sudo_user(const struct created_file *file)
{
	if (fchown(file->fd, sudo_id("SUDO_UID"), sudo_id("SUDO_GID")))
		log_note("'%s' stays owned by root: %s", file->path, strerror(errno));
}

static int open_named(struct created_file *file)
{
	file->fd = openat(file->directory, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			  PRIVATE_MODE);
	if (file->fd < 0)
		return cannot_write(file);
	file->how = CREATION_NEW;
	give_to_sudo_user(file);
	file->file_claim = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	return claim_file(file->fd) ? 0 : has_a_writer(file);
}

/* Returns -1, unreported, where such a file cannot be made or could not be named later. */
static int open_unnamed(const struct created_file *file)
{
	if (access(OWN_DESCRIPTORS, F_OK))
		return -1;
	return openat(file->directory, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, PRIVATE_MODE);
}

static int open_new(struct created_file *file, bool appears_whole)
{
	if (!appears_whole)
		return open_named(file);
	file->fd = open_unnamed(file);
	if (file->fd >= 0) {
		file->how = CREATION_UNNAMED;
		give_to_sudo_user(file);
		return 0;
	}
	/* A trial, so that a path that cannot be written is known before the run. */
	if (open_named(file))
		return -1;
	claim_release(&file->file_claim);
	close_fd(&file->fd);
	unlinkat(file->directory, file->name, 0);
	file->how = CREATION_LATE;
	return 0;
}

/* A file that is mounted by itself, as in a container, cannot be replaced. */
static bool is_mount_point(int fd)
{
	struct statx status;

	return !statx(fd, "", AT_EMPTY_PATH, 0, &status) &&
	       status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

/* The new file must be able to take the old one's place and owner, or else the old one is used. */
static void prepare_replacement(struct created_file *file, const struct stat *old)
{
	AUTO_CLOSE int unnamed = is_mount_point(file->fd) ? -1 : open_unnamed(file);

	if (unnamed < 0 || fchown(unnamed, old->st_uid, old->st_gid))
		return;
	close_fd(&file->fd);
	file->fd = take_fd(&unnamed);
	file->how = CREATION_UNNAMED;
}

static int open_existing(struct created_file *file, bool appears_whole)
{
	bool is_descriptor = is_in_procfs(file->directory);
	struct stat status;

	file->fd = open_name(file, O_WRONLY | O_NOCTTY);
	if (file->fd < 0 || fstat(file->fd, &status))
		return cannot_write(file);
	/* Again, for it may have been swapped since. */
	if (check_not_planted(file, &status))
		return -1;
	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
		if (!is_same_regular_file(file->fd, stream))
			continue;
		if (!is_descriptor)
			return has_a_writer(file);
		close_fd(&file->fd);
		return use_stream(file, stream);
	}
	/* A terminal, /dev/null and an inherited pipe are there to be shared. */
	if (!S_ISREG(status.st_mode) && (is_descriptor || !S_ISFIFO(status.st_mode)))
		return 0;
	if (!claim_file(file->fd))
		return has_a_writer(file);
	file->file_claim = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	if (appears_whole && S_ISREG(status.st_mode) && !is_descriptor)
		prepare_replacement(file, &status);
	return 0;
}

static void reset(struct created_file *file, const char *path)
{
	*file = (struct created_file){
		.fd = -1, .path = path, .directory = -1, .name_claim = -1, .file_claim = -1
	};
}

int create_open(struct created_file *file, const char *path, bool appears_whole)
{
	struct stat entry;
	int links = 0;

	reset(file, path ?: "standard output");
	if (!path)
		return use_stream(file, STDOUT_FILENO);
	file->directory = open(".", O_PATH | O_CLOEXEC);
	if (walk(file, path, &links))
		return -1;

	bool exists = !fstatat(file->directory, file->name, &entry, AT_SYMLINK_NOFOLLOW);

	if (!exists && errno != ENOENT)
		return cannot_write(file);
	if (exists && check_not_planted(file, &entry))
		return -1;
	if ((!exists || S_ISREG(entry.st_mode)) &&
	    !claim_name(file->directory, file->name, &file->name_claim))
		return has_a_writer(file);
	return exists ? open_existing(file, appears_whole) : open_new(file, appears_whole);
}

int create_begin(struct created_file *file)
{
	struct stat status;

	if (file->how == CREATION_LATE && open_named(file))
		return -1;
	if (file->how == CREATION_NEW) {
		file->how = CREATION_IN_PLACE;
		return 0;
	}
	if (file->how != CREATION_IN_PLACE)
		return 0;
	if (fstat(file->fd, &status) || (S_ISREG(status.st_mode) && ftruncate(file->fd, 0)))
		return cannot_write(file);
	if (S_ISREG(status.st_mode) && fchmod(file->fd, PRIVATE_MODE))
		log_note("'%s' keeps its permissions: %s", file->path, strerror(errno));
	return 0;
}

/* A link cannot take another file's place, so it then has a passing name. Returns an errno. */
static int give_name(const struct created_file *file)
{
	AUTO_FREE char *unnamed = xasprintf(OWN_DESCRIPTORS "/%d", file->fd);
	AUTO_FREE char *passing = xasprintf(".tgprof-%lx", clock_ns(CLOCK_REALTIME));

	if (!linkat(AT_FDCWD, unnamed, file->directory, file->name, AT_SYMLINK_FOLLOW))
		return 0;
	if (errno != EEXIST ||
	    linkat(AT_FDCWD, unnamed, file->directory, passing, AT_SYMLINK_FOLLOW))
		return errno;
	if (!renameat(file->directory, passing, file->directory, file->name))
		return 0;

	int error = errno;

	unlinkat(file->directory, passing, 0);
	return error;
}

int create_finish(struct created_file *file)
{
	int error = file->how == CREATION_UNNAMED ? give_name(file) : 0;

	/* A network file system may keep its error until now. */
	if (file->how != CREATION_STREAM && close(take_fd(&file->fd)))
		return error ?: errno;
	return error;
}

void create_release(struct created_file *file)
{
	if (file->how == CREATION_NEW)
		unlinkat(file->directory, file->name, 0);
	if (file->how != CREATION_STREAM)
		close_fd(&file->fd);
	claim_release(&file->file_claim);
	claim_release(&file->name_claim);
	close_fd(&file->directory);
	free(file->name);
	reset(file, file->path);
}
