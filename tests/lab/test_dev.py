# SPDX-License-Identifier: LGPL-2.1-or-later
"""./dev lab, ./dev lab-demo and ./dev series, as a user meets them."""

import json
import os

import pytest

from harness import domain, run
from lab import cache
from lab.common import LabError
from lab.series import Series
from lab_harness import LAB_ENVIRONMENT, SECONDS_WITH_BUILDS, lab_command
from nesting import READABLE, REGISTERS_READABLE


def lab(*arguments, **options):
    return run(*lab_command("lab", *arguments), env=LAB_ENVIRONMENT, timeout=SECONDS_WITH_BUILDS, **options)


def test_a_command_has_its_streams_its_status_and_the_working_directory(tmp_path):
    directory = tmp_path / "a, b's"
    directory.mkdir()
    (directory / "given").write_text("from outside\n")
    text = os.urandom(200_000).hex()
    script = 'cat given - ; echo "$1" >&2; nsevctl capacity >made; sleep 1000 & exit 7'

    result = lab("--variant", "sev-snp", "--level", "l0", "--time-limit", 600, "--",
                 "sh", "-c", script, "sh", "two  words", stdin=text, cwd=directory, expect=7)
    assert result.stdout == "from outside\n" + text
    assert result.stderr.endswith("two  words\n")
    assert "This is an emulated machine" in (directory / "made").read_text()


@pytest.mark.parametrize("level", ["l0", pytest.param("l1", marks=pytest.mark.nested)])
def test_virsh_has_its_xml_rendered_as_it_creates_a_guest(level):
    xml = domain(request="l1='untrusted'", type="kvm")
    result = lab("--variant", "sev", "--level", level, "--time-limit", 1800, "--", "sh", "-ec",
                 "virsh create --paused /dev/stdin; virsh dumpxml guest", stdin=xml)
    assert "<launchSecurity type='sev'" in result.stdout


@pytest.mark.nested
def test_the_demo_shows_who_can_read_whom_under_snp():
    shown = json.loads(run(*lab_command("lab-demo", "--json"), env=LAB_ENVIRONMENT, timeout=SECONDS_WITH_BUILDS).stdout)
    assert shown == {"variant": "sev-snp", "emulated": True, "readable": READABLE,
                     "registers_readable": REGISTERS_READABLE}


def test_the_time_limit_stops_the_machine():
    result = lab("--variant", "sev", "--level", "l0", "--stock", "--time-limit", 2, "--", "sleep", 1000, expect=1)
    assert "was stopped after 2 s" in result.stderr


@pytest.mark.parametrize("arguments, cause", [
    (["--variant", "tdx"], "choose from"),
    (["--variant", "sev", "--level", "l0", "--policy", "missing.json"], "cannot read missing.json"),
])
def test_bad_usage_is_refused_before_anything_is_built(arguments, cause):
    assert cause in lab(*arguments, expect=2).stderr


@pytest.fixture
def series(tmp_path, monkeypatch):
    def unpack(tree):
        tree.mkdir()
        for name in "kept", "edited", "removed":
            (tree / name).write_text(f"{name} as upstream has it\n")

    for role in "AUTHOR", "COMMITTER":
        monkeypatch.setitem(os.environ, f"GIT_{role}_NAME", "nsev tests")
        monkeypatch.setitem(os.environ, f"GIT_{role}_EMAIL", "tests@nsev.invalid")
    (tmp_path / "patches").mkdir()
    (tmp_path / "patches/series").touch()
    return Series(tmp_path / "patches", unpack)


def commit(repository, subject, **files):
    for name, text in files.items():
        (repository / name).write_text(text) if text else (repository / name).unlink()
    run("git", "add", "--all", cwd=repository)
    run("git", "commit", "--message", subject, cwd=repository)


def test_a_series_survives_a_round_trip_through_git(series, tmp_path):
    series.edit(tmp_path / "first")
    commit(tmp_path / "first", "Edit one", edited="ours\n")
    commit(tmp_path / "first", "Add and remove", added="new\n", removed=None)
    series.export(tmp_path / "first")
    exported = {patch.name: patch.read_text() for patch in series.patches()}
    assert list(exported) == ["0001-Edit-one.patch", "0002-Add-and-remove.patch"]

    series.edit(tmp_path / "second")
    series.export(tmp_path / "second")
    assert {patch.name: patch.read_text() for patch in series.patches()} == exported

    (tmp_path / "second/kept").write_text("not committed\n")
    with pytest.raises(LabError, match="not committed"):
        series.export(tmp_path / "second")


def test_a_commit_goes_to_the_series_that_its_subject_names(series, tmp_path):
    series.parts, repository = ("low", "high"), tmp_path / "git"
    for part in series.parts:
        (series.directory / part).mkdir()
        (series.directory / part / "series").touch()
    series.edit(repository)
    commit(repository, "[low] Edit one", edited="low\n")
    commit(repository, "[low] Add one", added="new\n")
    commit(repository, "[high] Edit it again", edited="high\n")
    series.export(repository)
    exported = {str(patch.relative_to(series.directory)): patch.read_text() for patch in series.patches()}
    assert list(exported) == ["low/0001-Edit-one.patch", "low/0002-Add-one.patch", "high/0001-Edit-it-again.patch"]

    series.unpack(tmp_path / "tree")
    for part in "high", "low":
        series.apply(tmp_path / "tree", series.patches(through=part))
        assert (tmp_path / "tree/edited").read_text() == f"{part}\n"

    series.edit(tmp_path / "again")
    series.export(tmp_path / "again")
    for subject in "[low] Too late", "In none":
        commit(repository, subject, kept="changed\n")
        with pytest.raises(LabError, match="is in no series, or out of order"):
            series.export(repository)
        run("git", "reset", "--hard", "HEAD~", cwd=repository)
    assert [patch.read_text() for patch in series.patches()] == list(exported.values())


def test_applying_another_series_touches_only_what_differs(series, tmp_path):
    repository, tree = tmp_path / "git", tmp_path / "tree"
    series.edit(repository)
    series.unpack(tree)

    def applied():
        series.export(repository)
        series.apply(tree)
        return {file.name: file.read_text() for file in tree.iterdir() if file.is_file()}

    commit(repository, "Edit one", edited="ours\n")
    commit(repository, "Add and remove", added="new\n", removed=None)
    assert applied() == {"kept": "kept as upstream has it\n", "edited": "ours\n", "added": "new\n"}

    os.utime(tree / "edited", (0, 0))
    run("git", "reset", "--hard", "HEAD~", cwd=repository)
    assert applied() == {"kept": "kept as upstream has it\n", "edited": "ours\n",
                         "removed": "removed as upstream has it\n"}
    assert (tree / "edited").stat().st_mtime == 0
    assert sorted(file.name for file in series.directory.iterdir()) == ["0001-Edit-one.patch", "series"]


def test_a_series_moves_to_a_newer_source_as_the_manual_says(series, tmp_path):
    series.edit(tmp_path / "old")
    commit(tmp_path / "old", "Edit one", edited="ours\n", added="new\n")
    commit(tmp_path / "old", "Remove one", removed=None)
    series.export(tmp_path / "old")

    def unpack_newer(tree):
        series.unpack(tree)
        (tree / "edited").write_text("as a newer upstream has it\n")

    newer, repository, tree = Series(series.directory, unpack_newer), tmp_path / "new", tmp_path / "tree"
    unpack_newer(tree)
    with pytest.raises(LabError, match="0001-Edit-one.patch"):
        newer.apply(tree)
    with pytest.raises(LabError, match="Patch failed at 0001 Edit one"):
        newer.edit(repository)
    run("sh", "-c", "git am --show-current-patch=diff | git apply --reject", cwd=repository, expect=1)
    (repository / "edited").write_text("ours, on the newer\n")
    (repository / "edited.rej").unlink()
    run("sh", "-c", "git add --all && git am --continue", cwd=repository)
    newer.export(repository)
    newer.apply(tree)
    assert {file.name: file.read_text() for file in tree.iterdir() if file.is_file()} == {
        "kept": "kept as upstream has it\n", "edited": "ours, on the newer\n", "added": "new\n"}


def test_a_new_artifact_is_kept_though_it_is_a_copy_of_something_old(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "ROOT", tmp_path)
    assert cache.artifact("old", "a copy", [], lambda build: os.utime(build.out, (0, 0))).is_dir()
