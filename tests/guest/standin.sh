#!/bin/sh
# Runs beside the stand-in PMU driver, for test_standin.py.

GROUP='{MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=3,MEM_UOPS_RETIRED:ALL_STORES}'
PARAMETERS=/sys/module/standin/parameters

# Loads the driver as a model, and starts the target on CPU 0.
begin() {
	model=$1
	insmod /standin.ko model="$model"
	taskset 1 accesses > "$model.target" &
	target=$!
	wait_for pid "$model.target"
}

end() {
	kill "$target"
	until rmmod standin 2> /dev/null; do sleep 0.1; done
}

# Runs a command of tgprof on the target.
attach() {
	label=$1 command=$2
	shift 2
	run "$model.$label" "$command" -p "$target" -d 0.5 "$@"
}

sample_memory() {
	attach loads record -e mem_loads
	attach stacks record -e mem_loads -g
	attach group record -e "$GROUP" -g
}

begin skylake
sample_memory
attach slow-loads record -e mem_trans_retired.load_latency_gt_128
attach svg record -e mem_loads -g --lines --format svg
attach data-svg record -e mem_loads --by cacheline --format svg
attach pprof record -e mem_loads -g --lines -o /tmp/loads.pprof
base64 /tmp/loads.pprof > skylake.pprof
attach memory record -e mem_loads -g --by addr,mem.level,mem.latency -o /tmp/memory.svg \
	-o /tmp/memory.pprof
cp /tmp/memory.svg skylake.memory-svg
base64 /tmp/memory.pprof > skylake.memory-pprof
attach counts stat -e cycles:P,task-clock
run skylake.doctor doctor
echo 1 > $PARAMETERS/beside_mediated_guest
attach guests record -e cycles:GH
end

begin sapphire-rapids
echo 1 > $PARAMETERS/beside_mediated_guest
sample_memory
attach too-precise record -e mem_loads:ppp
echo 1 > $PARAMETERS/throttles_leader
attach throttled record -e mem_loads
end

begin alder-lake
sample_memory
attach misses record -e L1-dcache-load-misses
taskset -p 2 "$target"
attach small-core record -e "$GROUP"
attach small-core-counts stat -e L1-dcache-load-misses,cycles
end

begin zen
sample_memory
attach stores record -e mem_stores
attach slow-loads record -e mem_loads --ldlat 128
attach period record -e mem_loads -c 1000003
attach user-cycles record -e cycles:up -F 997 -g
attach best-cycles record -e cycles:P -F 997
end

begin kvm-guest
run kvm-guest.doctor doctor
attach both record -e mem_loads,mem_stores
attach insisted record -e mem_stores --mem-source hardware
end

# Last, as the kernel's limit stays lowered.
insmod /standin.ko model=skylake is_slow=1
run lowered -e cycles -F 20000 -- taskset 2 spinner 0.5
cat /proc/sys/kernel/perf_event_max_sample_rate > limit
