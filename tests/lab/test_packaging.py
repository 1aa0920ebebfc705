# SPDX-License-Identifier: LGPL-2.1-or-later
"""What ./dev packages does without a machine."""

import re

import pytest

from harness import run
from lab import cache, kernel_packages, linux, packages
from lab.kernel_packages import options
from lab_harness import LAB_ENVIRONMENT, lab_command


@pytest.fixture(scope="module")
def configure(tmp_path_factory):
    build = cache.Build("a configuration", tmp_path_factory.mktemp("configuration"))
    linux.unpack(build.work / "source")

    def configured(config):
        kernel_packages.configure_debian_tree(build, build.work, config)
        ours = options((build.work / "build/.config").read_text())
        assert ours["CONFIG_AMD_SEV_L1"] == ours["CONFIG_AMD_SEV_PASSTHROUGH"] == "y"
        assert "CONFIG_KVM_AMD_NESTED_SEV_FAULTS" not in ours
        return ours

    return configured


@pytest.mark.nested
def test_the_kernel_has_all_of_debians_options_and_nested_sev(configure):
    debians, ours = options(kernel_packages.debian_config()), configure("debian")

    # Those that name the compiler and its tools follow this machine's.
    assert {name for name in debians if ours.get(name) != debians[name] and "_VERSION" not in name} == {
        "CONFIG_LOCALVERSION"}


@pytest.mark.nested
def test_the_default_kernel_has_debians_defences_and_what_the_lab_loads(configure):
    debians, ours = options(kernel_packages.debian_config()), configure("server")

    defences = [name for name in debians
                if re.search("_MITIGATION[S_]|SECURITY_|HARDEN|RANDOMIZE|STRICT|LOCK_DOWN", name)]
    assert len(defences) > 40
    assert {name for name in defences if ours.get(name) != debians[name]} == set()
    wanted = {name for name, value in options(linux.CONFIG.read_text()).items() if value != "n"}
    assert {name for name in wanted if name in debians and name not in ours} == set()
    assert "CONFIG_SOUND" in debians and "CONFIG_SOUND" not in ours


def test_a_bad_output_directory_is_refused_before_anything_is_built(tmp_path):
    (tmp_path / "file").touch()
    result = run(*lab_command("packages", "--output", tmp_path / "file"), env=LAB_ENVIRONMENT, expect=1)
    assert result.stderr == f"lab: cannot write to {tmp_path}/file: File exists; name another with --output\n"


def test_a_package_replaces_only_its_own_earlier_versions(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    for path in out / "nsev_1_amd64.deb", out / "nsev-qemu_1_amd64.deb", tmp_path / "nsev_2_amd64.deb":
        path.touch()
    packages.deliver(tmp_path / "nsev_2_amd64.deb", out)
    assert sorted(path.name for path in out.iterdir()) == ["nsev-qemu_1_amd64.deb", "nsev_2_amd64.deb"]
