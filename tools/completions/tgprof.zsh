#compdef tgprof

_tgprof_events() {
	local -a names=(${${(f)"$(tgprof list 2> /dev/null)"}%% *})
	_sequence compadd - ${names:#*(\[|FUNCTION|FILE)*}
	_sequence compadd -S '' - call: call:kernel: usdt:
}

_tgprof_keys() {
	_sequence compadd - $(tgprof report --help | sed '1,/^Keys/d; s/,\|NAME//g')
}

local by='*--by[rows or roots]:key:_tgprof_keys'
local -a choosing=(
	'*--where[keep the samples for which this holds]:expression:'
	'*--focus[keep the samples with such a frame]:function:'
	'*--ignore[drop the samples with such a frame]:function:'
)
local -a ids=(
	'*'{-p,--pid}'[processes]:pid:_sequence _pids'
	'*'{-t,--tid}'[threads]:tid:'
	'*'{-e,--event}'[events]:event:_tgprof_events'
)
local -a live=(
	$ids
	'--children[descendants too]'
	'*--cgroup[a cgroup and all below it]:directory:_directories'
	{-a,--all}'[every process]'
	{-d,--duration}'[stop after this time]:time:'
	'--buffer[the size of the ring of each CPU]:size:'
	'--verbose[show why BPF does not load]'
	'*::command:_normal'
)
local -a sampling=(
	$live
	$choosing
	{-F,--freq}'[samples a second]:hertz:'
	{-c,--period}'[events for each sample]:count:'
	'--lines[source lines and inlined functions]'
	'--mem-source[what samples memory]:source:(auto hardware timer)'
	'--ldlat[the least load latency]:cycles:'
	'--min-block[the shortest part of a wait to keep]:time:'
	'--wakers[what ended each sleep]'
	'--queries[the SQL statement that each thread was running]'
	'--types[the type and member of each access]'
	'--sites[the code that asked for the memory]'
	'--debuginfod[fetch debug files from DEBUGINFOD_URLS]'
)
local -a stacks=(
	{-g,--stacks}'[call stacks]'
	'--unwind[how to unwind]:method:(dwarf fp)'
	'--stack-size[the most stack to copy]:size:'
	'--stack-depth[the most frames]:count:'
)
local -a writing=(
	'*'{-o,--output}'[write to a file]:file:_files'
	'--format[the format]:format:(json text perf table histogram folded svg html pprof)'
	$by
)
local command=record

if [[ $words[2] != -* ]]; then
	if ((CURRENT == 2)); then
		_values command record stat top report list doctor
		return
	fi
	command=$words[2]
	shift words
	((CURRENT--))
fi
case $command in
record) _arguments -S $sampling $stacks $writing '--summary[the summary as JSON]:file:_files' --help --version ;;
stat) _arguments -S $live $writing {-I,--interval}'[report after each interval]:time:' --help ;;
top) _arguments -S $sampling $by --help ;;
report)
	_arguments $ids $writing $choosing '*--comm[thread names]:name:' '--from[the start]:time:' \
		'--to[the end]:time:' '--diff[compare with this]:file:_files' \
		'--lines[add source lines and inlined functions]' \
		'--debuginfod[fetch debug files from DEBUGINFOD_URLS]' \
		'--scale[scale the base]:total or a factor:(total)' --help '*:file:_files'
	;;
esac
