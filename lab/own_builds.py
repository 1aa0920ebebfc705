# SPDX-License-Identifier: LGPL-2.1-or-later
"""Checks a user's own kernel, QEMU or firmware, and puts it in the form that a host of the lab takes."""

import re
import shutil
import struct
import tempfile
import uuid
from pathlib import Path

from . import linux, parts
from .common import LabError, output

# From Linux's x86 boot protocol.
HEADER_MAGIC, VERSION_POINTER, SETUP_START = 0x202, 0x20e, 0x200
# Without these, a host reaches neither its root image nor the user.
ESSENTIAL = {"virtio_blk": "VIRTIO_BLK", "ext4": "EXT4_FS", "overlay": "OVERLAY_FS", "9p": "9P_FS",
             "9pnet_virtio": "NET_9P_VIRTIO", "bridge": "BRIDGE"}
X86_64_ELF = re.compile(rb"\x7fELF\x02\x01.{12}\x3e\x00", re.DOTALL)
# It ends the table in which OVMF tells QEMU how to launch it encrypted.
OVMF_TABLE_FOOTER = uuid.UUID("96b582de-1fb2-45f7-baea-a366c55a082d").bytes_le


def read(file: Path, what: str, size: int) -> bytes:
    """The start of a file."""
    try:
        if file.exists() and not file.is_file():
            raise LabError(f"{file} is not a regular file; give {what}")
        with file.open("rb") as stream:
            return stream.read(size)
    except OSError as error:
        raise LabError(f"cannot read {file}: {error.strerror}; give {what}") from None


def fresh(directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    return directory


def kernel_release(image: Path) -> str:
    what = "a compressed x86 kernel, such as arch/x86/boot/bzImage or /boot/vmlinuz-RELEASE"
    setup = read(image, what, 1 << 17)
    if len(setup) < 2 * SETUP_START + 256 or not setup.startswith(b"HdrS", HEADER_MAGIC):
        raise LabError(f"{image} is no bzImage; give {what}")
    start = SETUP_START + struct.unpack_from("<H", setup, VERSION_POINTER)[0]
    return re.split(rb"[ \0]", setup[start:])[0].decode(errors="replace")


def find_modules(image: Path, release: str) -> Path:
    """Those of the tree that it was built in, of an unpacked package, or of this computer."""
    image = image.resolve()
    top = image.parent.parent
    places = [*([image.parents[3]] if image.match("arch/*/boot/*") else []),
              *(root / name / release for root in (top, Path("/")) for name in ("usr/lib/modules", "lib/modules"))]
    for place in places:
        if (place / "modules.builtin").exists():
            return place
    raise LabError(f"cannot find the modules of Linux {release}; give their directory with --modules")


def check_modules(modules: Path, release: str) -> None:
    if not (modules / "modules.builtin").exists():
        raise LabError(f"{modules} has no modules.builtin; give a kernel's build directory, or lib/modules/{release}")
    names = [*(modules / "modules.builtin").read_text().split(), *map(str, modules.rglob("*.ko*"))]
    present = {Path(name).name.partition(".")[0].replace("-", "_") for name in names}
    if missing := [f"CONFIG_{option}" for name, option in ESSENTIAL.items() if name not in present]:
        raise LabError(f"this kernel lacks {', '.join(missing)}, without which the lab cannot start; build it again "
                       "with them")
    for file in linux.load_order(modules, linux.HOST_MODULES):
        if not file.endswith((".ko", ".ko.xz")):
            raise LabError(f"{file} is compressed in a way that the lab cannot undo; install the modules with xz or "
                           "uncompressed")
        if (built_for := output("modinfo", "--field", "vermagic", file).split()[0]) != release:
            raise LabError(f"{file} is for Linux {built_for}, but the kernel is {release}; run 'make modules' again, "
                           "or give --modules")


def add_modules(kernel: Path, role: str) -> None:
    """Linux unpacks one archive after the other, so the second's list of modules replaces the first's."""
    with tempfile.TemporaryDirectory() as temporary:
        modules = fresh(Path(temporary) / "modules")
        shutil.copy(kernel / "modules" / role, modules / "order")
        for name in (modules / "order").read_text().split():
            shutil.copy(kernel / "modules" / name, modules)
        shutil.copyfile(parts.get(f"{role}-initrd"), kernel / f"{role}-initrd")
        output("bash", "-o", "pipefail", "-c", 'find modules | cpio --quiet -o -H newc -R 0:0 >>"$0"',
               kernel / f"{role}-initrd", cwd=modules.parent)


def kernel(image: Path, modules: Path | None, state: Path) -> Path:
    """Returns a directory with `vmlinuz`, `host-initrd` and `guest-initrd`."""
    release = kernel_release(image)
    modules = modules or find_modules(image, release)
    check_modules(modules, release)

    directory = fresh(state / "own-kernel")
    shutil.copyfile(image, directory / "vmlinuz")
    linux.collect_modules(modules, directory)
    for role in "host", "guest":
        add_modules(directory, role)
    return directory


def qemu(program: Path, state: Path) -> Path:
    """Returns a directory like that of our own QEMU. The program brings its libraries, which the host may lack."""
    what = "a build of qemu-system-x86_64 for x86-64 Linux"
    if not X86_64_ELF.match(read(program, what, 20)):
        raise LabError(f"{program} is no x86-64 program; give {what}")
    try:
        listing, accelerators = output("ldd", program), output(program.resolve(), "-accel", "help")
    except (LabError, OSError) as error:
        raise LabError(f"{error}\n{program} does not run here; give {what}, linked dynamically") from None
    if "kvm" not in accelerators.split():
        raise LabError(f"{program} has no KVM; configure QEMU with --enable-kvm")

    directory = fresh(state / "own-qemu")
    (directory / "modules").mkdir()
    for file in [program, *map(Path, re.findall(r"(/.*) \(0x", listing))]:
        shutil.copy(file, directory / ("program" if file is program else file.name))
    wrapper = directory / "qemu-system-x86_64"
    wrapper.write_text("""#!/bin/sh
here=/lab/own-qemu
exec $here/ld-linux-x86-64.so.2 --library-path $here $here/program "$@" -L /usr/share/qemu -L /usr/share/seabios
""")
    wrapper.chmod(0o755)
    return directory


def firmware(image: Path, state: Path) -> Path:
    what = "one whole image of OVMF, such as Build/OvmfX64/RELEASE_GCC5/FV/OVMF.fd"
    data = read(image, what, (16 << 20) + 1)
    if len(data) % 65536 or data[-48:-32] != OVMF_TABLE_FOOTER:
        raise LabError(f"{image} is no firmware that can boot an encrypted guest; give {what}")
    (state / "own-firmware.fd").write_bytes(data)
    return state / "own-firmware.fd"
