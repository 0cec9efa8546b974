#!/bin/sh
# Runs before each guest's script. The tests read what a run leaves: NAME, NAME.err and NAME.status.

run() {
	name=$1
	shift
	echo "$(cut -d" " -f1 /proc/uptime) $name" # shown if the guest does not finish
	tgprof "$@" > "$name" 2> "$name.err" < /dev/null
	echo $? > "$name.status"
}

wait_for() {
	until grep -q "$1" "$2" 2> /dev/null || [ -e "${2%.err}.status" ]; do sleep 0.05; done
}
