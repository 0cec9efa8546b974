# shellcheck shell=bash

_tgprof_choices() {
	case $1 in
	-p | --pid) command ps -eo pid= ;;
	-t | --tid) command ps -eLo tid= ;;
	-e | --event)
		"${COMP_WORDS[0]}" list 2> /dev/null | awk '!/[[]|FUNCTION|FILE/ { print $1 }'
		echo call: call:kernel: usdt:
		;;
	--format) echo json text perf table histogram folded svg html pprof ;;
	--by) "${COMP_WORDS[0]}" report --help | sed '1,/^Keys/d; s/,\|NAME//g' ;;
	--mem-source) echo auto hardware timer ;;
	--scale) echo total ;;
	--unwind) echo dwarf fp ;;
	*) return 1 ;;
	esac
}

_tgprof_options() {
	local live="--pid --tid --children --cgroup --all --event --duration --buffer --verbose"
	local choosing="--where --focus --ignore"
	local sampling="$live $choosing --freq --period --mem-source --ldlat --min-block --lines"
	sampling+=" --wakers --queries --types --sites --debuginfod"
	local stacks="--stacks --unwind --stack-size --stack-depth"
	local writing="--output --format --by"

	case $1 in
	stat) echo "$live $writing --interval" ;;
	top) echo "$sampling --by" ;;
	report) echo "$writing $choosing --pid --tid --event --comm --from --to --lines --debuginfod --diff --scale" ;;
	list | doctor) ;;
	*) echo "$sampling $stacks $writing --summary --version" ;;
	esac
	echo --help
}

_tgprof() {
	# Split the line here, since bash also splits it at the colons in event names.
	local line=${COMP_LINE:0:COMP_POINT} choices
	local word=${line##* } before=${line% *}
	local item=${word##*,}

	[[ $before != *" -- "* && $before != *" --" ]] || return
	if choices=$(_tgprof_choices "${before##* }"); then
		mapfile -t COMPREPLY < <(compgen -P "${word%"$item"}" -W "$choices" -- "$item")
		[[ ${COMPREPLY[*]} != *: ]] || compopt -o nospace 2> /dev/null
		[[ $word != *:* ]] || COMPREPLY=("${COMPREPLY[@]#"${word%:*}:"}")
	elif [[ $word == -* ]]; then
		mapfile -t COMPREPLY < <(compgen -W "$(_tgprof_options "${COMP_WORDS[1]}")" -- "$word")
	elif ((COMP_CWORD == 1)); then
		mapfile -t COMPREPLY < <(compgen -W "record stat top report list doctor" -- "$word")
	fi
}

complete -o default -F _tgprof tgprof
