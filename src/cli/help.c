#include "cli/help.h"

#define TARGET_HELP \
	"Target:  -p PID[,PID] [--children]   -t TID[,TID]   --cgroup PATH   -a   -- CMD\n"
#define FORMAT_HELP                                                                     \
	"  -o FILE           the extension picks the format; .gz compresses\n"          \
	"  --format F        json, text, perf, table, folded, svg, html or pprof\n"     \
	"  --by KEY[,KEY]    table rows or flame graph roots: process, thread, comm,\n" \
	"                    cgroup, sym, dso, line, region, page, cacheline, data, node\n"

static const char record_help[] =
	"Examples:\n"
	"  tgprof -p 812 -d 10 -o cpu.html             a flame graph of every thread\n"
	"  tgprof -p 812 -e mem_loads | jq             the data that time goes to\n"
	"  tgprof --cgroup /sys/fs/cgroup/db -e off-cpu -o waits.svg   where it waits\n"
	"  tgprof -e 'syscalls:sys_enter_open*' -- make     a command's system calls\n"
	"\n" TARGET_HELP
	"  -e EVENT[,EVENT]  what to sample (default cpu-clock); see 'tgprof list'\n"
	"  -F HZ, -c N       samples a second, or one for every N events\n"
	"  -g, --lines       call stacks; source lines and inlined functions\n"
	"  -d TIME           stop after 10, 1.5s, 500ms or 2m\n" FORMAT_HELP
	"  --summary FILE    the closing summary as JSON\n"
	"\n"
	"Commands, each with its own --help:\n"
	"  stat  count events    top     live table       report  read saved samples\n"
	"  list  show events     doctor  check this machine\n"
	"\n"
	"'man tgprof' has the rest: --unwind, --min-block, --mem-source, --buffer...\n";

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
	"\n" TARGET_HELP "  -e EVENT[,EVENT], -F HZ, -c N, -d TIME     as for 'tgprof'\n"
	"\n"
	"Keys:  f functions   t threads   d files   n thread names   e next event\n"
	"       arrows and Enter pick a thread   Esc all threads   q quit\n";

static const char report_help[] =
	"Examples:\n"
	"  tgprof report run.json.gz -o run.html        a page to explore\n"
	"  tgprof report run.json --tid 840 -o one.svg  one thread's flame graph\n"
	"  tgprof report new.json --diff old.json       what has changed\n"
	"  jq 'select(.cpu == 0)' run.json | tgprof report --format table\n"
	"\n" FORMAT_HELP "  --pid P[,P], --tid T[,T]      only these processes or threads\n"
	"  --comm NAME, --event NAME     only these names, which may have wildcards\n"
	"  --from TIME, --to TIME        from the first sample, or in Unix seconds\n"
	"  --diff BASE       compare with another recording, as table, svg or folded\n"
	"  --scale total|N   scale the base to the same total, or by a factor\n";

static const char list_help[] =
	"Examples:\n"
	"  tgprof list              every event that this machine has\n"
	"  tgprof list fault        those whose names contain 'fault'\n"
	"  tgprof list 'sched:*'    the scheduler's tracepoints, with their fields\n";

static const char doctor_help[] =
	"Examples:\n"
	"  tgprof doctor        what works here for this user, and how to mend the rest\n";

const char *help_text(enum subcommand command)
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
