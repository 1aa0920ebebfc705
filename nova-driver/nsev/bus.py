# SPDX-License-Identifier: LGPL-2.1-or-later
"""Calls to nsevd on the system bus."""

from typing import Any

from jeepney import DBusAddress, DBusErrorResponse, new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

NSEVD = DBusAddress("/org/nsev/Manager1", bus_name="org.nsev.Manager1", interface="org.nsev.Manager1")
SIGNATURES = {"Capacity": "", "ListPage": "su", "Show": "s", "Render": "sa{ss}", "ReserveStanding": "sa{ss}",
              "Delete": "sb"}
TIMEOUT_SEC = 25

Result = dict[str, Any]


class NsevError(Exception):
    """nsevd has refused, or could not be reached. The text says why."""


def plain(value: Any) -> Any:
    """jeepney gives a variant as a pair of its signature and its value."""
    if isinstance(value, dict):
        return {key: plain(member) for key, (_, member) in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


def call(method: str, *arguments: object) -> Result:
    """Each call has a connection of its own, so threads share nothing and a restart of the bus needs no care."""
    try:
        with open_dbus_connection("SYSTEM") as bus:
            reply = bus.send_and_get_reply(new_method_call(NSEVD, method, SIGNATURES[method], arguments),
                                           timeout=TIMEOUT_SEC)
        result: Result = plain(unwrap_msg(reply)[0])
    except DBusErrorResponse as error:
        if error.name.startswith("org.nsev.Error."):
            raise NsevError("; ".join(error.data[0].splitlines())) from None
        raise NsevError(f"nsevd does not answer ({error.name}); see 'systemctl status nsevd'") from None
    except OSError as error:
        raise NsevError(f"nsevd does not answer ({error!r}); see 'systemctl status nsevd'") from None
    if result.get("admitted") is False:
        raise NsevError("; ".join(result["reasons"]))
    return result
