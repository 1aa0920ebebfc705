# SPDX-License-Identifier: LGPL-2.1-or-later
"""Fills a sandbox's nsevd with reservations, and has other users call it without reading its replies."""

import itertools
import os
import pwd
import re
import signal
import time
from contextlib import contextmanager
from pathlib import Path

from jeepney import DBusAddress, HeaderFields, MessageType, new_method_call
from jeepney.io.blocking import open_dbus_connection

from harness import MANAGER, domain

ADDRESS = DBusAddress(MANAGER[1], MANAGER[0], MANAGER[2])
# Accounts that every Debian system has.
USERS = "nobody", "games", "man", "news"
BURST = 100
CALLS = [("List",), ("Plan", "sa{ss}", (domain(devices="<graphics type='vnc'/>" * 100), {})),
         ("ListPage", "su", ("", 0))]


def socket_directory(sandbox):
    return f"/proc/{sandbox.holder}/root/run/dbus"


def connect(sandbox):
    return open_dbus_connection(f"unix:path={socket_directory(sandbox)}/system_bus_socket")


def reserve_many(sandbox, count):
    with connect(sandbox) as bus:
        for first in range(0, count, BURST):
            numbers = range(first, min(first + BURST, count))
            for number in numbers:
                bus.send(new_method_call(ADDRESS, "Reserve", "sa{ss}u", (domain(f"g{number:05}"), {}, 3600)))
            for _ in numbers:
                while HeaderFields.reply_serial not in (reply := bus.receive(timeout=60)).header.fields:
                    pass
                assert reply.header.message_type == MessageType.method_return, reply.body


def call_for_ever(sandbox, user, ready):
    os.chdir(socket_directory(sandbox))
    os.setuid(pwd.getpwnam(user).pw_uid)
    bus = open_dbus_connection("unix:path=system_bus_socket")
    messages = itertools.cycle(new_method_call(ADDRESS, *call).serialise(serial) for serial, call in
                               enumerate(itertools.islice(itertools.cycle(CALLS), 30 * BURST), 1000))
    for round_ in itertools.count():
        bus.sock.sendall(b"".join(itertools.islice(messages, BURST)))
        if round_ == 0:
            os.write(ready, b"!")
        time.sleep(0.25)


@contextmanager
def flood(sandbox):
    """Meanwhile, each user sends a hundred calls at once, four times a second."""
    reader, writer = os.pipe()
    children = []
    try:
        for user in USERS:
            if (child := os.fork()) == 0:
                try:
                    call_for_ever(sandbox, user, writer)
                finally:
                    os._exit(1)
            children.append(child)
        os.close(writer)
        assert [os.read(reader, 1) for _ in USERS] == [b"!"] * len(USERS)
        yield
        assert all(os.waitpid(child, os.WNOHANG) == (0, 0) for child in children), "the flood ended early"
    finally:
        os.close(reader)
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def peak_resident_mib(sandbox):
    pid = sandbox.run("pgrep", "--exact", "nsevd").stdout.strip()
    status = Path(f"/proc/{sandbox.holder}/root/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
