"""Bad input gets one line with the cause and the fix."""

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
        ("list a b", "unexpected 'b'"),
        ("doctor now", "unexpected 'now'"),
        ("top -a -g", "does not apply"),
        ("-a --stack-size 64K", "add -g"),
        ("-a --stack-depth 9", "add -g"),
        ("-a --unwind fp --stack-size 64K", "copies no stack"),
        ("stat -a --buffer 1M", "only with --by thread"),
        ("report --scale 2", "add --diff"),
        ("report --diff a --scale 0", "bad value '0'"),
        ("report --diff a --scale nan", "bad value 'nan'"),
        ("report --from 2 --to 1", "later than --from"),
        ("report --diff -", "both the base and the input"),
        ("report -o x.csv", "names a format"),
        ("report -o x.json.xz", "names a format"),
        ("report -o x.speedscope.json", "names a format"),
        ("-a -o x.PFTRACE.gz", "names a format"),
        ("stat -a -o x.csv", "names a format"),
        ("-a --summary x.yaml", "writes JSON"),
        ("list -g", "does not apply"),
        ("stat -a --where cpu==0", "does not apply"),
        ("stat -a -o a -o b", "one output"),
        ("report -o - -o -", "only one output"),
        ("report -o a.svg -o b.json --format text", "--format applies to none"),
        ("report -o a.svg -o b.json --diff c", "cannot be written as json"),
        ("report -o a.json -o b.perf --by sym", "--by does not apply"),
        ("report --by sym,,dso", "expected a key"),
        ("report --by fields", "a field's name"),
        ("report --from yesterday", "bad time 'yesterday'"),
        ("report --from 2027-02-30", "bad time"),
        ("report --to 25:00", "bad time"),
        ("report --from 15:30 --to 15:29", "later than --from"),
    ],
)
def test_bad_usage(arguments, expected):
    assert expected in refusal(*arguments.split(), status=2)


@pytest.mark.parametrize(
    "arguments,expected",
    [
        ("--min-block 1ms", "only to off-cpu"),
        ("--min-block 0", "only to off-cpu"),
        ("-F 99 -c 100000", "-c applies to none"),
        ("-e off-cpu -c 1", "-c applies to none"),
        ("-e faults/period=5/ -c 7", "-c applies to none"),
        ("-e faults -F 99", "-F applies to none"),
        ("-e faults/freq=99/,off-cpu -F 99", "-F applies to none"),
        ("-e cpu-clock/freq=50,name=cpu/ -F 99", "-F applies to none"),
        ("--mem-source timer", "only to mem_loads"),
        ("--ldlat 30", "only to mem_loads"),
        ("-e mem_loads --mem-source timer --ldlat 30", "knows no latency"),
        ("--by sym,region", "needs data addresses"),
        ("--by thraed", "did you mean 'thread'?"),
        ("-e syscalls:sys_enter_openat --by filname", "did you mean 'filename'?"),
        ("-e off-cpu --where cpu==0||ret==1", "position 9 of --where"),
        ("-e mem_loads --mem-source timer --by mem.level", "PEBS or IBS"),
        ("-e faults/name=lost/", "marks a loss"),
        ("stat -e faults/period=5/", "counts every event"),
    ],
)
def test_an_option_that_cannot_act_on_the_events(arguments, expected):
    assert expected in refusal(*arguments.split(), "-o", "out", "--", "touch", "ran", status=2)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        "-e cpu-clock,faults -F 999 -c 10",
        "-e cpu-clock,off-cpu --min-block 1ms -F 50",
        "-e cpu-clock,faults --by region",
        "--stack-size 64K --stack-depth 9 -o out.svg",
        "--format json -o out.csv",
        "-o run.1",
    ],
)
def test_an_option_that_acts_on_some_event(arguments):
    assert "tgprof: tracing" in run(*arguments.split(), "--", "true").stderr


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
