# SPDX-License-Identifier: LGPL-2.1-or-later
"""The package nsev-lab, away from the checkout and the cache, and the options that take a user's own builds."""

import hashlib
import lzma
import socket
import subprocess
from pathlib import Path

import pytest

from harness import eventually, run
from lab import cache, debian, linux, ovmf, packages
from lab_harness import LAB_ENVIRONMENT, lab_command

SNP_GUEST = ("echo quit | qemu-system-x86_64 -nodefaults -display none -accel kvm -cpu host -machine q35 -S "
             "-object sev-snp-guest,id=sev,cbitpos=51,reduced-phys-bits=1 -machine confidential-guest-support=sev "
             "-bios /usr/share/ovmf/OVMF.fd -monitor stdio")


@pytest.fixture(scope="module")
def nsev_lab(tmp_path_factory):
    """Gives the command, and the environment of a user who has never built anything."""
    root, home = tmp_path_factory.mktemp("root"), tmp_path_factory.mktemp("home")
    run("dpkg-deb", "--extract", packages.lab_package(), root)
    yield root / "usr/bin/nsev-lab", {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    assert not list(home.iterdir())


@pytest.fixture(scope="module")
def debians_kernel(tmp_path_factory):
    build = cache.Build("Debian's kernel", tmp_path_factory.mktemp("kernel"))
    debian.unpack(build, [f"linux-image-{linux.stock_release()}"], build.out)
    return build.out / f"boot/vmlinuz-{linux.stock_release()}"


@pytest.mark.nested
@pytest.mark.xdist_group("lab-package")
def test_it_boots_a_users_kernel_qemu_and_firmware_as_an_snp_host(nsev_lab, debians_kernel, tmp_path):
    program, environment = nsev_lab
    script = f"""uname -r; cat /sys/module/kvm_amd/parameters/sev_snp; grep -m1 -o 'EPYC-[A-Za-z]*' /proc/cpuinfo
        qemu-system-x86_64 --version | head -n1; sha256sum </usr/share/ovmf/OVMF.fd; {SNP_GUEST} >/dev/null"""
    result = run(program, "--variant", "sev-snp", "--cpu", "genoa", "--kernel", debians_kernel,
                 "--firmware", ovmf.amdsev(), "--qemu", "/usr/bin/qemu-system-x86_64", "--time-limit", 600,
                 "--", "sh", "-ec", script, env=environment, cwd=tmp_path, stdin="", timeout=660)
    assert result.stdout.splitlines() == [
        linux.stock_release(), "Y", "EPYC-Genoa", run("qemu-system-x86_64", "--version").stdout.splitlines()[0],
        f"{hashlib.sha256(ovmf.amdsev().read_bytes()).hexdigest()}  -"]


@pytest.mark.nested
@pytest.mark.xdist_group("lab-package")
def test_gdb_stops_in_the_kernel(nsev_lab, tmp_path):
    program, environment = nsev_lab
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    linux.lab_kernel()
    tree = linux.lab_tree() / "build"
    with subprocess.Popen([program, "--variant", "sev", "--kernel", tree / "arch/x86/boot/bzImage", "--gdb", str(port),
                           "--bare", "--time-limit", "300", "--", "uname"], env=environment, cwd=tmp_path,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as machine:
        eventually(lambda: f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text())
        shown = run("gdb", "--batch", "--nx", tree / "vmlinux", "-ex", f"target remote 127.0.0.1:{port}",
                    "-ex", "hbreak start_kernel", "-ex", "continue", "-ex", "delete", "-ex", "detach").stdout
        assert "in start_kernel ()" in shown
        assert machine.communicate()[0] == "Linux\n"


def refusal(*arguments):
    return run(*lab_command("lab", "--variant", "sev", *arguments), env=LAB_ENVIRONMENT, expect=2).stderr


@pytest.mark.parametrize("arguments, cause, remedy", [
    (["--kernel", "/no/such/file"], "No such file", "arch/x86/boot/bzImage"),
    (["--kernel", "/bin/true"], "is no bzImage", "arch/x86/boot/bzImage"),
    (["--kernel", "/"], "not a regular file", "arch/x86/boot/bzImage"),
    (["--modules", "/"], "those of a --kernel", "give that too"),
    (["--qemu", "/etc/passwd"], "no x86-64 program", "qemu-system-x86_64"),
    (["--qemu", "/bin/false"], "does not run here", "qemu-system-x86_64"),
    (["--qemu", "/bin/true"], "has no KVM", "--enable-kvm"),
    (["--firmware", "/usr/share/seabios/bios.bin"], "no firmware that can boot an encrypted guest", "OVMF.fd"),
    (["--gdb", "65536"], "cannot listen", "give --gdb another"),
    (["--state", "/etc/passwd/state"], "cannot write", "another --state"),
])
def test_an_unsuitable_file_gets_its_cause_and_remedy(arguments, cause, remedy):
    error = refusal(*arguments)
    assert cause in error and remedy in error and "Traceback" not in error


def test_a_kernel_needs_its_own_modules_and_the_labs_drivers(tmp_path):
    kernel = linux.lab_kernel() / "vmlinuz"
    assert "give their directory with --modules" in refusal("--kernel", kernel)
    assert "has no modules.builtin" in refusal("--kernel", kernel, "--modules", tmp_path)

    (tmp_path / "modules.builtin").write_text("".join(f"kernel/{name}.ko\n" for name in ("ext4", "9p", "bridge")))
    assert "lacks CONFIG_VIRTIO_BLK, CONFIG_OVERLAY_FS, CONFIG_NET_9P_VIRTIO," in refusal("--kernel", kernel,
                                                                                          "--modules", tmp_path)
    for name in "virtio_blk", "overlay", "9pnet_virtio":
        (tmp_path / f"{name}.ko.xz").write_bytes(
            lzma.compress((linux.stock_kernel() / f"modules/{name}.ko").read_bytes(), lzma.FORMAT_XZ, lzma.CHECK_CRC32))
    assert f"is for Linux {linux.stock_release()}" in refusal("--kernel", kernel, "--modules", tmp_path)
