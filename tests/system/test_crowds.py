# SPDX-License-Identifier: LGPL-2.1-or-later
"""A host with very many guests, and users who call nsevd without end. Nothing is timed."""

import json
import os

import pytest
from jeepney import HeaderFields, new_method_call

from flooding import ADDRESS, connect, flood, reserve_many
from harness import TOP, Sandbox, domain, write_json

pytestmark = pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")


def large_host(state, guests):
    facts = json.loads((TOP / "tests/bench/host.json").read_text())
    facts["virtualization"].update(asid_max=guests + 1, asid_min_sev=guests + 2)
    return Sandbox(state / "state", write_json(state / "facts.json", **facts),
                   ["--settings", write_json(state / "settings.json", limits={"reservations": guests})])


def test_users_who_flood_nsevd_and_never_read_hold_up_neither_the_hook_nor_root(tmp_path):
    with large_host(tmp_path, 1000) as host:
        host.nsevctl("define", "-", stdin=domain())
        reserve_many(host, 1000)
        with flood(host):
            for _ in range(3):
                host.virsh("start guest; destroy guest")
                assert host.json("show", "g00999")["state"] == "reserved"
            assert len(host.json("list")["guests"]) == 1001


def test_any_number_of_guests_can_be_listed_in_pages(tmp_path):
    with large_host(tmp_path, 26000) as host, connect(host) as bus:
        reserve_many(host, 26000)
        assert [guest["name"] for guest in host.json("list")["guests"]] == [f"g{i:05}" for i in range(26000)]

        refusal = bus.send_and_get_reply(new_method_call(ADDRESS, "List"))
        assert refusal.header.fields[HeaderFields.error_name] == "org.nsev.Error.Quota"
        assert "ListPage" in refusal.body[0]

        def page(cursor, limit):
            return bus.send_and_get_reply(new_method_call(ADDRESS, "ListPage", "su", (cursor, limit))).body[0]

        second = page(page("", 2)["cursor"][1], 3)
        assert [guest["name"][1] for guest in second["guests"][1]] == ["g00002", "g00003", "g00004"]
        assert len(page("", 10**6)["guests"][1]) == 256
        assert "not from ListPage" in page("AAAA", 1)
