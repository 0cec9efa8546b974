#!/bin/sh
# Installs what is missing on Debian or Ubuntu, builds, and then profiles the demo or runs the tests.
set -eu
cd "$(dirname "$0")/.."

BUILD_PACKAGES="make gcc libc6-dev clang libbpf-dev libelf-dev libdw-dev zlib1g-dev liblzma-dev
libiberty-dev libpfm4-dev libtraceevent-dev libzydis-dev libncurses-dev libzstd-dev
libdebuginfod-dev"
TEST_PACKAGES="libcmocka-dev python3-pytest python3-jsonschema jq g++ gdb lld binutils elfutils
locales procps iproute2 util-linux golang-go mariadb-server sysbench postgresql tmux zsh dpkg-dev
busybox-static libdevel-nytprof-perl zstd dwz redis-server strace libjemalloc2
libjemalloc-dev debuginfod"
CI_PACKAGES="clang-format clang-tidy flake8 mypy shellcheck cpio qemu-system-x86 qemu-system-arm
gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross libclang-rt-dev time libcap2-bin"

as_root() {
	if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo --preserve-env=CI "$@"; fi
}

is_ubuntu() {
	grep -qx 'ID=ubuntu' /etc/os-release
}

# The tests start private database servers, so the packaged ones are kept from starting.
install_without_starting_services() {
	if [ ! -e /usr/sbin/policy-rc.d ]; then
		trap 'as_root rm -f /usr/sbin/policy-rc.d' EXIT
		printf '#!/bin/sh\nexit 101\n' | as_root tee /usr/sbin/policy-rc.d > /dev/null
		as_root chmod +x /usr/sbin/policy-rc.d
	fi
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

install_missing() {
	missing=
	for package; do
		dpkg-query -Wf '${Status}' "$package" 2> /dev/null | grep -q 'ok installed' ||
			missing="$missing $package"
	done
	# shellcheck disable=SC2086 # a list of words
	[ -z "$missing" ] || (install_without_starting_services $missing)
}

# Debian has no MySQL. Without micromamba, its tests are skipped.
install_mysql() {
	if [ ! -x build/mysql/bin/mysqld ] && command -v micromamba > /dev/null; then
		micromamba create -qy -p "$PWD/build/mysql" -c conda-forge mysql-server
	fi
}

if is_ubuntu; then
	BUILD_PACKAGES="$BUILD_PACKAGES linux-tools-generic"
else
	BUILD_PACKAGES="$BUILD_PACKAGES bpftool"
	TEST_PACKAGES="$TEST_PACKAGES linux-perf chromium chromium-driver python3-selenium python3.11-dbg"
fi

# shellcheck disable=SC2086 # lists of words
case "${1:-}" in
demo)
	install_missing $BUILD_PACKAGES
	make -j"$(getconf _NPROCESSORS_ONLN)" demo
	as_root build/tgprof -F 19 -- build/demo
	;;
test)
	install_missing $BUILD_PACKAGES $TEST_PACKAGES
	install_mysql
	make -j"$(getconf _NPROCESSORS_ONLN)" all build/unit-tests
	as_root make test
	;;
ci)
	install_missing $BUILD_PACKAGES $TEST_PACKAGES $CI_PACKAGES
	install_mysql
	;;
*)
	echo "usage: $0 demo | test | ci" >&2
	exit 2
	;;
esac
