#include "base/fs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/buffer.h"

#define FORMAT_PATH(path, format)                            \
	do {                                                 \
		va_list args;                                \
		va_start(args, format);                      \
		vsnprintf(path, sizeof(path), format, args); \
		va_end(args);                                \
	} while (0)

static char *read_whole(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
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

glob_t fs_glob(const char *pattern_format, ...)
{
	char pattern[PATH_MAX];
	glob_t found = {};

	FORMAT_PATH(pattern, pattern_format);
	glob(pattern, 0, NULL, &found);
	return found;
}
