#include "cli/help.h"

#define COLUMNS 80
#define FORMATS_GO_HERE "\1"
#define KEYS_GO_HERE "\2"

#define TARGET_HELP \
	"Target:  -p PID[,PID] [--children]   -t TID[,TID]   --cgroup PATH   -a   -- CMD\n"
#define OUTPUT_HELP                                                                     \
	"  -o FILE           the extension picks the format; .gz or .zst; repeatable\n" \
	"  --format F    " FORMATS_GO_HERE "\n"
#define CHOICE_HELP                                                                        \
	"  --by KEY[,KEY]    group by keys or fields; 'tgprof report --help' lists them\n" \
	"  --where 'period>1ms && comm~db*', --focus FUNC, --ignore FUNC     filters\n"
#define CONTEXT_HELP \
	"  --wakers, --queries   who ended each sleep; the SQL that each thread was in\n"
#define DATA_HELP \
	"  --types, --sites, --debuginfod   data's type; its allocator; fetch debug files\n"

static const char record_help[] =
	"Examples:\n"
	"  tgprof -p 812 -d 10 -o cpu.html             a flame graph of every thread\n"
	"  tgprof -p 812 -e mem_loads | jq             the data that time goes to\n"
	"  tgprof --cgroup /sys/fs/cgroup/db -e off-cpu -o waits.svg   where it waits\n"
	"  tgprof -p 812 -e off-cpu/freq=99/ --by query,waker    sampled: behind whom\n"
	"  tgprof -e 'syscall:*' --by event -- make    how long each system call takes\n"
	"\n" TARGET_HELP
	"  -e EVENT[,EVENT]  cpu-clock (default), alloc, leaks...; see 'tgprof list'\n"
	"    syscall:NAME, call:FILE:FUNC[path:string,_,n:int], call:kernel:FUNC and\n"
	"    usdt:FILE:NAME[sql:string]; the first three time each call\n"
	"  -F HZ, -c N, -d TIME   samples a second; one in N events; stop after 10, 2m\n"
	"  -g, --lines       call stacks; source lines and inlined functions\n" CONTEXT_HELP
		DATA_HELP OUTPUT_HELP CHOICE_HELP "\n"
	"Commands, each with its own --help:\n"
	"  stat  count events    top     live table       report  read saved samples\n"
	"  list  show events     doctor  check this machine\n"
	"'man tgprof' has the rest: --summary, --unwind, --min-block, --buffer...\n";

static const char stat_help[] =
	"Examples:\n"
	"  tgprof stat -p 812 -d 10                     a useful set, over every thread\n"
	"  tgprof stat -p 812 -e cs,faults --by thread  which threads switch and fault\n"
	"  tgprof stat -e '{cycles,instructions}' -I 1 -- make     each second\n"
	"\n" TARGET_HELP "  -e EVENT[,EVENT]  what to count; {a,b} are counted together\n"
	"  -d TIME, -I TIME  stop after this time; report after each interval\n"
	"  --by thread       a row for each thread, even one that has exited\n"
	"  -o FILE, --format json|table\n";

static const char top_help[] =
	"Examples:\n"
	"  tgprof top -p 812                  the hottest functions and threads\n"
	"  tgprof top -a -e page-faults       who is faulting\n"
	"  tgprof top -p 812 -e off-cpu/freq=99/ --by query,waker    who waits for whom\n"
	"\n" TARGET_HELP
	"  -e EVENT[,EVENT], -F HZ, -c N, -d TIME     as for 'tgprof'\n" CONTEXT_HELP CHOICE_HELP
	"\n"
	"Keys:  f functions   t threads   d files   n thread names   e next event\n"
	"       b --by   arrows and Enter pick a thread   Esc all threads   q quit\n";

static const char report_help[] =
	"Examples:\n"
	"  tgprof report run.json.gz -o run.html        a page to explore\n"
	"  tgprof report run.json --tid 840 -o one.svg  one thread's flame graph\n"
	"  tgprof report new.json --diff old.json       what has changed\n"
	"  tgprof report perf.data -o perf.svg          what perf recorded\n"
	"  tgprof report run.json --where 'cpu==0' --by comm,sym\n"
	"\n" OUTPUT_HELP "  --by KEY[,KEY]    table rows, flame graph roots or pprof labels\n"
	"  --where EXPR      KEY OP VALUE with == != < <= > >= ~, and && || ( )\n"
	"  --focus GLOB, --ignore GLOB   keep, or drop, samples with such a frame\n"
	"  --pid, --tid, --comm, --event LIST    only these; names take wildcards\n"
	"  --from TIME, --to TIME        90s, -5m, 15:29:05, ISO 8601 or Unix seconds\n"
	"  --lines           add source lines and inlined functions from the binaries\n"
	"  --debuginfod      fetch missing debug files from DEBUGINFOD_URLS\n"
	"  --diff BASE       compare with another recording, as table, svg or folded\n"
	"  --scale total|N   scale the base to the same total, or by a factor\n"
	"\n"
	"Keys, beside any field's name:\n" KEYS_GO_HERE;

static const char list_help[] =
	"Examples:\n"
	"  tgprof list              every event that this machine has\n"
	"  tgprof list fault        those whose names contain 'fault'\n"
	"  tgprof list 'sched:*'    the scheduler's tracepoints, with their fields\n";

static const char doctor_help[] =
	"Examples:\n"
	"  tgprof doctor        what works here for this user, and how to fix the rest\n";

static const char *help_text(enum subcommand command)
{
	switch (command) {
	case COMMAND_STAT:
		return stat_help;
	case COMMAND_TOP:
		return top_help;
	case COMMAND_REPORT:
		return report_help;
	case COMMAND_LIST:
		return list_help;
	case COMMAND_DOCTOR:
		return doctor_help;
	default:
		return record_help;
	}
}

static void add_keys(struct buffer *out)
{
	struct buffer keys = {};
	size_t column = 0;

	selector_list_keys(&keys);
	for (char *rest = buffer_text(&keys); rest;) {
		const char *word = strsep(&rest, " ");

		if (column + 1 + strlen(word) > COLUMNS) {
			buffer_add_char(out, '\n');
			column = 0;
		}
		buffer_printf(out, "%s%s", column ? " " : "  ", word);
		column += strlen(word) + (column ? 1 : 2);
	}
	buffer_add_char(out, '\n');
	free(keys.data);
}

void help_print(enum subcommand command, FILE *stream)
{
	struct buffer out = {};

	for (const char *at = help_text(command); *at; at++) {
		if (*at == *FORMATS_GO_HERE)
			format_list_names(&out);
		else if (*at == *KEYS_GO_HERE)
			add_keys(&out);
		else
			buffer_add_char(&out, *at);
	}
	fputs(buffer_text(&out), stream);
	free(out.data);
}
