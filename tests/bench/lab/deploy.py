# SPDX-License-Identifier: LGPL-2.1-or-later
"""Prints the rows of ./dev bench lab-deploy."""

import shutil
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BIN, TOP, run
from installing import GUEST_APPEND, SITE_SECONDS, STEP_SECONDS, UPLOADS, Account, admit_tenants, make_packages
from lab import system_image
from lab.computer import Computer
from lab.installed import SSH_PORT, InstalledL0

RUNS = 3


def by_turns(label, unit, target, ours, baseline):
    figures = list(zip(*((ours(), baseline()) for _ in range(RUNS))))
    spreads = "; ".join(f"{min(values):.0f} to {max(values):.0f}" for values in figures)
    print(f"{label} ({spreads})", unit, *map(statistics.median, figures), target, sep="\t", flush=True)


def compare_builds(tenant):
    """Plain mkosi gets the same packages and mirror, and makes its default disk, with no kernel."""
    packages = (TOP / "image/mkosi.conf").read_text().split("\nPackages=")[1].split("RemoveFiles=")[0].split()
    ours = f"nsevctl image build web --package nginx --sources sources --append '{GUEST_APPEND}'"
    plain = f"""mkosi --force --directory plain --distribution debian --release trixie --bootable no \\
        --sandbox-tree ~/sources:/etc/apt/sources.list.d/mkosi.sources --package nginx,{",".join(packages)} build"""

    def seconds(script):
        start = time.monotonic()
        tenant.sh(script)
        return time.monotonic() - start

    # The first runs fill the caches of packages.
    tenant.sh(f"mkdir plain; cp /etc/apt/sources.list.d/*.sources sources\n{ours}\n{plain}")
    by_turns("Building an image, against plain mkosi", "s", "1.1x at most", lambda: seconds(ours),
             lambda: seconds(plain))


def define_keyed(host, tenant):
    """The same guest and disks, with the key in its initrd and no channel."""
    shutil.copy(tenant.store / "guests/web/disk.key", host.state)
    run("strip", "-o", host.state / "init", BIN / "tests/bench/keyed-init")
    run("sh", "-ec", f"""cpio --quiet -i 'modules*' <{tenant.store}/images/web/initrd
        find init disk.key modules | cpio --quiet -o -H newc >keyed-initrd""", cwd=host.state)
    host.sh(f"""virsh dumpxml --inactive web >attested.xml; cp /lab/keyed-initrd {UPLOADS}/
        sed -e 's|<initrd>[^<]*|<initrd>{UPLOADS}/keyed-initrd|' -e '/<channel/,/<.channel>/d' \\
            -e "/<controller type='virtio-serial'/,/<.controller>/d" attested.xml >keyed.xml""")


def compare_boots(host, tenant):
    address = tenant.deploy("web --host bench@host.example --memory 384M --disk 128M")["address"]
    define_keyed(host, tenant)

    def exits(xml, unlock):
        host.sh(f"nsevctl stop --timeout 500 web; virsh define {xml}; nsevctl start web")
        with ThreadPoolExecutor() as pool:
            unlocked = pool.submit(tenant.sh, f"nsevctl unlock web --wait {STEP_SECONDS}" if unlock else ":")
            host.sh(f"until echo | timeout 20 busybox nc -w 1 {address} 22 | grep ^SSH; do sleep 0.5; done")
            unlocked.result()
        return host.exits(int(host.read("cat /run/libvirt/qemu/web.pid")))

    by_turns("A boot with attestation and unlocking, against one with its key", "exits", "1.1x at most",
             lambda: exits("attested.xml", True), lambda: exits("keyed.xml", False))


def main(top):
    packages = make_packages(top / "packages")
    with Computer(top / "computer", packages.for_tenants) as computer:
        tenant = Account(computer, "bench")
        compare_builds(tenant)
        with InstalledL0(top / "l0", system_image.make(top / "image", packages.for_hosts), SITE_SECONDS) as host:
            admit_tenants(host)
            tenant.get_login(host, "host.example", host.ports[SSH_PORT])
            compare_boots(host, tenant)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        main(Path(directory))
