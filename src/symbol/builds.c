#include "symbol/builds.h"

#include "symbol/elf.h"

#define MAX_LISTED_PATHS 5

bool build_id_matches(const char *recorded, const char *actual)
{
	if (!recorded || !actual)
		return false;
	if (streq(recorded, actual))
		return true;

	size_t length = strnlen(actual, (size_t)2 * BUILD_ID_BYTES);

	return !strncmp(recorded, actual, length) &&
	       !recorded[length + strspn(recorded + length, "0")];
}

int build_open_cached(const struct root *root, const char *build_id, const char *name)
{
	const char *home = getenv("HOME");
	struct stat status;

	if (!home || !build_id || strlen(build_id) <= 2 ||
	    build_id[strspn(build_id, "0123456789abcdef")])
		return -1;

	AUTO_FREE char *entry =
		xasprintf("%s/.debug/.build-id/%.2s/%s", home, build_id, build_id + 2);
	AUTO_FREE char *path = xasprintf("%s/%s", entry, name);
	int located = root_locate(root, path, 0, &status);

	/* In old versions of perf the entry is the file itself. */
	return open_located(located >= 0 ? located : root_locate(root, entry, 0, &status));
}

int build_keep_if_matching(int fd, const char *build_id)
{
	Elf *elf = elf_open(fd);
	AUTO_FREE char *actual = elf ? elf_build_id(elf) : NULL;

	elf_end(elf);
	if (!build_id_matches(build_id, actual))
		close_fd(&fd);
	return fd;
}

int build_open_at(const struct root *root, const char *path, const char *build_id)
{
	struct stat status;

	return build_keep_if_matching(open_located(root_locate(root, path, 0, &status)), build_id);
}

/* The cache holds hard links, which change with a file that is rewritten, so it is checked too. */
int build_open(const struct root *root, const char *path, const char *build_id)
{
	int fd = build_keep_if_matching(build_open_cached(root, build_id, "elf"), build_id);

	if (fd >= 0)
		return fd;
	return build_open_at(root, path, build_id);
}

char *build_list_paths(const struct pool *paths)
{
	struct buffer list = {};

	for (u32 i = 0; i < MIN(paths->all.count, MAX_LISTED_PATHS); i++)
		buffer_printf(&list, "%s%s", i ? ", " : "", (const char *)pool_get(paths, i));
	if (paths->all.count > MAX_LISTED_PATHS)
		buffer_printf(&list, " and %zu more", paths->all.count - MAX_LISTED_PATHS);
	return buffer_text(&list);
}
