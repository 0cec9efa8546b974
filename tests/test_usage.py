"""Bad input gets one line with the cause and the mend."""

import os
from pathlib import Path

import pytest

from profiling import AS_NOBODY, refusal, run, tgprof


@pytest.mark.unprivileged
@pytest.mark.parametrize(
    "arguments,expected",
    [
        ("-a -e cylces", "unknown event 'cylces': did you mean 'cycles'?"),
        ("-a -e cpu-clock,", "name is missing"),
        ("-a -e {cs,faults", "lacks its }"),
        ("-a -e {cs,{faults}}", "do not nest"),
        ("-a -e cs/period=0/", "above 0"),
        ("-a -e cs/period=5", "lacks the /"),
        ("-a -e cs/umask=1/", "has no term 'umask=1'"),
        ("-a -e cs//z", "bad modifier 'z'"),
        ("-a -e cpu-clock -c 10", "too short"),
        ("-a -e mem:0x1001/4", "divide the address"),
        ("-a -e uprobe:/bin/sh", "incomplete"),
        ("-p 12x", "bad id '12x'"),
        ("-p -1", "bad id '-1'"),
        ("-p ,", "no id"),
        ("-p", "-p needs a value"),
        ("-a -F 0", "bad value '0' for -F"),
        ("-a -F 99999999999999999999999", "bad value"),
        ("-a -d soon", "bad time 'soon' for -d"),
        ("-a -d 0", "too short"),
        ("-a --format jsno", "did you mean 'json'?"),
        ("-a --mem-source pebs", "auto|hardware|timer"),
        ("-a --chidlren", "did you mean '--children'?"),
        ("-a --children", "goes with -p"),
        ("-a -p 1", "more than one kind of target"),
        ("-g", "no target"),
        ("-g ls", "put -- before a command"),
        ("lsit", "did you mean 'list'?"),
        ("list -g", "does not apply"),
    ],
)
def test_bad_usage(arguments, expected):
    assert expected in refusal(*arguments.split(), status=2)


@pytest.mark.unprivileged
@pytest.mark.parametrize("option", ["-p", "-t"])
def test_a_missing_task(option):
    assert "with id 4194303 is running" in refusal(option, 4194303, status=1)


@pytest.mark.unprivileged
def test_messages_show_control_characters_as_text():
    assert "\\x1b[2J" in refusal("-a", "-e", "\x1b[2J", status=2)


def test_missing_privileges(public_directory):
    message = refusal(
        "-p", os.getpid(), prefix=AS_NOBODY, program=public_directory / "tgprof", status=1
    )
    assert "sudo" in message and "cap_bpf,cap_perfmon" in message


@pytest.mark.parametrize(
    "arguments",
    [
        ["-e", "nonsense", "--", "true"],
        ["-p", 4194303],
        ["-F", "x", "--", "true"],
        ["--", "./missing"],
    ],
)
def test_a_run_that_fails_to_start_leaves_files_alone(arguments):
    Path("old.json").write_text("precious")
    assert tgprof("-o", "old.json", "--summary", "new.json", *arguments).status != 0
    assert Path("old.json").read_text() == "precious" and not Path("new.json").exists()


def test_an_unwritable_output_stops_the_command_from_running():
    assert "No such file" in refusal("-o", "no/where.json", "--", "touch", "ran", status=1)
    assert not Path("ran").exists()


@pytest.mark.unprivileged
def test_help_fits_a_screen_and_leads_with_examples():
    lines = run("--help").text.splitlines()
    assert lines[0] == "Examples:" and len(lines) <= 24 and max(map(len, lines)) <= 80
    assert run("--version").text.startswith("tgprof 0.")
