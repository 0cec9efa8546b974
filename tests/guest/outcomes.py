"""Runs a script once in a guest, for all the tests that read what it left."""

import functools
import re

import pytest

from guests import SCRIPTS
from profiling import Result


def in_guests(*guests):
    return pytest.mark.parametrize(
        "guest", guests, ids=lambda g: f"{g.architecture}-{g.series}-{g.pick.__name__}"
    )


@functools.cache
def run_once(script, guest):
    """A failure is returned, so that it is remembered and each test does not boot again."""
    try:
        return guest.run((SCRIPTS / script).read_text())
    except Exception as failure:
        return failure


def files_of(script, guest):
    files = run_once(script, guest)
    if isinstance(files, Exception):
        pytest.fail(str(files), pytrace=False)
    assert files["release"].startswith(guest.series + ".")
    assert not re.search(r"WARNING: CPU|BUG:", files["dmesg"]), files["dmesg"]
    return files


def outcome_of(script, guest, name, status=0):
    files = files_of(script, guest)
    assert int(files[name + ".status"]) == status, files[name + ".err"]
    return Result(files[name], files[name + ".err"])
