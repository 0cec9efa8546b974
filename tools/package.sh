#!/bin/sh
# Makes a package from the built binary: package.sh deb|dist BUILD_DIRECTORY VERSION.
set -eu
cd "$(dirname "$0")/.."
build=$(realpath "$2")
version=$3
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
umask 022

make_deb() {
	root=$stage/debian/tgprof
	architecture=$(dpkg --print-architecture)
	make -s install BUILD="$1" DESTDIR="$root" PREFIX=/usr \
		ZSH_COMPLETIONS=/usr/share/zsh/vendor-completions
	strip "$root/usr/bin/tgprof"
	gzip -9n "$root/usr/share/man/man1/tgprof.1"
	mv "$root/usr/share/doc/tgprof/LICENSE" "$root/usr/share/doc/tgprof/copyright"
	mkdir "$root/DEBIAN"
	touch "$stage/debian/control"
	depends=$(cd "$stage" && dpkg-shlibdeps -O "$root/usr/bin/tgprof")
	cat > "$root/DEBIAN/control" <<- END
		Package: tgprof
		Version: $version
		Architecture: $architecture
		Maintainer: The tgprof authors
		Section: devel
		Priority: optional
		Depends: ${depends#shlibs:Depends=}
		Suggests: libdebuginfod1
		Description: profiler for every thread of a process or cgroup
		 tgprof filters perf events in BPF, and writes named call stacks, data
		 addresses and tracepoint arguments as JSON lines or flame graphs.
	END
	dpkg-deb --root-owner-group --build "$root" "$build/tgprof_${version}_$architecture.deb"
}

make_dist() {
	name=tgprof-$version-$(uname -m)
	root=$stage/$name
	make -s install BUILD="$1" DESTDIR="$root" PREFIX=
	mkdir "$root/libexec" "$root/share/doc/libraries"
	mv "$root/bin/tgprof" "$root/libexec/tgprof.elf"
	rmdir "$root/bin"
	strip "$root/libexec/tgprof.elf"
	python3 tools/libraries.py "$root/libexec/tgprof.elf" "$root/lib"
	for library in "$root"/lib/*; do
		package=$(dpkg -S "*-linux-gnu/$(basename "$library")" | sed 's/:.*//; q')
		cp "/usr/share/doc/$package/copyright" "$root/share/doc/libraries/$package"
	done
	cp /usr/share/doc/libiberty-dev/copyright "$root/share/doc/libraries/libiberty"
	# The loader is what runs, so this gives the process its name.
	ln -s "../lib/$(basename "$root"/lib/ld-linux*)" "$root/libexec/tgprof"
	cp -rL /lib/terminfo "$root/share"
	install tools/launcher.sh "$root/tgprof"
	tar -czf "$build/$name.tar.gz" --owner=0 --group=0 -C "$stage" "$name"
	echo "$build/$name.tar.gz"
}

"make_$1" "$2"
