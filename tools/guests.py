"""Boots Debian's kernels under QEMU's emulation, and runs a script beside the real binary.

Run by itself, it prints the flags with which the stand-in PMU driver is linted.
"""

from __future__ import annotations

import base64
import functools
import io
import lzma
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

from harness import BUILD, ROOT, TGPROF, build, output_of
from libraries import copy_libraries

CACHE = BUILD / "guests"
CROSS_COMPILER = "aarch64-linux-gnu-gcc"
ARM64_PACKAGES = [
    "libbpf-dev",
    "libdebuginfod-dev",
    "libdw-dev",
    "libelf-dev",
    "libiberty-dev",
    "liblzma-dev",
    "libncurses-dev",
    "libpfm4-dev",
    "libstdc++6",
    "libtraceevent-dev",
    "libzstd-dev",
    "zlib1g-dev",
]
WORKLOADS = ["calls", "faults", "spinner", "stacks", "threads", "waits"]
WORKLOADS += ["timed", "leaf", "throws", "goroutines", "usdt", "leaky"]
MODULE = "brd"
SCRIPTS = ROOT / "tests/guest"
STANDIN = SCRIPTS / "standin"

# While one CPU patches kernel code, QEMU 7.2 can leave the other running the patch's breakpoint
# after it has gone. Turning any tracepoint on and off is enough, so such a guest is booted again.
STALE_BREAKPOINT = "int3: 0000"
MOST_BOOTS = 5
MEMORY_MB = 1024

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /out /tmp
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
mount -t cgroup2 none /sys/fs/cgroup
cd /out; uname -r > release; timeout 400 sh /script; dmesg > dmesg
dmesg -n 1; echo BEGIN; tar -cz . | base64; echo END
poweroff -f
"""


def two_nodes(cpus: int) -> list[str]:
    """QEMU's options for a machine with half of its CPUs in each NUMA node."""
    options = ["-smp", f"{cpus},sockets=2"]
    for node in (0, 1):
        first, last = node * cpus // 2, (node + 1) * cpus // 2 - 1
        options += ["-object", f"memory-backend-ram,id=m{node},size={MEMORY_MB // 2}M"]
        options += ["-numa", f"node,nodeid={node},cpus={first}-{last},memdev=m{node}"]
    return options


@dataclass(frozen=True)
class Guest:
    architecture: str
    series: str
    pick: Callable[..., str] = max  # among the builds of the series that apt has
    cpus: int = 2
    has_standin: bool = False  # the stand-in PMU driver and its workload, on x86-64

    def apt(self, program: str, *arguments: object, cwd: Path | None = None) -> str:
        """Runs with a private state, in which nothing is installed."""
        state = CACHE / self.architecture
        options = [
            f"-oAPT::Architecture={self.architecture}",
            f"-oDir::Cache={state}/cache",
            f"-oAPT::Architectures={self.architecture}",
            "-oAPT::Sandbox::User=root",
            f"-oDir::State::Lists={state}/lists",
            f"-oDir::State::status={state}/status",
        ]
        if not list(state.glob("lists/*Packages*")):
            for directory in ("lists/partial", "cache/archives/partial"):
                (state / directory).mkdir(parents=True, exist_ok=True)
            (state / "status").touch()
            output_of("apt-get", *options, "update")
        return output_of(program, *options, *arguments, cwd=cwd)

    def unpack(self, name: str, packages: Sequence[str], with_dependencies: bool = False) -> Path:
        directory = CACHE / self.architecture / name
        if not directory.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                verb = (
                    [
                        "install",
                        "-dy",
                        "--no-install-recommends",
                        f"-oDir::Cache::Archives={scratch}",
                    ]
                    if with_dependencies
                    else ["download"]
                )
                self.apt("apt-get", *verb, *packages, cwd=Path(scratch))
                for package in Path(scratch).glob("*.deb"):
                    output_of("dpkg", "-x", package, f"{scratch}/files")
                os.rename(f"{scratch}/files", directory)
        return directory

    @functools.cache
    def release(self) -> str:
        pattern = rf"^linux-image-{re.escape(self.series)}\..*-cloud-{self.architecture}$"
        names = self.apt("apt-cache", "search", "--names-only", pattern).splitlines()
        assert names, f"apt has no Linux {self.series}; add bookworm-security to its sources"
        chosen = self.pick(
            (line.split()[0] for line in names),
            key=lambda name: [int(number) for number in re.findall(r"\d+", name)],
        )
        return chosen.removeprefix("linux-image-")

    def kernel(self) -> Path:
        package = f"linux-image-{self.release()}"
        return self.unpack(package, [package])

    def headers(self) -> tuple[Path, Path]:
        """The directory of this kernel's configuration, and that of the headers common to all."""
        package = f"linux-headers-{self.release()}"
        needed = self.apt("apt-cache", "depends", package)
        common, kbuild = re.findall(r"Depends: (linux-(?:headers|kbuild)-\S+)", needed)
        sources = self.unpack(package, [package, common, kbuild]) / "usr/src"
        return sources / package, sources / common

    def module_flags(self) -> list[str]:
        """Enough of Kbuild's flags for clang-tidy to read a module."""
        flags = ["-std=gnu11", "-O2", "-nostdinc", "-D__KERNEL__", "-DMODULE", "-DCC_USING_FENTRY"]
        flags += [f'-DKBUILD_{name}="standin"' for name in ("MODNAME", "MODFILE")]
        configured, common = self.headers()
        for top in ("arch/x86/include", "include"):
            for directory in (common / top, configured / top, configured / top / "generated"):
                flags += [f"-isystem{directory}", f"-isystem{directory}/uapi"]
        return [*flags, "-include", "linux/kconfig.h", "-include", "linux/compiler_types.h"]

    def build_standin(self) -> Path:
        """Builds the module against this kernel's headers, if it is out of date."""
        configured, common = self.headers()
        directory = CACHE / self.architecture / f"standin-{self.release()}"
        shutil.copytree(STANDIN, directory, dirs_exist_ok=True)
        output_of(
            # The Makefile beside the configuration only includes this one, by its installed path.
            *("make", "-C", configured, "-f", common / "Makefile"),
            *(f"M={directory}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"),
            env={"PATH": os.environ["PATH"]},
        )
        return directory / "standin.ko"

    def cross_build(self) -> tuple[Path, Path]:
        name = f"sysroot-{zlib.crc32(repr(ARM64_PACKAGES).encode()):08x}"
        sysroot = self.unpack(name, ARM64_PACKAGES, with_dependencies=True)
        for link in sysroot.rglob("*.so"):
            if link.is_symlink() and (target := link.readlink()).is_absolute():
                if not target.is_relative_to(sysroot):
                    link.unlink()
                    link.symlink_to(sysroot / target.relative_to("/"))
        output_of(
            "make",
            f"-j{os.cpu_count()}",
            f"BUILD={CACHE}/arm64/build",
            f"CC={CROSS_COMPILER} --sysroot={sysroot}",
            cwd=ROOT,
            env={key: os.environ.get(key, "") for key in ("PATH", "CI")},
        )
        return CACHE / "arm64/build/tgprof", sysroot

    def fill_root(self, root: Path) -> None:
        is_arm = self.architecture == "arm64"
        binary, sysroot = self.cross_build() if is_arm else (TGPROF, Path("/"))
        compiler = CROSS_COMPILER if is_arm else "gcc"
        programs = [binary, *(build(name, compiler=compiler) for name in WORKLOADS)]
        if not is_arm:
            programs.append(Path("/sbin/setcap"))
        if self.has_standin:
            programs.append(build("accesses"))
            shutil.copy(self.build_standin(), root)
        root.chmod(0o755)
        (root / "bin").mkdir()
        (root / "lib64").symlink_to("lib")
        for program in programs:
            copy_libraries(Path(shutil.copy(program, root / "bin")), sysroot, root / "lib")
        shutil.copy(
            next(self.unpack("busybox", ["busybox-static"]).rglob("bin/busybox")), root / "bin"
        )
        for module in self.kernel().rglob(f"{MODULE}.ko*"):
            opened = lzma.open(module) if module.suffix == ".xz" else module.open("rb")
            with opened as content:
                (root / f"{MODULE}.ko").write_bytes(content.read())
        (root / "init").write_text(INIT)
        (root / "init").chmod(0o755)

    def boot(self, initrd: str) -> str:
        """Returns what the console showed."""
        if self.architecture == "arm64":
            machine = ["qemu-system-aarch64", "-M", "virt", "-cpu", "cortex-a72"]
            machine += ["-smp", str(self.cpus)]
        else:
            machine = ["qemu-system-x86_64", "-cpu", "max", *two_nodes(self.cpus)]
        console = "ttyAMA0" if self.architecture == "arm64" else "ttyS0"
        # With a thread for each of many CPUs, those that spin starve the one that they wait for.
        threads = "multi" if self.cpus <= 2 else "single"
        return output_of(
            *machine,
            *("-accel", f"tcg,thread={threads}", "-m", MEMORY_MB),
            *"-nic none -nodefaults -no-reboot".split(),
            *"-display none -serial stdio".split(),
            *("-initrd", initrd, "-kernel", next(self.kernel().glob("boot/vmlinuz-*"))),
            *("-append", f"console={console} quiet panic=-1"),
            stdin=subprocess.DEVNULL,
            timeout=500,
        )

    def run(self, script: str) -> dict[str, str]:
        """Runs a script's text after common.sh. Returns the files that it left in its directory."""
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as root, tempfile.NamedTemporaryFile() as initrd:
            self.fill_root(Path(root))
            Path(root, "script").write_text((SCRIPTS / "common.sh").read_text() + script)
            subprocess.run(
                "find . | cpio -o -H newc --quiet", shell=True, cwd=root, stdout=initrd, check=True
            )
            for _ in range(MOST_BOOTS):
                printed = self.boot(initrd.name)
                if STALE_BREAKPOINT not in printed:
                    break
        found = re.search(r"BEGIN\n(.*)END\n", printed, re.S)
        assert found, f"the guest did not finish:\n{printed}"
        with tarfile.open(fileobj=io.BytesIO(base64.b64decode(found[1]))) as archive:
            files = {Path(entry.name).name: archive.extractfile(entry) for entry in archive}
            return {name: file.read().decode() for name, file in files.items() if file}


if __name__ == "__main__":
    print("\n".join(Guest("amd64", "6.1").module_flags()))
