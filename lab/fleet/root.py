# SPDX-License-Identifier: LGPL-2.1-or-later
"""Debian 13's OpenStack, unpacked into a directory. None of the packages' scripts runs, so nothing starts."""

import os
from pathlib import Path

from .. import bootstrap, cache
from ..common import LAB, LabError, Word

FLEET = LAB / "fleet"
PACKAGES = """
    base-files bash ca-certificates coreutils curl dash findutils glance-api grep hostname iproute2 libc-bin
    mariadb-server mawk netbase neutron-common nova-api nova-compute nova-conductor nova-scheduler openssh-client
    openssh-server openvswitch-switch ovn-central ovn-host placement-common procps python3-jeepney python3-keystone
    python3-libvirt python3-openstackclient python3-pymysql qemu-utils rabbitmq-server sed util-linux
""".split()
# What the packages' scripts would have done.
LINKS = {"usr/bin/awk": "mawk", "usr/lib/x86_64-linux-gnu/libblas.so.3": "blas/libblas.so.3",
         "usr/lib/x86_64-linux-gnu/liblapack.so.3": "lapack/liblapack.so.3",
         "usr/sbin/ovs-vswitchd": "../lib/openvswitch-switch/ovs-vswitchd",
         "etc/ssl/certs/ca-certificates.crt": "/usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt"}
FILES = {"etc/passwd": "root:x:0:0::/srv/home:/bin/bash\nsshd:x:100:65534::/run/sshd:/bin/false\n",
         "etc/group": "root:x:0:\n", "etc/hosts": "127.0.0.1 localhost\n", "etc/machine-id": f"{1:032x}\n"}
MOUNT_POINTS = ["opt", "srv", "usr/lib/python3/dist-packages/nova/virt/nsev", "var/lib/libvirt"]


def root() -> Path:
    if os.getuid() != 0:
        raise LabError("OpenStack's compute hosts need root, even in namespaces of their own; use sudo")

    def make(build: cache.Build) -> None:
        (build.work / "fleet.sources").write_text(bootstrap.debian_13_sources())
        tree = build.out / "root"
        build.run("mmdebstrap", "--mode=root", "--variant=extract", f"--include={','.join(PACKAGES)}", "trixie", tree,
                  build.work / "fleet.sources")
        for name, target in LINKS.items():
            (tree / name).symlink_to(target)
        for name, text in FILES.items():
            (tree / name).write_text(text)
        for name in MOUNT_POINTS:
            (tree / name).mkdir(parents=True, exist_ok=True)
        (tree / "var/run").rmdir()
        (tree / "var/run").symlink_to("/run")

    inputs: list[Word] = [str([LINKS, FILES, MOUNT_POINTS]), bootstrap.debian_13_records(PACKAGES)]
    return cache.artifact("openstack", "a copy of Debian 13's OpenStack", inputs, make) / "root"


def inside(tree: Path, state: Path) -> list[Word]:
    """The start of a command that runs there, with `state` as /srv."""
    return [FLEET / "enter", tree, state]


def first_state(tree: Path) -> Path:
    """The controller's databases and keys before its first start."""
    def make(build: cache.Build) -> None:
        build.run("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", *inside(tree, build.out),
                  "/opt/set-up")

    inputs: list[Word] = [tree, FLEET / "set-up", FLEET / "common.sh", *sorted(FLEET.glob("etc/*"))]
    return cache.artifact("openstack-state", "OpenStack's databases", inputs, make)
