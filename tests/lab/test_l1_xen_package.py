# SPDX-License-Identifier: LGPL-2.1-or-later
"""docs/xen.md's steps on an installed Debian 13, with systemd, and with Debian's Xen beside ours."""

import shlex
import shutil
from datetime import UTC, datetime

import pytest

from bare_guests import start_in_background
from installing import BUILD_SECONDS, PATIENCE
from lab import bootstrap, cache, computer, encryption
from lab import machine as emulated
from lab.common import TOP, wait_until
from lab.guests import STOCK_FIRMWARE
from lab.installed import InstalledL1
from lab.system_image import FILES
from nesting import kill

pytestmark = [pytest.mark.variants("sev"), pytest.mark.timeout(BUILD_SECONDS)]

# With all that our packages depend on, since they are installed with no mirror to ask.
PACKAGES = """
    apt binutils busybox-static dbus initramfs-tools iproute2 kmod libcurl4t64 libev4t64 libjansson4 libsqlite3-0
    libvirt-clients libvirt-daemon-config-network libvirt-daemon-driver-xen nftables procps systemd-sysv udev
    xen-hypervisor-4.20-amd64 xen-utils-4.20 zstd
""".split()
ADDRESS = "10.0.0.99"
SHOP = "/var/lib/libvirt/images/nsev/shop"
COMMAND_LINE = f"root=/dev/vda rw net.ifnames=0 {emulated.KERNEL_ARGUMENTS.replace('ttyS0', 'hvc0')} {PATIENCE}"
SERVE = f"ip address add {ADDRESS}/24 dev eth0; ip link set eth0 up; mkdir /run/jobs; exec busybox nc -ll -p 23 -e bash"
SET_UP = f"""ls /boot/xen* >/tmp/debians
    apt-get install --yes --no-install-recommends /tmp/packages/*.deb
    ls /boot/xen* | cmp - /tmp/debians
    for image in nsev-xen again; do
        nsev-xen-image --kernel /boot/vmlinuz-*-nsev* --initrd /boot/initrd.img-*-nsev* --options bootscrub=0 \\
            --cmdline {shlex.quote(COMMAND_LINE)} /boot/$image.efi
        sleep 1
    done
    cmp /boot/nsev-xen.efi /boot/again.efi

    # As in lab/init/host: TCG lacks VME.
    sed -i "/'vme'/d" /usr/share/libvirt/cpu_map/x86_486.xml
    echo nsev-lab >/etc/hostname
    printf '#!/bin/sh\\n%s\\n' {shlex.quote(SERVE)} >/usr/local/sbin/lab-jobs
    chmod +x /usr/local/sbin/lab-jobs
    systemctl enable lab-jobs
    mkdir {SHOP}
    cp /boot/vmlinuz-*-nsev* {SHOP}/vmlinuz
    cp /tmp/guest-initrd {SHOP}/initrd.img
    truncate -s 4M {SHOP}/root.img"""


@pytest.fixture(scope="module")
def dom0(machine, packages):
    """It boots from an EFI partition, with Xen's default options."""
    wanted = [file for file in packages.for_hosts if file.name.startswith(("nsev_", "linux-image-"))]
    files = {f"/tmp/packages/{file.name}": file for file in (*wanted, packages.for_xen, *computer.older_libraries())}
    files |= {"/etc/systemd/system/lab-jobs.service": FILES / "lab-jobs.service",
              "/root/xen.xml": TOP / "examples/xen.xml", "/tmp/guest-initrd": machine.state / "initrd"}
    build = cache.Build("dom0's disk", machine.state / "dom0-build")
    bootstrap.customize(build, bootstrap.install_debian_13("xen-system", PACKAGES), files, SET_UP, "/boot/nsev-xen.efi")
    bootstrap.make_ext4(build, machine.state / "dom0.img", 2048)
    (machine.state / "esp/EFI/BOOT").mkdir(parents=True)
    shutil.copy(build.out / "nsev-xen.efi", machine.state / "esp/EFI/BOOT/BOOTX64.EFI")
    shutil.rmtree(build.work)

    pid = start_in_background(machine, shlex.join([
        "qemu-system-x86_64", "-nodefaults", "-display", "none", "-accel", "kvm", "-cpu", "host", "-machine", "q35",
        "-smp", "2", "-m", "2048", "-bios", STOCK_FIRMWARE, *encryption.own_key("sev"),
        "-serial", "file:/lab/log/dom0.log",
        # The machine's clock lags, and the disk's files would be from the future.
        "-rtc", f"base={datetime.now(UTC):%Y-%m-%dT%H:%M:%S}",
        "-drive", "id=root,file=/lab/dom0.img,format=raw,if=none", *emulated.virtio("blk", "drive=root"),
        "-drive", "id=esp,file=fat:/lab/esp,format=raw,if=none,readonly=on", *emulated.virtio("blk", "drive=esp"),
        "-netdev", "tap,id=net,ifname=to-dom0,script=no", *emulated.virtio("net", "netdev=net", "romfile=")]))
    machine.sh("until ip link set to-dom0 master lab0 up; do sleep 1; done")
    host = InstalledL1(machine, "dom0", ADDRESS)
    assert wait_until(host.answers, 900, 5), machine.log("dom0")
    host.sh("systemctl is-system-running --wait || systemctl --failed >&2")
    yield host
    kill(machine, pid)


def test_doctor_and_selftest_pass_under_nsevds_unit(machine, dom0):
    troubles = {check["name"] for check in dom0.json("doctor")["checks"] if check["remedy"]}
    assert troubles == {"l1-ledger"}
    assert dom0.json("selftest")["passed"]
    assert "(XEN)" not in machine.log("dom0") and "Linux" not in machine.log("dom0")


def test_the_example_starts_through_virsh(dom0):
    dom0.sh("""sed -i "s|<memory unit='GiB'>1|<memory unit='MiB'>192|" xen.xml
        virsh net-start default || :
        virsh define xen.xml; virsh start shop; nsevctl reconcile""")
    shown = dom0.json("show shop")
    assert (shown["confirmed"], [row["status"] for row in shown["effect"]]) == (True, ["same"] * 3)
    dom0.sh("timeout 200 sh -c 'sleep 200 | nsevctl console shop | { grep -m1 Hello; pkill -P $$; }' | grep Hello")


def test_after_removal_no_guest_with_a_request_starts(dom0):
    dom0.sh("virsh destroy shop; dpkg --remove nsev-xen nsev")
    assert "nsev, which provides it, has been removed" in dom0.sh("virsh start shop", 1).stderr
