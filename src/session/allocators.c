#include "session/allocators.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/match.h"
#include "base/pool.h"
#include "probe/exits.h"
#include "probe/find.h"
#include "probe/patch.h"
#include "session/binaries.h"
#include "session/functions.h"

#define MAX_ALLOCATORS 32

static const char *const libraries[] = {
	"libc.so*",	    "libc-*.so",	"ld-musl-*", "libjemalloc*.so*",
	"libtcmalloc*.so*", "libmimalloc*.so*", NULL
};

/* Patterns for symbols. A jemalloc that is linked in may have je_ before its names. */
static const struct allocator_function {
	const char *name;
	enum allocator_call call;
} functions[] = {
	{ "malloc", TAKES_SIZE },
	{ "valloc", TAKES_SIZE },
	{ "pvalloc", TAKES_SIZE },
	{ "mallocx", TAKES_SIZE },
	{ "malloc_with_usize", TAKES_SIZE },
	{ "calloc", TAKES_COUNT },
	{ "calloc_with_usize", TAKES_COUNT },
	{ "realloc", TAKES_OLD },
	{ "rallocx", TAKES_OLD },
	{ "realloc_with_usize", TAKES_OLD },
	{ "memalign", TAKES_ALIGNMENT },
	{ "aligned_alloc", TAKES_ALIGNMENT },
	{ "posix_memalign", GIVES_THROUGH },
	{ "free", FREES },
	{ "free_*sized", FREES },
	{ "free_with_usize", FREES },
	{ "dallocx", FREES },
	{ "sdallocx", FREES },
	/* new and delete, where they do not just call the above. */
	{ "_Zn[wa]m*", TAKES_SIZE },
	{ "_Zd[la]Pv*", FREES },
};

struct finder {
	struct event *event;
	bool may_replace_returns;
	struct pool seen; /* files, by device and inode */
	size_t allocator_count;
};

static bool has_symbol(const struct binary *binary, const char *name)
{
	array_for_each(function, &binary->image->functions.all) {
		if (streq(after_prefix(function->name, "je_") ?: function->name, name))
			return true;
	}
	return false;
}

static const struct allocator_function *function_named(const char *symbol, bool has_own_new)
{
	AUTO_FREE char *name = xstrndup(symbol, strcspn(symbol, "@"));

	/* Placement new and delete allocate nothing. */
	if (after_prefix(name, "_Z") &&
	    (!has_own_new || has_suffix(name, "mPv") || has_suffix(name, "PvS_")))
		return NULL;
	for (size_t i = 0; !strchr(name, '.') && i < ARRAY_SIZE(functions); i++) {
		if (!fnmatch(functions[i].name, after_prefix(name, "je_") ?: name, 0))
			return &functions[i];
	}
	return NULL;
}

/* Most symbols are ruled out here, which is quicker than by the patterns. */
static bool may_be_allocators(const char *symbol)
{
	return strstr(symbol, "alloc") || strstr(symbol, "memalign") || strstr(symbol, "free") ||
	       after_prefix(symbol, "_Zn") || after_prefix(symbol, "_Zd");
}

/*
 * Nothing unwinds or leaves the stack from within glibc's allocator, so the return probe is safe
 * there. Other allocators throw, and take backtraces of their own.
 */
static int add_functions(struct finder *finder, const struct binary *binary)
{
	bool is_glibc = has_symbol(binary, "malloc_trim") && has_symbol(binary, "malloc_info") &&
			!has_symbol(binary, "mallctl");
	enum return_probe return_probe =
		is_glibc && finder->may_replace_returns ? RETURN_PROBE_IS_SAFE : NO_RETURN_PROBE;
	struct probe_points points = {};
	const char *objection = NULL;
	u64 previous = 0;

	array_for_each(symbol, &binary->image->functions.all) {
		const struct allocator_function *function =
			may_be_allocators(symbol->name) ? function_named(symbol->name, !is_glibc) :
							  NULL;

		if (!function || symbol->start == previous)
			continue;
		previous = symbol->start;
		objection = function->call == FREES ?
				    exits_find_start(&points, binary, symbol->start) :
				    exits_find(&points, binary, symbol->start, return_probe);
		if (objection) {
			log_note("cannot probe %s in %s: %s", symbol->name, binary->image->path,
				 objection);
			break;
		}
		functions_add_sites(finder->event, binary, &points,
				    allocator_function(finder->event->sites.count, function->call));
	}
	free(points.all.items);
	return objection ? -1 : 0;
}

/* `tid` is a thread that sees the file at that path. */
static int add_file(struct finder *finder, u32 tid, const char *path)
{
	struct binary binary;
	struct stat status;
	int result = 0;

	if (binary_try_open(&binary, path, tid) && !fstat(binary.fd, &status)) {
		const u64 identity[] = { status.st_dev, status.st_ino };
		size_t known = finder->seen.all.count;

		if (pool_add(&finder->seen, identity, sizeof(identity)) == known &&
		    gelf_getclass(binary.image->elf) == ELFCLASS64 &&
		    has_symbol(&binary, "malloc") && has_symbol(&binary, "free")) {
			result =
				++finder->allocator_count > MAX_ALLOCATORS ?
					log_error(
						"the target has more than %d allocators: choose fewer processes",
						MAX_ALLOCATORS) :
					add_functions(finder, &binary);
			binary.fd = -1; /* the sites name it */
		}
	}
	image_destroy(binary.image);
	close_fd(&binary.fd);
	return result;
}

/* Its program is the first file that it has mapped to run. */
static int add_process(struct finder *finder, u32 tid, struct pool *mapped, bool takes_program)
{
	AUTO_FREE char *maps = fs_read("/proc/%u/maps", tid);
	struct reported_mapping mapping = {};

	for (char *rest = maps; procfs_next_code_file(&rest, &mapping);) {
		const u64 identity[] = { mapping.device, mapping.inode };
		size_t known = mapped->all.count;
		bool is_candidate = takes_program || is_like_any(basename(mapping.path), libraries);

		takes_program = false;
		if (is_candidate && pool_add(mapped, identity, sizeof(identity)) == known &&
		    add_file(finder, tid, mapping.path))
			return -1;
	}
	return 0;
}

/* Which libraries a program will load is not known before it runs, so all that are installed count.
 */
static int add_installed(struct finder *finder, const struct target *target, struct pool *mapped)
{
	AUTO_GLOB glob_t installed =
		fs_glob("/usr/{lib/*-linux-gnu,lib64,local/lib}/lib{je,tc,mi}malloc*.so.*");
	AUTO_FREE char *preloaded = xstrdup(getenv("LD_PRELOAD") ?: "");
	u32 own = getpid();
	int result = add_process(finder, own, mapped, false);

	if (!result && target->command.argv)
		result = add_file(finder, own, target->command.argv[0]);
	for (size_t i = 0; i < installed.gl_pathc && !result; i++)
		result = add_file(finder, own, installed.gl_pathv[i]);
	for (char *rest = preloaded; rest && *rest && !result;)
		result = add_file(finder, own, strsep(&rest, " :"));
	return result;
}

static int add_target(struct finder *finder, const struct target *target)
{
	struct pool mapped = {};
	struct ids pids = {};
	int result = 0;

	if (!target->command.argv)
		target_list_processes(target, &pids);
	if (target->mode == FILTER_ALL)
		procfs_list(&pids, "/proc");
	for (size_t i = 0; i < pids.all.count && !result; i++) {
		u32 tid = procfs_live_thread(pids.all.items[i]);

		if (tid && pids.all.items[i] != (u32)getpid())
			result = add_process(finder, tid, &mapped, true);
	}
	if (!result && !pids.all.count)
		result = add_installed(finder, target, &mapped);
	free(pids.all.items);
	pool_clear(&mapped);
	return result;
}

int allocators_resolve(struct event_list *events, const struct target *target)
{
	struct finder finder = { .may_replace_returns = functions_may_replace_returns(events) };

	array_for_each(event, &events->events) {
		if (event->kind->is_allocation && !finder.event)
			finder.event = event;
	}

	int result = finder.event ? add_target(&finder, target) : 0;

	if (finder.event && !result && !finder.allocator_count)
		log_note(
			"%s sees only mmap, as no file of the target has a function named malloc: a static program needs its symbols",
			finder.event->name);
	if (!result && finder.allocator_count && !target_has_fixed_processes(target))
		log_note(
			"until the run ends, every process that shares the target's allocator is slowed too; -p without --children spares them");
	pool_clear(&finder.seen);
	return result;
}
