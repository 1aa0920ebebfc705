# SPDX-License-Identifier: LGPL-2.1-or-later
"""docs/dbus.md, held to what a running nsevd says of itself."""

import json
import re
from xml.etree import ElementTree

from harness import TOP, domain

NAME = "org.nsev.Manager1"
PATH = "/org/nsev/Manager1"


def documented(section):
    """Each row of the section's tables, as its table's kind and its leading cells of code."""
    text = (TOP / "docs/dbus.md").read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    rows = []
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        (kind, *_), _, *body = (line[2:].split(" | ") for line in table.splitlines())
        width = 2 if kind in ("Method", "Property") else 1
        rows += [(kind, *(cell.strip("`") for cell in cells[:width])) for cells in body]
    return sorted(rows)


def arguments(member, direction):
    return ", ".join(f"{argument.get('type')} {argument.get('name')}" for argument in member.findall("arg")
                     if argument.get("direction") == direction)


def describe(member):
    name = member.get("name")
    if member.tag == "method":
        return "Method", f"{name}({arguments(member, 'in')})", arguments(member, "out")
    if member.tag == "signal":
        return "Signal", f"{name}({arguments(member, None)})"
    assert member.get("access") == "read"
    return "Property", name, member.get("type")


def assert_documented(sandbox, path, name):
    node = ElementTree.fromstring(sandbox.run("busctl", "introspect", "--xml-interface", NAME, path).stdout)
    interface, = (item for item in node.findall("interface") if not item.get("name").startswith("org.freedesktop."))
    assert interface.get("name") == name
    assert documented(name) == sorted(describe(member) for member in interface)


def busctl(sandbox, *words):
    return json.loads(sandbox.run("busctl", "--json=short", *words).stdout)["data"]


def test_the_manager_is_as_documented(sandbox):
    assert_documented(sandbox, PATH, NAME)


def test_a_guest_is_as_documented(sandbox):
    busctl(sandbox, "call", NAME, PATH, NAME, "Reserve", "sa{ss}u", domain(), 1, "tenant", "acme", 120)
    try:
        path, = busctl(sandbox, "call", NAME, PATH, NAME, "GetGuest", "s", "guest")
        assert path.startswith(f"{PATH}/guest/")
        assert_documented(sandbox, path, "org.nsev.Guest1")

        values, = busctl(sandbox, "call", NAME, path, "org.freedesktop.DBus.Properties", "GetAll", "s",
                         "org.nsev.Guest1")
        assert sorted(("Property", name, value["type"]) for name, value in values.items()) == \
            [row for row in documented("org.nsev.Guest1") if row[0] == "Property"]
        assert values["Tenant"]["data"] == "acme"
    finally:
        sandbox.nsevctl("delete", "guest")


def test_every_error_is_documented():
    names = re.findall(r'"org\.nsev\.Error\.(\w+)"', (TOP / "lib/base/error.c").read_text())
    assert names and documented("Errors") == sorted(("Error", name) for name in names)


def test_only_delete_deletes_a_guest(sandbox):
    sandbox.nsevctl("define", "-", stdin=domain())
    node = ElementTree.fromstring(sandbox.run("busctl", "introspect", "--xml-interface", NAME, PATH).stdout)
    called = set()
    for method in node.findall(f"interface[@name='{NAME}']/method"):
        name, inputs = method.get("name"), method.findall("arg[@direction='in']")
        if name != "Delete" and inputs and inputs[0].get("name") == "guest":
            values = [{"s": "guest", "b": "true"}.get(argument.get("type"), "1") for argument in inputs]
            sandbox.run("busctl", "call", NAME, PATH, NAME, name, "".join(argument.get("type") for argument in inputs),
                        *values, expect=None)
            called.add(name)
            assert "guest" in sandbox.guests(), name
    assert {"Start", "Stop", "Renew"} <= called
