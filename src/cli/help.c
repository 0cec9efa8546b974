#include "cli/help.h"

static const char record_help[] =
	"Examples:\n"
	"  tgprof -p 812 | jq                     every thread's samples, as JSON lines\n"
	"  tgprof -p 812 -e mem_loads             which data the time goes to\n"
	"  tgprof --cgroup /sys/fs/cgroup/db -g -e off-cpu       where a container waits\n"
	"  tgprof -e 'syscalls:sys_enter_open*' -- make          a command's system calls\n"
	"\n"
	"Target:  -p PID[,PID] [--children]   -t TID[,TID]   --cgroup PATH   -a   -- CMD\n"
	"  -e EVENT[,EVENT]  what to sample (default cpu-clock); see 'tgprof list'\n"
	"  -F HZ, -c N       samples a second, or one for every N events\n"
	"  -g, --lines       call stacks; source lines and inlined functions\n"
	"  -d TIME           stop after 10, 1.5s, 500ms or 2m\n"
	"  -o FILE           the extension picks the format; .gz compresses\n"
	"  --format F        json, text\n"
	"  --summary FILE    the closing summary as JSON\n";

static const char list_help[] =
	"Examples:\n"
	"  tgprof list              every event that this machine has\n"
	"  tgprof list fault        those whose names contain 'fault'\n"
	"  tgprof list 'sched:*'    the scheduler's tracepoints, with their fields\n";

const char *help_text(enum subcommand command)
{
	return command == COMMAND_LIST ? list_help : record_help;
}
