#!/usr/bin/python3
# SPDX-License-Identifier: LGPL-2.1-or-later
"""usage: control-plane.py TENANT <DOMAIN-XML

Reserves a guest, starts it and waits for the job. If the XML has a <uuid>, running this again is harmless.
"""

import sys
from typing import Any

from jeepney import DBusAddress, DBusErrorResponse, MatchRule, message_bus, new_method_call
from jeepney.io.blocking import DBusConnection, open_dbus_connection
from jeepney.wrappers import unwrap_msg

NSEVD = DBusAddress("/org/nsev/Manager1", bus_name="org.nsev.Manager1", interface="org.nsev.Manager1")
EVENTS = MatchRule(type="signal", interface=NSEVD.interface, member="Event", path=NSEVD.object_path)
ADVICE = {"Busy": "try again", "Capacity": "try another host", "Cordoned": "try another host"}


def call(bus: DBusConnection, method: str, signature: str, *arguments: object) -> dict[str, Any]:
    reply = bus.send_and_get_reply(new_method_call(NSEVD, method, signature, arguments), timeout=30)
    return {key: value for key, (_, value) in unwrap_msg(reply)[0].items()}


def launch(bus: DBusConnection, tenant: str, xml: str) -> dict[str, Any]:
    uuid: str = call(bus, "Reserve", "sa{ss}u", xml, {"tenant": tenant}, 60)["uuid"]
    # A real control plane fetches the guest's disks here, and calls Renew if that takes long.
    bus.send_and_get_reply(message_bus.AddMatch(EVENTS))
    with bus.filter(EVENTS) as signals:
        number: int = call(bus, "QueueStart", "s", uuid)["job"]
        # A signal is only a prompt to ask again, so a lost one costs nothing but time.
        while (job := call(bus, "GetJob", "t", number))["state"] == "running":
            try:
                bus.recv_until_filtered(signals, timeout=5)
            except TimeoutError:
                pass
    if job["state"] != "done":
        call(bus, "Delete", "sb", uuid, False)  # or the reservation would stay until it expires
        sys.exit(f"job {job['state']}: {'; '.join(job['details'])}")
    return call(bus, "Show", "s", uuid)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        with open_dbus_connection("SYSTEM") as connection:
            guest = launch(connection, sys.argv[1], sys.stdin.read())
    except DBusErrorResponse as error:
        sys.exit(f"{ADVICE.get(error.name.removeprefix('org.nsev.Error.'), error.name)}: {error.data[0]}")
    print("{name} is {state}: {variant} {mechanism} ({evidence})".format_map(guest))
