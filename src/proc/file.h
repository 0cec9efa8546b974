/* The files that targets map, shared by identity and held open so that they cannot vanish. */
#pragma once

#include "base/table.h"
#include "proc/host.h"

/* Something that a later stage keeps for as long as its owner lives. */
struct attachment {
	void *data;
	void (*destroy)(void *data);
};

static inline void attachment_clear(struct attachment *attachment)
{
	if (attachment->data)
		attachment->destroy(attachment->data);
	*attachment = (struct attachment){};
}

struct file {
	char *path;	   /* as the target sees it */
	u64 device, inode; /* as the kernel reported them */
	char *build_id;	   /* as the input reported it, or NULL */
	u32 references;
	u64 unused_since;
	struct file *older; /* an earlier file with the same path and inode number */

	bool was_found; /* the members below are valid */
	struct stat status;
	struct root *root; /* may be NULL */
	int fd;		   /* -1 when descriptors ran short */

	struct attachment module;
};

struct files {
	struct host *host;
	struct table by_report;
	size_t open_count, max_open;
};

/* Where a thread has the file mapped, which is the surest way to reach it. */
struct file_view {
	u32 tid;
	u64 start, end;
};

void files_init(struct files *files, struct host *host, size_t max_open);
void files_deinit(struct files *files);

/* Returns a reference. Where files can vanish, one that is mapped as code is opened at once. */
struct file *file_get(struct files *files, const struct reported_mapping *mapping, u32 tid);

static inline struct file *file_ref(struct file *file)
{
	if (file)
		file->references++;
	return file;
}

static inline void file_put(struct file *file)
{
	if (file)
		file->references--;
}

/* Returns a descriptor to close, or -1 if the file is gone or has been written to since. */
int file_open(struct files *files, struct file *file, const struct file_view *view);

/* Frees the files that nothing has mapped for a while. */
void files_sweep(struct files *files, u64 now);
