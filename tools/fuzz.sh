#!/bin/sh
# Runs one libFuzzer target: fuzz.sh BINARY SECONDS. Its corpus and findings stay beside the binary.
set -eu
cd "$(dirname "$0")/.."
corpus=$1.corpus
length=512
mkdir -p "$corpus"

# What libdw and libtraceevent leak on broken input is not ours to fix.
printf 'leak:libdw\nleak:libelf\nleak:libtraceevent\nleak:libpfm\n' > "$1.leaks"
export LSAN_OPTIONS="suppressions=$1.leaks:print_suppressions=0"
# tgprof has oversized allocations by libdw fail, and libdw copes with that.
export ASAN_OPTIONS=allocator_may_return_null=1

case ${1##*/fuzz-} in
events)
	printf '{cs,faults:u}:k,cpu-clock/freq=9,name=x/,r1c0:pp,mem:0x10/8:w,uprobe:/a:b' > "$corpus/a"
	printf 'mem_loads\0%064d' 0 > "$corpus/b"
	;;
report)
	split -l 2 tests/fixtures/recording-0.1.json "$corpus/"
	printf 'main;work_[k] 3\nmain;idle 2.5\n' > "$corpus/folded"
	printf '{"event":"off-cpu","time":1,"pid":1,"tid":1,"comm":"a","period":9,"ended":0.9,"query":"a",%s\n' \
		'"fields":{"state":"io"},"waker":{"tid":2,"comm":"b","stack":[{"sym":"f"}]}}' > "$corpus/wait"
	length=4096
	;;
where)
	printf '(comm~"a*" || fields.ret<-1) && !(period>=2ms) && mem.level!=L1' > "$corpus/a"
	;;
perf_data)
	python3 tests/perf_files.py "$corpus"
	length=8192
	;;
lines)
	{ head -n 3 /proc/self/maps; printf '1000 20 old\n0x1010 8 new\n0,2-3\n1.5s\n'; } > "$corpus/a"
	;;
elf | types)
	echo 'int g, use(); static int f(int n) { char a[n], b[64] __attribute__((aligned(64)));
		return use(a, b) + g; } int h(int n) { return f(n) + 1; }' |
		gcc -xc -O2 -g -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro -o "$corpus/a" -
	echo 'struct A { long a; virtual ~A(); }; struct B { long b; virtual long f(); };
		struct C : A, virtual B { long f(); }; A::~A() {} long B::f() { return b; }
		long C::f() { return a; }' |
		g++ -xc++ -O2 -s -shared -fPIC -nostdlib -fvisibility=hidden \
			-Wl,-z,noseparate-code,-z,norelro -o "$corpus/b" -
	length=8192
	;;
sql)
	printf "\0insert into t values (1, 'a\\\\'b'), (-.5e3, x'ff') /*! \"c\" */ # d" > "$corpus/a"
	printf "\1select E'a', \$b\$c\$b\$, \$1 where d in (array[1], null) -- e" > "$corpus/b"
	;;
database)
	for kind in MARIADB MYSQL POSTGRESQL; do
		gcc -O2 -s -D_GNU_SOURCE -D$kind -rdynamic -Wl,-z,noseparate-code,-z,norelro \
			-o "$corpus/$kind" tests/workloads/database.c
	done
	length=16384
	;;
notes)
	gcc -O2 -s -D_GNU_SOURCE -Wl,-z,noseparate-code,-z,norelro -o "$corpus/a" tests/workloads/usdt.c
	length=16384
	;;
golang)
	{ printf '\361\377\377\377\0\0\1\10\2'; head -c 255 /dev/zero; } > "$corpus/a"
	;;
esac

exec "$1" "$corpus" -max_total_time="$2" -max_len=$length -timeout=20 -malloc_limit_mb=1000000 -close_fd_mask=2 \
	-artifact_prefix="$1." -verbosity=0 -print_funcs=0 -print_final_stats=1
