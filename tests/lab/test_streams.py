# SPDX-License-Identifier: LGPL-2.1-or-later
"""./dev lab loses none of a command's input or output, and does not hang, whatever is at the other end."""

import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

from harness import eventually, run
from lab import hosts
from lab.common import LabError
from lab_harness import LAB_ENVIRONMENT, SECONDS_WITH_BUILDS, lab_command

LEVELS = ["l0", pytest.param("l1", marks=pytest.mark.nested)]


@pytest.fixture
def lab(tmp_path):
    def command(level, *words):
        return lab_command("lab", "--variant", "sev", "--level", level, "--bare", "--state", tmp_path / "state",
                           "--time-limit", 900, "--", *words)
    return command


@pytest.mark.parametrize("level", ["l0", "l1"])
def test_a_shell_gets_what_was_typed_before_the_machine_started(lab, level):
    ours, theirs = pty.openpty()
    os.write(ours, b"echo $((6 * 7))th\nexit 5\n")
    shown = b""
    with subprocess.Popen(lab(level), stdin=theirs, stdout=theirs, stderr=theirs, env=LAB_ENVIRONMENT) as process:
        os.close(theirs)
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while data := terminal.read(4096):
                shown += data
    assert b"42th" in shown and process.returncode == 5, shown


@pytest.mark.parametrize("level", LEVELS)
def test_a_waiting_file_comes_back_whole_to_a_reader_that_is_late(lab, level, tmp_path):
    """It is more than all the pipes on the way can hold, and nothing is read until the command has ended."""
    given, status = tmp_path / "given", tmp_path / "state/status"
    given.write_bytes(os.urandom(1_500_000))
    with given.open() as file, subprocess.Popen(lab(level, "sh", "-c", "cat; echo last >&2; exit 3"), stdin=file,
                                                stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                                env=LAB_ENVIRONMENT) as process:
        eventually(lambda: status.exists() or process.poll() is not None, SECONDS_WITH_BUILDS)
        output, error = process.communicate()
    assert process.returncode == 3 and error.endswith(b"last\n"), error
    assert len(output) == given.stat().st_size and output == given.read_bytes()


@pytest.mark.parametrize("level", LEVELS)
def test_a_shared_file_that_is_watched_while_it_grows_loses_nothing(lab, level, tmp_path):
    script = """: >log
        until [ -e /run/written ]; do [ -s log ]; done &
        for number in {1..200}; do echo $number; done >>log
        touch /run/written; wait"""
    run(*lab(level, "bash", "-c", script), cwd=tmp_path, env=LAB_ENVIRONMENT, timeout=SECONDS_WITH_BUILDS)
    assert (tmp_path / "log").read_text().split() == [str(number) for number in range(1, 201)]


def test_input_that_has_all_arrived_can_be_opened_by_name(lab):
    script = "cat; cat /dev/stdin; echo opened"
    result = run(*lab("l0", "sh", "-c", script), stdin="waiting\n", env=LAB_ENVIRONMENT, timeout=SECONDS_WITH_BUILDS)
    assert result.stdout == "waiting\nopened\n"


@pytest.mark.parametrize("redirection", ["</dev/null", "<&-"])
def test_input_that_is_empty_or_closed_ends_at_once(lab, redirection):
    result = run("sh", "-c", f'"$@" {redirection}', "sh", *lab("l0", "wc", "-c"), env=LAB_ENVIRONMENT,
                 timeout=SECONDS_WITH_BUILDS)
    assert result.stdout == "0\n"


def test_input_that_does_not_block_is_waited_for(lab):
    theirs, ours = os.pipe()
    os.set_blocking(theirs, False)
    with subprocess.Popen(lab("l0", "sh", "-c", "echo ready; cat"), stdin=theirs, stdout=subprocess.PIPE,
                          env=LAB_ENVIRONMENT) as process:
        with open(ours, "wb") as pipe:
            assert process.stdout.readline() == b"ready\n"
            pipe.write(b"late\n")
        assert process.stdout.read() == b"late\n"
    os.close(theirs)


def test_the_machine_stops_when_its_reader_has_gone(lab):
    with subprocess.Popen(lab("l0", "yes"), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          env=LAB_ENVIRONMENT) as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
    assert process.returncode == 128 + signal.SIGPIPE


def test_a_machine_that_hangs_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(hosts, "HUNG_SECONDS", 1)
    with hosts.L0(tmp_path, "sev", bare=True) as l0:
        l0.process.send_signal(signal.SIGSTOP)
        with pytest.raises(LabError, match="L0 has stopped or hangs"):
            l0.sh("true")
        assert l0.process.poll() == -signal.SIGKILL
