# SPDX-License-Identifier: LGPL-2.1-or-later
"""What exits and compare refuse. The lab's tests have them count."""

import json

import pytest

from harness import BIN, Sandbox, domain, host, nsevctl, run, write_json

COMMANDS = ["--ready", "true", "--workload", "true"]
HIDE_COUNTERS = "mount -t tmpfs none /sys/kernel"


@pytest.fixture
def files(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.xml").write_text(domain(name))
    return [tmp_path / "a.xml", tmp_path / "b.xml"]


def test_without_counters_exits_says_so_and_shows_no_zeros():
    def exits(*arguments):
        return run("unshare", "--map-root-user", "--mount", "sh", "-c", f'{HIDE_COUNTERS} && exec "$@"', "-",
                   BIN / "nsevctl", "exits", *arguments, expect=3)

    result = exits()
    assert result.stdout == "" and "has no exit counters" in result.stderr
    assert json.loads(exits("web", "--json").stdout)["error"] == "org.nsev.Error.Unsupported"


@pytest.mark.parametrize("arguments, cause", [
    (["--interval", "0"], "--interval"), (["--interval", "0.5"], "--interval"), (["a", "b"], "exits")])
def test_exits_refuses_bad_arguments(arguments, cause):
    assert cause in nsevctl("exits", *arguments, expect=2).stderr


@pytest.mark.parametrize("count, options, cause", [
    (1, COMMANDS, "give 2 to 16 domains"),
    (17, COMMANDS, "give 2 to 16 domains"),
    (2, COMMANDS[:2], "give --ready and --workload"),
    (2, [*COMMANDS, "--runs", "2"], "--runs"),
    (2, [*COMMANDS, "--idle", "0"], "--idle"),
    (2, [*COMMANDS, "/absent.xml"], "/absent.xml"),
    (2, [*COMMANDS, "--chart", "/absent/chart.svg"], "cannot write /absent/chart.svg"),
    (2, [*COMMANDS, "--chart", "/tmp"], "not a regular file"),
])
def test_compare_refuses_bad_arguments_before_it_needs_nsevd(files, count, options, cause):
    assert cause in nsevctl("compare", *files[:1] * count, *options, expect=2).stderr


def test_compare_refuses_a_rehearsal(sandbox, files):
    result = sandbox.nsevctl("compare", *files, *COMMANDS, expect=3)
    assert result.stdout == "" and "rehearsing" in result.stderr and "there is no report" in result.stderr
    assert not sandbox.reached_qemu("a")


def test_compare_never_replaces_a_guest(sandbox, files):
    for request in "", None:
        sandbox.define_with_virsh(domain("a", request))
        assert 'guest "a" exists' in sandbox.nsevctl("compare", *files, *COMMANDS, expect=8).stderr
        sandbox.virsh("undefine", "a")


def test_compare_reports_nothing_of_guests_that_run_unencrypted(tmp_path, files, plain_qemu):
    for file in files:
        file.write_text(domain(file.stem, devices=f"<emulator>{plain_qemu}</emulator>"))
    chart, worked = tmp_path / "chart.svg", tmp_path / "worked"

    with Sandbox(tmp_path / "state") as sandbox:
        def compare(mounts, *files):
            return sandbox.run("unshare", "--mount", "sh", "-c", f'{mounts} && exec "$@"', "-", "nsevctl", "compare",
                               *files, "--ready", "true", "--workload", f"touch {worked}", "--chart", chart, expect=3)

        sandbox.pretend_libvirt_has_sev(plain_qemu)
        sandbox.restart_nsevd("--host-facts", host("bare-metal"), "--state-dir", tmp_path / "real", "--settings",
                              write_json(tmp_path / "settings.json", emulators=[str(plain_qemu)]))
        assert "has no exit counters" in compare(HIDE_COUNTERS, *files).stderr

        # The fault goes further: this machine claims to have KVM's counters too.
        claim = f"{HIDE_COUNTERS} && mkdir -p /sys/kernel/debug/kvm && touch /sys/kernel/debug/kvm/exits"
        (tmp_path / "unfit.xml").write_text(domain(devices="<emulator>/opt/qemu</emulator>"))
        assert "unfit.xml, so there is no report" in compare(claim, *files, tmp_path / "unfit.xml").stderr
        assert not sandbox.reached_qemu("a")

        result = compare(claim, *files)
        assert "does not confirm" in result.stderr and "may be left" not in result.stderr
        assert sandbox.reached_qemu("a") and sandbox.guests() == {} and sandbox.used() == {}
        assert result.stdout == "" and not chart.exists() and not worked.exists()
