# SPDX-License-Identifier: LGPL-2.1-or-later
"""What the lab's tests need beyond the hosts and guests of lab/."""

import json
import os

from harness import TOP, nsevctl
from lab import factory
from lab.guests import BOOT_SECONDS, GUEST_ARGUMENTS, Guest

__all__ = ["BOOT_SECONDS", "GUEST_ARGUMENTS", "Guest"]

# Whichever test comes first has to wait for the lab to be built.
SECONDS_WITH_BUILDS = 3600
LAB_ENVIRONMENT = {**os.environ, "PYTHONPATH": str(TOP)}


def lab_command(*arguments):
    return ["/usr/bin/python3", "-P", "-m", "lab", *map(str, arguments)]


def tenant(*arguments, **options):
    """nsevctl on the tenant's own machine, trusting the lab's root. Returns its JSON."""
    def trust(*names):
        return ["--offline", *(word for option, name in zip(("--cert", "--chain", "--root"), names)
                               for word in (option, factory.chip() / name))]

    extra = []
    if arguments[0] == "verify":
        extra = trust("vcek.pem", "chain.pem", "ark.pem")
    elif arguments[:2] == ("session", "create"):
        extra = trust("cek.cert", "ask_ark.cert", "ark.cert")
    return json.loads(nsevctl(*arguments, *extra, "--json", **options).stdout)
