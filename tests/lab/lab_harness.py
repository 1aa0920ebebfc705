# SPDX-License-Identifier: LGPL-2.1-or-later
"""What the lab's tests need beyond the hosts and guests of lab/."""

import hashlib
import json
import os
from pathlib import Path

from harness import TOP, nsevctl, run
from lab import factory, linux
from lab.guests import STOCK_KERNEL
from lab.machine import usual_model

# Whichever test comes first has to wait for the lab to be built.
SECONDS_WITH_BUILDS = 3600
LAB_ENVIRONMENT = {**os.environ, "PYTHONPATH": str(TOP)}
FEATURES = {"sev": "AMD SEV", "sev-es": "AMD SEV SEV-ES", "sev-snp": "AMD SEV SEV-ES SEV-SNP"}


def lab_command(*arguments):
    return ["/usr/bin/python3", "-P", "-m", "lab", *map(str, arguments)]


def chip():
    return factory.chip(usual_model())


def trust(*names):
    return ["--offline", *(word for option, name in zip(("--cert", "--chain", "--root"), names)
                           for word in (option, chip() / name))]


def trust_in_reports():
    """The lab's root publishes no revocation list, and its chip has older firmware than nsev's minimum."""
    return [*trust("vcek.pem", "chain.pem", "ark.pem"), "--skip", "revocation",
            "--min-tcb", "{}:snp={},ucode={}".format(usual_model(), *factory.TCB[6:])]


def tenant(*arguments, **options):
    """nsevctl on the tenant's own machine, trusting the lab's root. Returns its JSON."""
    extra = []
    if arguments[0] == "verify":
        extra = trust_in_reports()
    elif arguments[:2] == ("session", "create"):
        extra = trust("cek.cert", "ask_ark.cert", "ark.cert")
    return json.loads(nsevctl(*arguments, *extra, "--json", **options).stdout)


def check_disk_and_network(guest):
    machine = guest.machine
    data = os.urandom(1 << 20)
    (machine.state / "data").write_bytes(data)
    machine.sh(f"dd if=/lab/data of=/lab/{guest.disk.name} bs=1M conv=notrunc,fsync")
    assert guest.sh("head -c 1048576 /dev/vda | sha256sum").split()[0] == hashlib.sha256(data).hexdigest()

    # In through the network and out to the disk, and then out through the network.
    machine.sh("busybox nc -l -p 2000 </lab/data >/dev/null 2>&1 &")
    guest.sh("nc 10.0.0.1 2000 -e dd of=/tmp/data; dd if=/tmp/data of=/dev/vda bs=1M seek=2 conv=fsync")
    assert guest.disk.read_bytes()[2 << 20:3 << 20] == data
    assert bytes.fromhex(guest.sh("head -c 65536 /tmp/data | xxd -p")) == data[:65536]


def check_vsock(guest, cid):
    host, token = guest.machine, os.urandom(16).hex()
    run("gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-static", "-s", "-o", host.state / "vsock",
        Path(__file__).parent / "vsock.c")
    stock = guest.kernel == STOCK_KERNEL or host.description.stock
    modules = (linux.stock_kernel() if stock else linux.lab_kernel()) / "modules"
    for name in (modules / "vsock").read_text().split():
        guest.sh(f"insmod {guest.send(modules / name)}")

    guest.sh(f"echo {token} | {guest.send(host.state / 'vsock')} offer")
    assert host.read(f"/lab/vsock fetch {cid}") == token
