#!/bin/sh
# Runs the portable archive's tgprof with the libraries that came with it.
here=$(dirname "$(readlink -f "$0")")
[ "${1:-}" != top ] || export TERMINFO_DIRS="${TERMINFO_DIRS:-}:$here/share/terminfo"
exec "$here/libexec/tgprof" --library-path "$here/lib" "$here/libexec/tgprof.elf" "$@"
