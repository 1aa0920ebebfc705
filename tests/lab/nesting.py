# SPDX-License-Identifier: LGPL-2.1-or-later
"""The L1 and the guests that most nested tests share, since each takes long to boot."""

import os
import re
from dataclasses import replace

from harness import eventually
from lab import linux
from lab.common import LabError, wait_until
from lab.demo import control_guest
from lab.guests import BOOT_SECONDS, l2
from lab.hosts import L1
from lab.l1 import Resources, kernel_arguments
from launches import MEASURED, launch_with_secret

TROUBLE = "WARNING:|BUG:|Oops|general protection|Kernel panic"
# Fewer than L1 has CPUs, so that vCPUs have to wait for it.
POOL_SIZE = 1
# The shared guests use them all up.
ASIDS = 2
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
# Each look takes time from the guest.
POLL_SECONDS = 5

REGISTERS_READABLE = {"virtualization": {"l0": False, "l1": False}, "passthrough": {"l0": False, "l1": True},
                      "control": {"l0": True}}
READABLE = {"l1": {"l0": False}, **REGISTERS_READABLE}


def asids_in_cgroup(host, file="misc.current"):
    resource = "sev" if host.variant == "sev" else "sev_es"
    return int(re.search(rf"^{resource} (\d+)", host.read(f"cat /sys/fs/cgroup/{file}"), re.MULTILINE)[1])


def pool(l1, name):
    return next(entry for entry in l1.json("capacity")["pools"] if entry["name"] == name)


def used(l1):
    return {pool["name"]: pool["used"] for pool in l1.json("capacity")["pools"]}


def after_hanging_up(guest, command):
    guest.sh(f"(sleep 1; {command}) >/dev/null 2>&1 &")


def await_new_boot(guest, boot_id):
    def has_booted():
        try:
            return guest.sh(BOOT_ID) != boot_id
        except LabError:
            return False

    assert wait_until(has_booted, BOOT_SECONDS, POLL_SECONDS), guest.console()


def await_end(guest):
    assert wait_until(lambda: guest.show()["state"] == "defined", BOOT_SECONDS, POLL_SECONDS), guest.console()


def small_l1(l0, asids=1):
    """Unlike other hosts of the lab, it has the memory controller."""
    resources = Resources(640, 512, 128, asids=asids)
    line = kernel_arguments(l0.description, resources).replace("cgroup_disable=memory", "")
    return L1(l0, replace(resources, arguments=["-append", line]), bare=True)


def reload_kvm(l1, *parameters):
    l1.sh(f"rmmod kvm_amd; insmod {linux.host_kernel()}/modules/kvm-amd.ko {' '.join(parameters)}")


def offers_passthrough(l1):
    return l1.read("cat /sys/module/kvm_amd/parameters/sev_passthrough") == "Y"


def kill(host, *pids):
    host.sh(f"for pid in {' '.join(map(str, pids))}; do "
            "kill -KILL $pid || :; while [ -d /proc/$pid ]; do sleep 0.5; done; done")


def kill_guests(l1, *guests):
    """Behind the back of libvirt and nsevd."""
    kill(l1, *(guest.pid() for guest in guests))
    eventually(lambda: all(guest.show()["state"] == "defined" for guest in guests), 300)


def ranges(guest):
    """Each one's start and end, from nsevd's ledger."""
    return [(int(item["base"], 16), int(item["base"], 16) + (item["size_mib"] << 20)) for item in guest.show()["gpa"]]


class Stage:
    """Boots what a test asks for, unless an earlier test has left it running."""

    def __init__(self, l0):
        self.l0 = l0
        self.at_first = self.holdings()
        self.running_l1 = self.running_control = None
        self.booted = {}
        self.launch_secret = os.urandom(16).hex().encode()

    def holdings(self):
        return asids_in_cgroup(self.l0), self.l0.rmp_owners()

    def l1(self):
        if not self.running_l1 or not self.running_l1.is_alive():
            vmsas = POOL_SIZE if self.l0.variant == "sev-es" else None
            self.running_l1 = L1(self.l0, Resources(asids=ASIDS, vmsas=vmsas))
            # A test may begin by looking at L1 from L0, where there is nothing to see until it has started.
            self.running_l1.sh("true")
            self.booted = {}
        return self.running_l1

    def control(self):
        if not self.running_control:
            self.running_control = control_guest(self.l0)
            self.running_control.create()
        return self.running_control.await_shell()

    def guests(self):
        """Two of each mechanism with two vCPUs each: one started by nsevctl, and one by plain virsh."""
        l1 = self.l1()
        if not self.booted:
            snp = l1.variant == "sev-snp"
            own_key = [l2(l1, "virtualization", request=request) for request in ("" if snp else MEASURED, "")]
            l1s_key = [l2(l1, "passthrough", request="introspection='yes'") for _ in range(2)]
            self.booted = {"virtualization": own_key, "passthrough": l1s_key}

            # One at a time, since guests that boot together spend their turns on timer ticks.
            own_key[0].create() if snp else launch_with_secret(own_key[0], self.launch_secret)
            own_key[0].await_shell()
            own_key[1].create_with_virsh()
            own_key[1].await_shell()
            l1s_key[0].create()
            l1s_key[0].await_shell()
            blockers = self.fragment_window(*l1s_key) if snp else []
            l1s_key[1].create_with_virsh()
            for blocker in blockers:
                blocker.destroy()
        return {mechanism: [guest.await_shell() for guest in pair] for mechanism, pair in self.booted.items()}

    def fragment_window(self, running, coming):
        """Leaves two holes that together just fit a guest. Returns the reservations that hold the rest."""
        half = coming.memory // 2
        sizes = [half, half, half, pool(self.l1(), "gpa")["total"] - running.memory - 3 * half]
        reservations = [l2(self.l1(), "passthrough", memory=size) for size in sizes]
        self.l1().sh("\n".join(f"nsevctl reserve /lab/{guest.xml.name} --lifetime 3600" for guest in reservations))
        for hole in reservations[::2]:
            hole.destroy()
        return reservations[1::2]

    def end_guests(self):
        for pair in self.booted.values():
            for guest in pair:
                guest.destroy()
        self.booted = {}

    def end_l1(self):
        if self.running_l1:
            self.running_l1.kill()
