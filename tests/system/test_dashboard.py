# SPDX-License-Identifier: LGPL-2.1-or-later
"""The Grafana dashboard's queries, as Prometheus evaluates them over the real exports of two hosts."""

import json

from harness import TOP, Sandbox, domain, run, write_json
from test_export import prometheus

DASHBOARD = json.loads((TOP / "monitoring/nsev-dashboard.json").read_text())
TENANT = 'instance="busy",tenant="default"'
EXPECTED = {
    "Hosts that take guests": {"": 1},
    "Running guests": {"": 1},
    "Guests not as asked": {"": 0},
    "Hosts that protect nothing": {"": 2},
    "Use of each pool": {'pool="asid-es-snp"': 1 / 8, 'pool="memory-virtualization"': 3 / 16, 'pool="rmp"': 1 / 16},
    "Fullest pools": {f'instance="{host}",pool="{pool}",unit="{unit}"': share * (host == "busy")
                      for host in ("idle", "busy") for pool, unit, share in [
                          ("asid-es-snp", "slots", 1 / 4), ("memory-virtualization", "bytes", 3 / 8),
                          ("rmp", "bytes", 1 / 8)]},
    "Refusals in the last hour, by cause": {'error="Quota"': 1},
    "Refusals in the last hour, by host": {'instance="busy"': 1},
    "Tenants nearest to a quota": {f'{TENANT},resource="guests"': 1, f'{TENANT},resource="vcpus"': 1 / 2},
    "Hosts that offer each protection": {'mechanism="virtualization",variant="sev-snp",platform="rehearsed"': 1},
}


def series(host, before, after):
    """A sample every minute for two hours, which changes after an hour and a half."""
    for name, value in after.items():
        metric, _, labels = name.rstrip("}").partition("{")
        yield {"series": f'{metric}{{instance="{host}",{labels}}}',
               "values": f"{before.get(name, 0):.0f}x89 {value:.0f}x30"}


def test_each_panel_shows_what_two_hosts_export(tmp_path):
    facts = write_json(tmp_path / "facts.json", stack="upstream", rmp_mib=1024, virtualization={
        "variants": ["sev-snp"], "asid_max": 4, "asid_min_sev": 5, "memory_mib": 1024})
    policy = write_json(tmp_path / "policy.json", rules=[{"quota": {"guests": 1, "vcpus": 2}}])
    with Sandbox(tmp_path / "state", facts, ["--policy", policy]) as sandbox:
        sandbox.settle()
        idle = prometheus(sandbox)
        sandbox.nsevctl("create", "-", stdin=domain("first"))
        sandbox.nsevctl("create", "-", stdin=domain("second"), expect=4)
        sandbox.nsevctl("cordon")
        sandbox.settle()
        busy = prometheus(sandbox)

    assert [panel["title"] for panel in DASHBOARD["panels"]] == list(EXPECTED)
    # increase() extrapolates, and so gives a little more than the count.
    cases = [{"expr": f"round({panel['targets'][0]['expr'].replace('$host', '.*')}, 1 / 16)", "eval_time": "2h",
              "exp_samples": [{"labels": f"{{{labels}}}", "value": value}
                              for labels, value in EXPECTED[panel["title"]].items()]} for panel in DASHBOARD["panels"]]
    (tmp_path / "cases.json").write_text(json.dumps({"tests": [{
        "interval": "1m", "input_series": [*series("idle", idle, idle), *series("busy", idle, busy)],
        "promql_expr_test": cases}]}))
    run("promtool", "test", "rules", tmp_path / "cases.json")
