#!/bin/sh
# Every static check. `make lint` runs it, with the compiler's flags in the environment.
set -eu
cd "$(dirname "$0")/.."

c_files() {
	find src bpf vmlinux tests tools -name "$1"
}

c_files '*.[ch]' | xargs clang-format --dry-run -Werror
flake8 tests tools
mypy --strict --cache-dir=/dev/null tools/*.py
shellcheck .ci/run tools/*.sh tools/completions/*.bash tests/guest/*.sh
python3 tools/check_includes.py

MODULE_FLAGS=$(python3 tools/guests.py)

# shellcheck disable=SC2086 # lists of flags
{
	clang-tidy --quiet bpf/tgprof.bpf.c -- $BPF_FLAGS
	clang-tidy --quiet tests/guest/standin/standin.c -- $MODULE_FLAGS --target=x86_64-linux-gnu
	c_files '*_aarch64.c' |
		xargs -I FILE clang-tidy --quiet FILE -- $SOURCE_FLAGS --target=aarch64-linux-gnu
	c_files '*.c' | grep -v -e '^bpf/' -e '^tests/guest/standin/' -e '_aarch64.c$' |
		xargs -P "$(getconf _NPROCESSORS_ONLN)" -I FILE \
			clang-tidy --quiet FILE -- $SOURCE_FLAGS -fno-caret-diagnostics
}
