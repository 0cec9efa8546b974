#!/bin/sh
# Runs on 32 CPUs, for test_many_cpus.py.

for cpu in 3 4 17 31; do echo 0 > /sys/devices/system/cpu/cpu$cpu/online; done

# Each runs a program on CPUs on either side of the gaps, and on the last that is online.
cat > /tmp/in-turn << 'END'
for cpu in 0 2 5 16 18 30; do taskset -c $cpu "$@"; done
END
cat > /tmp/at-once << 'END'
for cpu in 0 2 5 16 18 30; do taskset -c $cpu "$@" & done
wait
END

run clock -g -- sh /tmp/in-turn spinner 0.4
run order -e syscalls:sys_enter_getppid -- sh /tmp/at-once calls threaded 2000
run counts stat -e page-faults,task-clock --by thread -- sh /tmp/at-once faults pages 2000

# The set-up of docs/install.md.
mkdir /etc
echo 'user:x:1000:1000::/tmp:/bin/sh' > /etc/passwd
setcap cap_bpf,cap_perfmon+ep /bin/tgprof
sysctl kernel.perf_event_paranoid=2

# Takes a name, the limit on locked memory in KB, and tgprof's arguments.
run_as_user() {
	name=$1 limit=$2
	shift 2
	su user -c "ulimit -l $limit; id -u >&2; exec tgprof $*" > "$name" 2> "$name.err" < /dev/null
	echo $? > "$name.status"
}

run_as_user user 8192 -g -- sh /tmp/in-turn spinner 0.3
run_as_user user-counts 8192 stat -e page-faults -- faults pages 2000
run_as_user no-limit 0 -- spinner 0.3

# A first run takes what the kernel allows each user, and leaves later ones only their own limits.
run_as_user first 0 -- sh -c "'until [ -e /tmp/done ]; do sleep 1; done'" &
wait_for tracing first.err
run_as_user second 8192 -- sh /tmp/in-turn spinner 0.3
run_as_user third 0 -- true
touch /tmp/done
wait
