"""Copies the shared libraries that a binary needs, for the guests and for the portable archive."""

import re
import shutil
import sys
from pathlib import Path

from harness import output_of


def copy_libraries(binary: Path, sysroot: Path, destination: Path) -> None:
    """Copies the libraries, theirs in turn, and the dynamic loader."""
    described = output_of("readelf", "-dl", binary)
    triplet = "aarch64" if "AArch64" in output_of("readelf", "-h", binary) else "x86_64"
    places = [sysroot / top / f"{triplet}-linux-gnu" for top in ("lib", "usr/lib")]
    destination.mkdir(parents=True, exist_ok=True)
    for name in re.findall(r"(?:Shared library: \[|interpreter: .*/)(.*)\]", described):
        if not (destination / name).exists():
            found = next(place / name for place in places if (place / name).exists())
            shutil.copy(found, destination / name)
            copy_libraries(found, sysroot, destination)


if __name__ == "__main__":
    copy_libraries(Path(sys.argv[1]), Path("/"), Path(sys.argv[2]))
