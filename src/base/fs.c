#include "base/fs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/log.h"

/* The kernel gives its first PID namespace this inode number. */
#define HOST_PID_NAMESPACE 0xeffffffc

#define FORMAT_PATH(path, format)                            \
	do {                                                 \
		va_list args;                                \
		va_start(args, format);                      \
		vsnprintf(path, sizeof(path), format, args); \
		va_end(args);                                \
	} while (0)

void fs_exit_if_exhausted(int error)
{
	if (error == EMFILE)
		log_note("too many open files: raise 'ulimit -n'");
	else if (error == ENFILE)
		log_note("the machine has too many open files: raise the sysctl fs.file-max");
	else if (error == ENOMEM)
		log_note("out of memory");
	else
		return;
	_exit(1);
}

int fs_checked(int result)
{
	if (result < 0)
		fs_exit_if_exhausted(errno);
	return result;
}

static char *read_whole(const char *path)
{
	AUTO_CLOSE int fd = fs_checked(open(path, O_RDONLY | O_CLOEXEC));
	struct buffer content = {};
	ssize_t got;

	if (fd < 0)
		return NULL;
	while ((got = read(fd, buffer_reserve(&content, 4 * KIB), 4 * KIB)) > 0)
		content.length += got;
	if (got < 0) {
		free(content.data);
		return NULL;
	}
	if (content.length && content.data[content.length - 1] == '\n')
		content.length--;
	return buffer_text(&content);
}

char *fs_read(const char *path_format, ...)
{
	char path[PATH_MAX];

	FORMAT_PATH(path, path_format);
	return read_whole(path);
}

long fs_read_number(long fallback, const char *path_format, ...)
{
	char path[PATH_MAX];

	FORMAT_PATH(path, path_format);

	AUTO_FREE char *text = read_whole(path);

	return text ? strtol(text, NULL, 10) : fallback;
}

bool fs_exists(const char *path_format, ...)
{
	char path[PATH_MAX];

	FORMAT_PATH(path, path_format);
	return access(path, F_OK) == 0;
}

static int check_directory_error(const char *path UNUSED, int error)
{
	fs_exit_if_exhausted(error);
	return 0;
}

glob_t fs_glob(const char *pattern_format, ...)
{
	char pattern[PATH_MAX];
	glob_t found = {};

	FORMAT_PATH(pattern, pattern_format);
	if (glob(pattern, GLOB_BRACE, check_directory_error, &found) == GLOB_NOSPACE)
		fs_exit_if_exhausted(ENOMEM);
	return found;
}

bool fs_in_pid_namespace(void)
{
	struct stat namespace;

	return !stat("/proc/self/ns/pid", &namespace) && namespace.st_ino != HOST_PID_NAMESPACE;
}
