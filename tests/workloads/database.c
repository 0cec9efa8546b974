/*
 * A stand-in for a database server that exports what a real one does. Build it with -rdynamic, and
 * with -DPOSTGRESQL, -DMYSQL, -DMARIADB or -DUNKNOWN_BUILD.
 */
#include <sys/wait.h>

#include "workload.h"

struct text {
	const char *start;
	size_t length;
};

struct connection {
	char before[1304];
	struct text text;
};

static struct connection connection;

/* They are exported, like all that a server has. */
void PostgresMain(void);
int thd_sql_command(void);
struct connection *_current_thd(void); /* NOLINT: the name is MariaDB's */
struct text *thd_query_string(struct connection *thd);
void in_statement(double duration);
void between_statements(double duration);

#ifdef POSTGRESQL

const char *debug_query_string;

KEEP void PostgresMain(void)
{
}

#else

/* Its size and alignment move the next variable. */
__thread char other_variable[13] __attribute__((aligned(64))) = { 1 };
#ifdef MYSQL
__thread struct connection *current_thd;
#else
static __thread struct connection *current_thd;
#endif

KEEP int thd_sql_command(void)
{
	return other_variable[0];
}

#endif

#ifdef MYSQL
struct text thd_query_unsafe(struct connection *thd) __asm__("_Z16thd_query_unsafeP3THD");

KEEP struct text thd_query_unsafe(struct connection *thd)
{
	return thd->text;
}
#endif

#if defined(MARIADB) || defined(UNKNOWN_BUILD)
KEEP struct connection *_current_thd(void) /* NOLINT: the name is MariaDB's */
{
#ifdef UNKNOWN_BUILD
	return pthread_getspecific(0);
#else
	return current_thd;
#endif
}

KEEP struct text *thd_query_string(struct connection *thd)
{
	return &thd->text;
}
#endif

static KEEP void set_statement(const char *text)
{
	connection.text = (struct text){ text, text ? strlen(text) : 0 };
#ifdef POSTGRESQL
	debug_query_string = text;
#else
	current_thd = &connection;
#endif
}

KEEP void in_statement(double duration)
{
	burn(duration);
}

KEEP void between_statements(double duration)
{
	burn(duration);
}

static void *serve(void *duration)
{
	set_statement(strdup("SELECT c FROM t WHERE id=42"));
	in_statement(*(double *)duration);
	set_statement(NULL);
	between_statements(*(double *)duration);
	return NULL;
}

static void run_thread(double duration)
{
	ready();
	pthread_join(start(serve, &duration), NULL);
}

static void run_fleet(double duration)
{
	ready();
	for (int i = 0; i < 8; i++) {
		if (fork() == 0) {
			serve(&duration);
			_exit(0);
		}
	}
	while (wait(NULL) > 0)
		;
}

/* The text ends with the last page of its mapping. */
static void run_blocked(double amount __attribute__((unused)))
{
	static const char text[] = "UPDATE t SET c='secret'";

	set_statement(memcpy(map_pages(1) + PAGE - sizeof(text), text, sizeof(text)));
	ready();
}

static void run_exec(double duration)
{
	ready();
	set_statement(strdup("SELECT 1"));
	in_statement(duration);
	execlp("sh", "sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done", NULL);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { { "thread", run_thread },
					     { "fleet", run_fleet },
					     { "blocked", run_blocked },
					     { "exec", run_exec },
					     {} };

	return run_mode(modes, argc, argv);
}
