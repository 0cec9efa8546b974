#include "symbol/downloads.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <termios.h>

#include "base/log.h"
#include "base/reach.h"
#include "base/stop.h"
#include "base/thread.h"
#include "symbol/builds.h"

#define MAX_THREADS 8
/* Enough for the cache, or a server nearby. The standby thread drains the rings meanwhile. */
#define LIVE_PATIENCE_NS (300 * NS_PER_MS)
/* Once a run has ended, silence for this long gives the rest up. */
#define STALL_NS (2 * NS_PER_SEC)
/* libdebuginfod asks once a second whether to go on. */
#define CANCEL_NS (1200 * NS_PER_MS)
#define PROGRESS_EVERY_NS NS_PER_SEC
#define NAP_US 1000

enum download_state {
	QUEUED,
	RUNNING,
	ARRIVED,
	FAILED
};

struct download {
	enum download_kind kind;
	char *build_id, *name;
	bool has_thread, was_missed;
	pthread_t thread;

	atomic_bool is_cancelled;
	atomic_long bytes;
	_Atomic enum download_state state;
	/* The thread's, until the state is past RUNNING. */
	char *path;
	int error;
};

struct downloads {
	bool is_live, shows_progress;
	u64 patience, progress_due;
	struct pool keys;
	ARRAY(struct download *) all; /* by key */
	size_t ended, polled;
	long bytes;
};

/* With libcurl it takes longer to load than the rest of tgprof takes to start. */
static struct {
	typeof(debuginfod_begin) *begin;
	typeof(debuginfod_end) *end;
	typeof(debuginfod_find_debuginfo) *find_debuginfo, *find_executable;
	typeof(debuginfod_set_progressfn) *set_progressfn;
} library;

static __thread struct download *own_download;

#define LOAD(handle, name) (library.name = dlsym(handle, "debuginfod_" #name))

int downloads_check(void)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR) ?: "";

	if (!urls[strspn(urls, " ")])
		return log_error(
			"--debuginfod needs a server: set DEBUGINFOD_URLS to its address, and note that sudo drops it unless given --preserve-env=DEBUGINFOD_URLS");

	void *handle = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY);

	if (!handle || !LOAD(handle, begin) || !LOAD(handle, end) ||
	    !LOAD(handle, find_debuginfo) || !LOAD(handle, find_executable) ||
	    !LOAD(handle, set_progressfn))
		return log_error("--debuginfod needs libdebuginfod (Debian: libdebuginfod1): %s",
				 dlerror());
	return 0;
}

struct downloads *downloads_create(bool is_live)
{
	const struct downloads downloads = { .is_live = is_live,
					     .shows_progress = isatty(STDERR_FILENO),
					     .patience = LIVE_PATIENCE_NS };

	return downloads_check() ? NULL : xclone(&downloads, sizeof(downloads));
}

static int on_progress(debuginfod_client *client UNUSED, long bytes, long total UNUSED)
{
	own_download->bytes = bytes;
	return own_download->is_cancelled;
}

static char *cache_directory(void)
{
	const char *chosen = getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR), *home = getenv("HOME") ?: "",
		   *caches = getenv("XDG_CACHE_HOME");
	AUTO_FREE char *old = xasprintf("%s/.debuginfod_client_cache", home);

	if (chosen || !access(old, F_OK))
		return xstrdup(chosen ?: old);
	if (caches && *caches)
		return xasprintf("%s/debuginfod_client", caches);
	return xasprintf("%s/.cache/debuginfod_client", home);
}

/* libdebuginfod 0.188 caches a cancelled download as a file that no server has, for ten minutes. */
static void forget_miss(const struct download *download)
{
	AUTO_FREE char *cache = cache_directory();
	AUTO_FREE char *path =
		xasprintf("%s/%s/%s", cache, download->build_id,
			  download->kind == DOWNLOAD_BINARY ? "executable" : "debuginfo");
	struct stat status;

	if (!lstat(path, &status) && !status.st_size)
		unlink(path);
}

static void *fetch(void *argument)
{
	struct download *download = own_download = argument;
	debuginfod_client *client = library.begin();
	int fd = -ENOMEM;

	if (client) {
		library.set_progressfn(client, on_progress);
		fd = (download->kind == DOWNLOAD_BINARY ? library.find_executable :
							  library.find_debuginfo)(
			client, (const u8 *)download->build_id, 0, &download->path);
		library.end(client);
	}
	if (fd >= 0)
		close(fd);
	else if (download->is_cancelled)
		forget_miss(download);
	download->error = fd < 0 ? -fd : 0;
	download->state = fd < 0 ? FAILED : ARRIVED;
	return NULL;
}

static bool has_ended(const struct download *download)
{
	return download->state > RUNNING;
}

bool download_has_arrived(const struct download *download)
{
	return download->state == ARRIVED;
}

static void start(struct download *download)
{
	download->state = RUNNING;
	download->has_thread = thread_start(&download->thread, fetch, download);
	if (!download->has_thread) {
		download->error = EAGAIN;
		download->state = FAILED;
	}
}

/* A program that draws the whole screen, as `top` does, takes the terminal out of line mode. */
static bool terminal_takes_lines(void)
{
	struct termios modes;

	return !tcgetattr(STDERR_FILENO, &modes) && modes.c_lflag & ICANON;
}

/* In whole lines, since a run has a progress line of its own. */
static void show_progress(struct downloads *downloads)
{
	u64 now = clock_ns(CLOCK_MONOTONIC);

	if (downloads->ended == downloads->all.count) {
		downloads->progress_due = 0;
	} else if (!downloads->progress_due) {
		downloads->progress_due = now + PROGRESS_EVERY_NS / 2;
	} else if (now >= downloads->progress_due && terminal_takes_lines()) {
		downloads->progress_due = now + PROGRESS_EVERY_NS;
		log_note("debuginfod: %zu of %zu files done, %.1f MB fetched", downloads->ended,
			 downloads->all.count, (double)downloads->bytes / MIB);
	}
}

/* Starts what is queued, and counts what has happened. */
static void tend(struct downloads *downloads)
{
	size_t running = 0;

	downloads->ended = downloads->bytes = 0;
	array_for_each(each, &downloads->all) {
		struct download *download = *each;

		if (download->state == QUEUED && running < MAX_THREADS)
			start(download);
		if (download->has_thread && has_ended(download)) {
			pthread_join(download->thread, NULL);
			download->has_thread = false;
		}
		running += download->state == RUNNING;
		downloads->ended += has_ended(download);
		downloads->bytes += download->bytes;
	}
	if (downloads->shows_progress)
		show_progress(downloads);
}

bool downloads_poll(struct downloads *downloads)
{
	size_t before = downloads->polled;

	tend(downloads);
	downloads->polled = downloads->ended;
	return downloads->ended != before;
}

static void wait_for(struct downloads *downloads, const struct download *download)
{
	u64 began = clock_ns(CLOCK_MONOTONIC), waited = 0;

	for (tend(downloads); !has_ended(download) && !stop_requested() &&
			      (!downloads->is_live || waited < downloads->patience);
	     tend(downloads)) {
		usleep(NAP_US);
		waited = clock_ns(CLOCK_MONOTONIC) - began;
	}
	downloads->patience -= MIN(waited, downloads->patience);
}

static struct download *request(struct downloads *downloads, enum download_kind kind,
				const char *build_id, const char *name)
{
	AUTO_FREE char *key = xasprintf("%d %s", kind, build_id);
	u32 id = pool_add_text(&downloads->keys, key);

	if (id == downloads->all.count) {
		struct download *download = xcalloc(1, sizeof(*download));

		download->kind = kind;
		download->build_id = xstrdup(build_id);
		download->name = xstrdup(name);
		array_push(&downloads->all, download);
		wait_for(downloads, download);
	}
	return downloads->all.items[id];
}

int downloads_open(struct downloads *downloads, enum download_kind kind, const char *build_id,
		   const char *name, struct download **awaited)
{
	/* It becomes part of a URL and of a path. */
	if (!downloads || !build_id || !*build_id || build_id[strspn(build_id, "0123456789abcdef")])
		return -1;

	struct download *download = request(downloads, kind, build_id, name);

	if (!has_ended(download)) {
		download->was_missed = true;
		if (awaited)
			*awaited = download;
		return -1;
	}
	if (!download_has_arrived(download))
		return -1;

	int fd = open(download->path, O_RDONLY | O_CLOEXEC);

	if (fd >= 0 && (fd = build_keep_if_matching(fd, build_id)) < 0) {
		/* Else the cache would give the same answer for a week. */
		unlink(download->path);
		download->error = ENOEXEC;
		download->state = FAILED;
	}
	return fd;
}

static void finish_transfers(struct downloads *downloads)
{
	u64 moved_at = clock_ns(CLOCK_MONOTONIC);

	tend(downloads);
	while (downloads->ended < downloads->all.count && !stop_requested() &&
	       clock_ns(CLOCK_MONOTONIC) - moved_at < STALL_NS) {
		long before = downloads->bytes;

		usleep(10 * NAP_US);
		tend(downloads);
		if (downloads->bytes != before)
			moved_at = clock_ns(CLOCK_MONOTONIC);
	}
}

/* Returns what went wrong, or NULL. */
static const char *trouble_with(const struct download *download)
{
	if (!has_ended(download))
		return "gave up waiting for";
	if (download_has_arrived(download))
		return download->was_missed ?
			       "some samples came too early for these, which are now in the cache" :
			       NULL;
	if (download->error == ENOEXEC)
		return "the server sent a file of another build for";
	return download->error == ENOENT ? "no server has" : strerror(download->error);
}

static void report_troubles(const struct downloads *downloads)
{
	struct pool troubles = {};
	ARRAY(struct pool) names = {};

	array_for_each(each, &downloads->all) {
		const char *trouble = trouble_with(*each);

		if (!trouble)
			continue;

		u32 id = pool_add_text(&troubles, trouble);

		pool_add_text(array_reach(&names, id), (*each)->name);
	}
	for (u32 i = 0; i < names.count; i++) {
		AUTO_FREE char *list = build_list_paths(&names.items[i]);

		log_note("debuginfod: %s: %s", (const char *)pool_get(&troubles, i), list);
		pool_clear(&names.items[i]);
	}
	pool_clear(&troubles);
	free(names.items);
}

void downloads_destroy(struct downloads *downloads)
{
	if (!downloads)
		return;
	finish_transfers(downloads);
	report_troubles(downloads);
	array_for_each(each, &downloads->all)
		(*each)->is_cancelled = true;

	u64 end = clock_ns(CLOCK_REALTIME) + CANCEL_NS;
	const struct timespec deadline = { .tv_sec = (time_t)(end / NS_PER_SEC),
					   .tv_nsec = (long)(end % NS_PER_SEC) };

	array_for_each(each, &downloads->all) {
		struct download *download = *each;

		/* One that is stuck, as in a name lookup, keeps its memory until we exit. */
		if (download->has_thread && pthread_timedjoin_np(download->thread, NULL, &deadline))
			continue;
		free(download->build_id);
		free(download->name);
		free(download->path);
		free(download);
	}
	pool_clear(&downloads->keys);
	free(downloads->all.items);
	free(downloads);
}
