# SPDX-License-Identifier: LGPL-2.1-or-later
"""Several tenants on one host: their rules, quotas, guarantees, networks and events."""

import json

import pytest

from harness import MANAGER, Sandbox, domain, nsevctl, plan, write_json
from test_export import prometheus

EVENTS_KEPT = 16


def on_network(name):
    return f"<interface type='network'><source network='{name}'/><model type='virtio'/></interface>"


@pytest.fixture(scope="module")
def own_sandbox(tmp_path_factory):
    state = tmp_path_factory.mktemp("tenants")
    facts = write_json(state / "facts.json", stack="upstream", rmp_mib=4096, virtualization={
        "variants": ["sev-snp"], "asid_max": 4, "asid_min_sev": 5, "memory_mib": 4096})
    settings = write_json(state / "settings.json", limits={"events": EVENTS_KEPT}, tenant_images=f"{state}/images")
    policy = write_json(state / "policy.json", rules=[{}])
    with Sandbox(state, facts, ["--settings", settings, "--policy", policy]) as sandbox:
        yield sandbox


@pytest.fixture
def host(own_sandbox):
    """It has four ASIDs."""
    yield own_sandbox
    for guest in own_sandbox.guests().values():
        own_sandbox.nsevctl("delete", "--force", guest["uuid"])
    own_sandbox.reset()


@pytest.fixture
def check(tmp_path):
    def run(*rules, expect=0):
        path = write_json(tmp_path / "policy.json", rules=rules)
        return json.loads(nsevctl("policy", "check", "--json", path, expect=expect).stdout)
    return run


def reserve(host, name, tenant, expect=0, **parts):
    return host.json("reserve", "-", "--tenant", tenant, stdin=domain(name, **parts), expect=expect)


@pytest.mark.parametrize("tenant, rule", [("bank", "listed"), ("ACME-east", "listed"), ("acme", "others"),
                                          ("acme-west", "listed"), ("shop", "named")])
def test_a_rule_takes_a_list_of_tenants(tmp_path, tenant, rule):
    policy = write_json(tmp_path / "policy.json", rules=[
        {"name": "listed", "match": {"tenant": ["bank", "acme-*"]}},
        {"name": "named", "match": {"tenant": ["acme-west", "bank", "shop"]}}, {"name": "others"}])
    assert plan(domain(), "--tenant", tenant, "--policy", policy)["rule"] == rule


def test_a_listed_tenant_that_an_earlier_rule_takes_is_a_warning(check):
    warning, = check({"match": {"tenant": ["shop", "b*"]}}, {"match": {"tenant": ["acme", "bank"]}})["warnings"]
    assert 'never applies to "bank"' in warning


@pytest.mark.parametrize("size, mib", [("8G", 8192), ("8 GiB", 8192), ("8g", 8192), ("1.5G", 1536), ("512M", 512),
                                       ("1T", 1 << 20), ("1GB", 954), ("1K", 1), ("0G", 0)])
def test_sizes_are_read_as_people_write_them(check, tmp_path, size, mib):
    first, second = check({"match": {"tenant": "a"}, "quota": {"memory": size, "storage": size}},
                          {"quota": {"memory_mib": size, "storage_mib": mib}})["rules"]
    assert first["quota"] == second["quota"] == {"memory_mib": mib, "storage_mib": mib}

    settings = write_json(tmp_path / "settings.json", host_reserve_mib=size)
    shown = json.loads(nsevctl("config", "check", "--json", settings).stdout)["settings"]
    assert [row["value"] for row in shown if row["name"] == "host_reserve_mib"] == [mib]


@pytest.mark.parametrize("rule, cause", [
    *(({"quota": {"memory_mib": size}}, "write a size with a unit")
      for size in ("8", "G", "-1G", "1e3G", "0x10G", "8,5G", "1.2.3G", "8 gigs", "")),
    ({"quota": {"memory_mib": "9" * 400 + "E"}}, "must be from 0 to"),
    ({"quota": {"memory": 8}}, "needs a unit"),
    ({"quota": {"memory": "8G", "memory_mib": 8192}}, "the same quota"),
    ({"quota": {"vcpus": "8G"}}, "whole number"),
    ({"quota": {"vcpu": 8}}, 'did you mean "vcpus"'),
    ({"match": {"tenant": []}}, "lists nobody"),
    ({"match": {"tenant": ["bank", 7]}}, "item 2"),
    ({"match": {"tenant": ["bank", "a,b"]}}, "not a list"),
    ({"match": {"tenant": ["bank", " "]}}, "1 to 255 bytes"),
    ({"match": {"tenant": [f"t{n}" for n in range(2049)]}}, "2048 tenants at most"),
    ({"networks": "default"}, "a list in [brackets]"),
    ({"networks": ["a,b"]}, "not a list"),
    ({"networks": ["n"] * 65}, "64 networks at most"),
    ({"min_attestation": "hardwear"}, 'did you mean "hardware"'),
    ({"guarantee": {"asid-es-spn": 1}}, 'did you mean "asid-es-snp"'),
    ({"guarantee": {"asid-es-snp": "8G"}}, "whole number"),
    *(({"guarantee": {"rmp": share}}, "whole percentage") for share in ("101%", "%", "5%%", "2.5%")),
], ids=lambda value: str(value)[:50])
def test_a_mistake_in_a_rule_is_refused_with_its_remedy(check, rule, cause):
    reason, = check(rule, expect=2)["reasons"]
    assert "policy.json:1: " in reason and cause in reason


def test_percentages_add_up_to_the_whole_at_most(check):
    rules = [{"match": {"tenant": name}, "guarantee": {"rmp": "50%"}} for name in "abc"]
    check(*rules[:2])
    assert "150% of pool rmp" in check(*rules, expect=2)["reasons"][0]


def test_what_a_check_prints_is_the_same_policy(check):
    rules = check({"match": {"tenant": ["a", "b"]}, "networks": ["a-*"], "min_attestation": "software",
                   "quota": {"vcpus": 4}, "guarantee": {"rmp": "1G", "asid-es-snp": "25%"}}, {})["rules"]
    assert rules[0]["guarantee"] == {"asid-es-snp": "25%", "rmp": 1024} and rules[1]["networks"] is None
    assert check(*rules)["rules"] == rules


@pytest.mark.parametrize("least, asked, mechanism", [
    ("software", "none", None), ("software", "software", "passthrough"), ("software", "hardware", "virtualization"),
    ("hardware", "none", None), ("hardware", "software", "virtualization"), ("none", "none", "passthrough")])
def test_a_rule_can_demand_attestation(tmp_path, least, asked, mechanism):
    policy = write_json(tmp_path / "policy.json", rules=[{"min_attestation": least}])
    result = plan(domain(request=f"l1='trusted' attestation='{asked}'", kernel="/absent/kernel"), "--policy", policy,
                  on="nested-snp", expect=0 if mechanism else 3)
    assert result.get("mechanism") == mechanism
    assert mechanism or any(f'set attestation="{least}"' in reason for reason in result["reasons"])


def test_use_is_shown_beside_the_quota(host):
    odd = 'a"b\\ü'
    with host.policy(rules=[{"name": 'the "first"', "match": {"tenant": ["bank", "idle"]},
                             "quota": {"vcpus": 3, "memory": "1G", "storage": "2G"}, "guarantee": {"rmp": "25%"}}, {}]):
        reserve(host, "one", "Bank", vcpu="<vcpu>2</vcpu>")
        assert "2 of its quota of 3 vcpus" in reserve(host, "two", "bank", 4, vcpu="<vcpu>2</vcpu>")["reasons"][0]
        reserve(host, "other", odd)
        host.nsevctl("define", "-", "--tenant=bank", stdin=domain("defined"))
        host.run("busctl", "call", *MANAGER, "CreateFile", "sst", "bank", "disk", 3 << 20)

        listing = host.json("list", "--tenant=BANK")
        guarantee = {"rule": 'the "first"', "pool": "rmp", "unit": "MiB", "size": 1024, "used": 128}
        assert [guest["name"] for guest in listing["guests"]] == ["defined", "one"]
        assert listing["usage"] == {
            "tenant": "BANK", "rule": 'the "first"', "guarantees": [guarantee],
            "used": {"guests": 1, "asids": 1, "memory_mib": 128, "vcpus": 2, "storage_mib": 3},
            "quota": {"memory_mib": 1024, "vcpus": 3, "storage_mib": 2048}}
        assert "2 of 3  128 MiB of 1 GiB" in host.nsevctl("list", "--tenant=bank").stdout
        assert "0 of 3" in host.nsevctl("capacity").stdout

        capacity = host.json("capacity")
        assert [(row["tenant"], row["used"]["vcpus"], row["quota"].get("vcpus")) for row in capacity["tenants"]] == \
            [(odd, 1, None), ("bank", 2, 3), ("idle", 0, 3)]
        assert capacity["guarantees"] == [guarantee] and not capacity["more_tenants"]

        metrics = prometheus(host)
        assert metrics['nsev_tenant_used{tenant="bank",resource="memory_bytes"}'] == 128 << 20
        assert metrics['nsev_tenant_quota{tenant="idle",resource="vcpus"}'] == 3
        assert metrics[r'nsev_tenant_used{tenant="a\"b\\ü",resource="guests"}'] == 1
        assert metrics[r'nsev_guarantee_size{rule="the \"first\"",pool="rmp",unit="bytes"}'] == 1 << 30
    assert host.json("list", "--tenant=bank")["usage"]["quota"] == {"storage_mib": 65536}
    host.nsevctl("list", "--tenant=", expect=2)


def test_a_guarantee_is_kept_from_others_and_is_no_ceiling(host):
    with host.policy(rules=[{"match": {"tenant": "bank-*"}, "guarantee": {"asid-es-snp": 2, "rmp": "50%"}}, {}]):
        assert "guaranteed to other tenants" in host.nsevctl(
            "define", "-", stdin=domain(memory="<memory unit='MiB'>2049</memory>"), expect=4).stderr
        reserve(host, "a", "shop")
        reserve(host, "b", "shop")
        assert "2 slots free, but 2 are guaranteed" in reserve(host, "c", "shop", 4)["reasons"][0]
        host.nsevctl("define", "-", stdin=domain("stored"))
        assert "guaranteed" in host.virsh("start", "stored", expect=1).stderr

        reserve(host, "c", "bank-east")
        reserve(host, "d", "bank-west")
        host.nsevctl("start", "a")
        host.nsevctl("delete", "b")
        reserve(host, "e", "bank-west")
        host.nsevctl("delete", "c")
        reserve(host, "f", "shop")


def test_guarantees_that_the_host_cannot_keep_are_a_warning(host):
    rules = [{"guarantee": {"asid-es-snp": 5, "gpa": "10%"}}]
    with host.policy(rules=rules) as path:
        for command in ["reload"], ["check", "--against-running", path]:
            too_much, lacking = host.json("policy", *command)["warnings"]
            assert "which has only 4" in too_much and "gpa, which this host lacks" in lacking


def test_a_check_names_the_guests_that_a_guarantee_leaves_no_room(host, tmp_path):
    reserve(host, "guest", "shop")
    for slots, refused in (3, []), (4, ["guest"]):
        path = write_json(tmp_path / "policy.json",
                          rules=[{"match": {"tenant": "bank"}, "guarantee": {"asid-es-snp": slots}}, {}])
        result = host.json("policy", "check", "--against-running", path, expect=3 if refused else 0)
        assert [guest["name"] for guest in result["guests"]] == refused


def test_listed_networks_bind_even_roots_guests_at_each_launch(host):
    host.nsevctl("create", "-", stdin=domain(devices=on_network("default")))
    with host.policy(rules=[{"networks": ["shop-*", "dmz"]}]):
        host.virsh("destroy", "guest")
        assert 'may not join the network "default"' in host.virsh("start", "guest", expect=1).stderr
        assert "only shop-*, dmz" in host.nsevctl("start", "guest", expect=3).stderr
        host.nsevctl("define", "-", stdin=domain("other", devices=on_network("shop-1") + on_network("dmz")))
        host.virsh("define", "/dev/stdin", stdin=domain("third", devices=on_network("dmz") + on_network("DMZ")),
                   expect=1)
    with host.policy(rules=[{"networks": ["default"]}]):
        host.virsh("start", "guest")


def events_of(host, tenant):
    return [event for event in host.json("events")["events"] if event["tenant"].lower() == tenant]


def flood(host, tenant, count):
    """Each is refused, and so makes one event."""
    xml = domain("huge", f"tenant='{tenant}'", memory="<memory unit='GiB'>64</memory>")
    assert set(host.reserve_together([xml] * count)) == {"org.nsev.Error.Capacity"}


def test_a_busy_tenant_pushes_out_only_its_own_events(host):
    host.nsevctl("create", "-", "--tenant=quiet", stdin=domain())
    before, sequence = events_of(host, "quiet"), host.settle()["sequence"]
    for spelling in ["loud", "LOUD", "Loud"] * 2:
        flood(host, spelling, 64)

    assert events_of(host, "quiet") == before and host.json("job", before[0]["sequence"])["state"] == "done"
    assert EVENTS_KEPT <= len(events_of(host, "loud")) < EVENTS_KEPT * 5 // 4
    assert host.json("events", "--since", sequence)["gap"]
    assert not host.json("events", "--since", host.settle()["sequence"] - EVENTS_KEPT)["gap"]


def test_a_trimmed_launch_is_not_taken_for_a_restored_ledger(host):
    reserve(host, "older", "quiet")
    host.nsevctl("create", "-", "--tenant=loud", stdin=domain())
    flood(host, "loud", 32)
    host.run("sh", "-c", "sandboxctl kill nsevd && sandboxctl start nsevd")
    assert host.guests()["guest"]["launches"] == 1
    assert "ledger-restored" not in [event["kind"] for event in events_of(host, "")]
