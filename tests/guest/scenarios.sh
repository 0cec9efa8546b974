#!/bin/sh
# Runs on each kernel, for test_guests.py.

run threads -- threads pair 0.5
run reads -g -- stacks read 0.7
run sort -g -- stacks sort 0.5
run signal -g -- stacks signal 0
run clock -g -- stacks clock 0.5
run fat -g -- stacks fat-thread 5
run pointers --unwind fp -- spinner 0.5
run calls -e syscalls:sys_enter_getppid -- calls threaded 1000
run paths -e 'syscalls:sys_*_openat,sched:sched_process_exec' -- calls paths 300
run where -g -e 'syscalls:sys_*_openat,sched:sched_process_exec,page-faults,uprobe:/bin/calls:probed' \
	--where 'ret==-EFAULT || period>1' -- calls paths 300
run switches -g -e sched:sched_switch -- calls ticks 2
run uprobe -g -e uprobe:/bin/calls:probed -- calls probes 20
run kprobe -g -e "kprobe:__$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')_sys_getppid" -- \
	calls threaded 20
echo 0 > /proc/sys/kernel/randomize_va_space
watched=$(calls probes 0 < /dev/null | sed -n 's/.*"watched":\([0-9]*\).*/\1/p')
run watchpoint -d 5 -e "mem:$(printf %#x "$watched")/8:w" -- calls probes 20
echo 2 > /proc/sys/kernel/randomize_va_space
run misspelt -e kprobe:vfs_raed -- true
run faults -e page-faults -- faults pages 200
run regions -e page-faults -- faults regions
# shellcheck disable=SC2016 # the parent is tgprof, which may close a file meanwhile
run hooks -e page-faults -o /dev/null -- sh -c 'cat /proc/$PPID/fdinfo/* || true'
run counts stat -e page-faults,task-clock -- faults pages 5000
run by-thread stat -e task-clock --by thread -- threads pair 0.3
run mutex -e off-cpu -g --wakers --queries -- waits mutex 0.3
run queries --queries -g -e cpu-clock,syscall:read -- spinner 0.1
run drawn-mutex -e off-cpu/freq=999/ -g --wakers -- waits mutex 0.3
run shapes -g -e 'call:/bin/timed:tail_*,call:/bin/timed:recurse,call:/bin/timed:empty' -- timed shapes
run jumps -e call:/bin/timed:may_jump -- timed jumps 10
run fibers -e call:/bin/timed:yielding -- timed fibers 4
run throws -e call:/bin/throws:shop::price -- throws
run goroutines -e 'call:/bin/goroutines:main.handle[name:string,id:long]' -- goroutines
run leaf -e call:/bin/leaf:work --format table -- leaf 100
run signals -e 'syscall:read,syscall:clock_nanosleep,syscall:execve' -- sh -c 'timed signals; true'
run kernel-call -g -e 'call:kernel:do_sys_openat2[_,path:string]' -- timed opens 4
run ifunc -e 'call:/lib/libc.so.6:strlen[text:string]' -- timed delays 3
run usdt -g --queries -e 'usdt:/bin/usdt:sale__start[n:int,item:string],usdt:/bin/usdt:twelve' \
	--where 'n==-1 || arg11==1' -- usdt 2
run sites -e page-faults --sites -- leaky sites
run leaks -e leaks -d 2 -- sh -c '(echo; sleep 3) | leaky family 0'

# tgprof is killed while each of these is inside its probed function.
mkfifo lines
for case in 'timed:yielding fibers 4' throws:shop::price goroutines:main.handle; do
	# shellcheck disable=SC2086 # a list of words
	set -- $case
	program=${1%%:*}
	$program "$2" "$3" < lines > "killed-$program" &
	workload=$!
	exec 3> lines
	wait_for '{' "killed-$program"
	tgprof -p $workload -e "call:/bin/$1" > /dev/null 2> killed.err 3>&- &
	wait_for tgprof killed.err
	echo >&3
	until [ "$(wc -l < "killed-$program")" = 2 ]; do sleep 0.05; done
	kill -9 $!
	wait $!
	exec 3>&-
	wait $workload
	rm killed.err
done
rm lines
run doctor doctor

insmod /brd.ko
run module -g -e kprobe:brd_submit_bio -- dd if=/dev/zero of=/dev/ram0 count=8 conv=fsync

sleep 600 | calls waits > /dev/null &
blocked=$!
mkdir /sys/fs/cgroup/db
sh -c 'echo $$ > /sys/fs/cgroup/db/cgroup.procs; exec taskset 1 spinner 600' < /dev/null > inside &
inside=$!
taskset 2 spinner 600 < /dev/null > outside &
outside=$!
wait_for pid inside
wait_for pid outside
run all -a -d 1
run cgroup --cgroup /sys/fs/cgroup/db -d 1
run blocked -p $blocked -e off-cpu -g -d 0.5
run queue -e off-cpu -- taskset 1 waits queue 1
echo +cpu > /sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/quota
echo 12500 50000 > /sys/fs/cgroup/quota/cpu.max
run quota -e off-cpu -- sh -c 'echo $$ > /sys/fs/cgroup/quota/cgroup.procs; exec taskset 1 waits queue 2'
cp /sys/fs/cgroup/quota/cpu.stat .
kill $inside $blocked

# CPU 1 is offline at the start, comes up, goes down and returns.
echo 0 > /sys/devices/system/cpu/cpu1/online
run hotplug -p $outside &
wait_for tracing hotplug.err
for online in 1 0 1; do
	echo $online > /sys/devices/system/cpu/cpu1/online
	taskset -p $((online + 1)) $outside
	sleep 1
done
kill $outside
wait $!

if [ "$(uname -m)" = x86_64 ]; then
	run nodes -e page-faults -- faults nodes 50
	run loads -e mem_loads -- stacks sort 0.5
else
	fourteen=$(yes cycles | head -n 14 | tr '\n' , | sed 's/,$//')
	run unshared stat -e cycles,task-clock -- spinner 2
	run shared stat -e "$fourteen,task-clock" -- spinner 2
	run shared-samples -e "$(seq 14 | sed 's|.*|cycles/name=c&/|' | paste -sd,)" -c 50000000 -- spinner 1
	run group -e '{cycles,r11}' -c 10000000 -- spinner 1
	run large-group stat -e "{$fourteen}" -- true
	run lacking -e LLC-load-misses -- true
	run default stat --format table -- spinner 0.2
fi

echo 500 > /proc/sys/kernel/perf_event_max_sample_rate
run lowered -F 2000 -- spinner 0.3
run throttled -c 200000 -- spinner 0.3
