#include "proc/file.h"

#include <fcntl.h>

#include "base/fs.h"

/* Long enough for a program that is run again and again to be parsed only once. */
#define KEEP_UNUSED_NS (5 * NS_PER_SEC)
#define DELETED_SUFFIX " (deleted)"

void files_init(struct files *files, struct host *host, size_t max_open)
{
	*files = (struct files){ .host = host, .max_open = max_open };
}

static void file_destroy(struct files *files, struct file *file)
{
	attachment_clear(&file->module);
	root_put(file->root);
	files->open_count -= file->fd >= 0;
	close_fd(&file->fd);
	free(file->build_id);
	free(file->path);
	free(file);
}

static bool same_content(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static bool held_unchanged(const struct file *file)
{
	struct stat status;

	return file->fd >= 0 && !fstat(file->fd, &status) && same_content(&status, &file->status);
}

static int locate(struct files *files, const struct file *file, const struct file_view *view,
		  struct stat *status, struct root **root)
{
	const struct file_request request = { .path = file->path,
					      .device = file->device,
					      .inode = file->inode,
					      .build_id = file->build_id,
					      .tid = view->tid,
					      .start = view->start,
					      .end = view->end };

	*root = NULL;
	return files->host->locate_file(files->host, &request, status, root);
}

/* Takes over `located` and the reference to `root`. */
static void adopt(struct files *files, struct file *file, int located, const struct stat *status,
		  struct root *root)
{
	bool has_room = files->open_count + files->host->roots.all.count < files->max_open;

	file->was_found = true;
	file->status = *status;
	file->root = has_room || (root && root->references > 1) ? root : NULL;
	if (!file->root)
		root_put(root);
	if (has_room)
		file->fd = open_located(take_fd(&located));
	files->open_count += file->fd >= 0;
	close_fd(&located);
}

static struct file *add_file(struct files *files, const struct file *wanted, u64 key)
{
	struct file *file = xclone(wanted, sizeof(*wanted));

	file->path = xstrdup(wanted->path);
	file->build_id = wanted->build_id ? xstrdup(wanted->build_id) : NULL;
	file->older = table_put(&files->by_report, key, file);
	return file;
}

/* While a file is held, no other can have its numbers, unless stat shows other ones than a mapping.
 */
static bool is_surely_same(const struct file *file)
{
	return file->status.st_dev == file->device && file->status.st_ino == file->inode &&
	       held_unchanged(file);
}

/* An inode number is reused, and a file can be rewritten in place, so only stat tells identity. */
static struct file *find_version(struct files *files, const struct file *wanted, u64 key,
				 const struct file_view *view)
{
	struct file *file = table_get(&files->by_report, key);
	struct stat status;
	struct root *root;

	if (file && is_surely_same(file))
		return file;

	int located = locate(files, wanted, view, &status, &root);

	if (located < 0) {
		root_put(root);
		return file && (!file->was_found || held_unchanged(file)) ?
			       file :
			       add_file(files, wanted, key);
	}
	for (struct file *version = file; version; version = version->older) {
		if (version->was_found && same_content(&version->status, &status)) {
			root_put(root);
			close(located);
			return version;
		}
	}
	if (!file || file->was_found || file->module.data)
		file = add_file(files, wanted, key);
	adopt(files, file, located, &status, root);
	return file;
}

struct file *file_get(struct files *files, const struct reported_mapping *mapping, u32 tid)
{
	size_t length = strlen(mapping->path) -
			(has_suffix(mapping->path, DELETED_SUFFIX) ? strlen(DELETED_SUFFIX) : 0);
	AUTO_FREE char *path = xstrndup(mapping->path, length);
	const struct file wanted = { .path = path,
				     .device = mapping->device,
				     .inode = mapping->inode,
				     .build_id = (char *)mapping->build_id,
				     .fd = -1 };
	const struct file_view view = { tid, mapping->start, mapping->end };
	u64 key = hash_bytes(path, length, hash_bytes(&wanted.inode, sizeof(u64), wanted.device));

	if (mapping->build_id)
		key = hash_bytes(mapping->build_id, strlen(mapping->build_id), key);
	if (mapping->executable && files->host->files_can_vanish)
		return file_ref(find_version(files, &wanted, key, &view));
	return file_ref(table_get(&files->by_report, key) ?: add_file(files, &wanted, key));
}

int file_open(struct files *files, struct file *file, const struct file_view *view)
{
	struct stat status;
	struct root *root;

	if (file->fd >= 0)
		return held_unchanged(file) ? fs_checked(fcntl(file->fd, F_DUPFD_CLOEXEC, 0)) : -1;

	int located = locate(files, file, view, &status, &root);

	if (located >= 0 && !file->was_found) {
		adopt(files, file, fs_checked(fcntl(located, F_DUPFD_CLOEXEC, 0)), &status, root);
		return open_located(located);
	}
	root_put(root);
	if (located >= 0 && !same_content(&status, &file->status))
		close_fd(&located);
	return open_located(located);
}

/* Returns what is left of a chain of versions. */
static struct file *sweep_versions(struct files *files, struct file *newest, u64 now)
{
	for (struct file **link = &newest; *link;) {
		struct file *file = *link;

		file->unused_since = file->references ? 0 : file->unused_since ?: now;
		/* Of a file that was never parsed, nothing is worth keeping. */
		if (file->references ||
		    (file->module.data && now - file->unused_since < KEEP_UNUSED_NS)) {
			link = &file->older;
		} else {
			*link = file->older;
			file_destroy(files, file);
		}
	}
	return newest;
}

void files_sweep(struct files *files, u64 now)
{
	struct table kept = {};

	table_for_each(slot, &files->by_report) {
		struct file *newest = sweep_versions(files, slot->value, now);

		if (newest)
			table_put(&kept, slot->key, newest);
	}
	table_clear(&files->by_report, NULL);
	files->by_report = kept;
}

void files_deinit(struct files *files)
{
	table_for_each(slot, &files->by_report) {
		for (struct file *file = slot->value, *older; file; file = older) {
			older = file->older;
			file_destroy(files, file);
		}
	}
	table_clear(&files->by_report, NULL);
}
