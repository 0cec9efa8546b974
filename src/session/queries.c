#include "session/queries.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/fs.h"
#include "base/log.h"
#include "capture/record.h"
#include "capture/statements.h"
#include "query/database.h"

/* Past this many, as on a machine that builds programs, they are forgotten and examined anew. */
#define MAX_REMEMBERED 16384

static bool is_no_database(void *value, void *context UNUSED)
{
	const struct executable *executable = value;

	if (executable->location.dialect || executable->obstacle)
		return false;
	free(value);
	return true;
}

static void remember(struct queries *queries, const struct executable *executable)
{
	if (queries->executables.count >= MAX_REMEMBERED)
		table_prune(&queries->executables, is_no_database, NULL);
	table_put(&queries->executables, executable->key, xclone(executable, sizeof(*executable)));
}

static void refuse(struct queries *queries, struct executable *executable, const char *link,
		   const char *obstacle)
{
	char path[PATH_MAX] = "";

	executable->location = (struct statement_location){};
	executable->obstacle = obstacle;
	queries->has_explained = true;
	log_note("query is null for %s: %s",
		 readlink(link, path, sizeof(path) - 1) > 0 ? path : link, obstacle);
}

static void add_executable(struct queries *queries, struct executable found, const char *link)
{
	const struct program *program = &queries->run->capture.program;
	struct executable *known = table_get(&queries->executables, found.key);

	if (known) {
		if (known->obstacle ||
		    !memcmp(&known->location, &found.location, sizeof(found.location)))
			return;
		statements_remove_database(program, found.key);
		refuse(queries, known, link,
		       "another target's executable has the very same sizes, and differs");
		return;
	}
	if (found.obstacle)
		refuse(queries, &found, link, found.obstacle);
	else if (found.location.dialect &&
		 statements_add_database(program, found.key, &found.location))
		refuse(queries, &found, link, "the targets have too many different databases");
	queries->has_database |= found.location.dialect != DIALECT_NONE;
	remember(queries, &found);
}

static u64 identity_of(const struct stat *status)
{
	const u64 parts[] = { status->st_dev, status->st_ino, status->st_size,
			      status->st_ctim.tv_sec, status->st_ctim.tv_nsec };

	return hash_bytes(parts, sizeof(parts), 0);
}

/* The link leads to the file even if it is deleted, or in another mount namespace. */
static bool examine(struct queries *queries, u32 tid)
{
	AUTO_FREE char *link = xasprintf("/proc/%u/exe", tid);
	AUTO_CLOSE int fd = fs_checked(open(link, O_RDONLY | O_CLOEXEC));
	struct stat status;

	if (fd < 0 || fstat(fd, &status)) {
		queries->was_denied |= errno == EACCES || errno == EPERM;
		return false;
	}
	if (queries->files.count >= MAX_REMEMBERED)
		table_clear(&queries->files, NULL);
	if (!table_put(&queries->files, identity_of(&status), queries))
		add_executable(queries, database_examine(fd), link);
	return true;
}

void queries_init(struct queries *queries, const struct run *run)
{
	const struct target *target = &run->target;
	struct ids pids = {};

	*queries = (struct queries){ .run = run };
	if (target->mode == FILTER_ALL)
		procfs_list(&pids, "/proc");
	else
		target_list_processes(target, &pids);
	array_for_each(pid, &pids.all) {
		if (!examine(queries, *pid))
			examine(queries, procfs_live_thread(*pid));
	}
	free(pids.all.items);
	/* Otherwise a server may yet start, and this waits for the end. */
	if (target_has_fixed_processes(target) && !target->command.argv) {
		queries_explain(queries);
		queries->has_explained = true;
	}
}

void queries_deinit(struct queries *queries)
{
	table_clear(&queries->files, NULL);
	table_clear(&queries->executables, free);
}

void queries_see_change(struct queries *queries, const struct change *change)
{
	if (queries->run && change->kind == CHANGE_EXEC &&
	    target_covers(&queries->run->target, change->pid))
		examine(queries, change->pid);
}

void queries_see_record(struct queries *queries, const struct record *record)
{
	if (!record->has_statement)
		return;

	const struct statement *statement = record_statement(record);

	if (statement->dialect || !statement->executable || record->pid == queries->given_up_pid ||
	    table_get(&queries->executables, statement->executable))
		return;
	if (!examine(queries, record->tid) ||
	    !table_get(&queries->executables, statement->executable))
		queries->given_up_pid = record->pid;
}

void queries_explain(const struct queries *queries)
{
	if (!queries->run || queries->has_database || queries->has_explained)
		return;
	if (queries->was_denied)
		log_note(
			"query is null: not permitted to read the target's executable: add CAP_SYS_PTRACE, or use sudo");
	else
		log_note("query is null: no target is a MariaDB, MySQL or PostgreSQL server");
}
