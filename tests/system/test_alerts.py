# SPDX-License-Identifier: LGPL-2.1-or-later
"""The Prometheus rules that we ship, held to promtool, the runbook and the metrics."""

import re
from pathlib import Path

import yaml

from harness import TOP, run

FILE = TOP / "monitoring/nsev-alerts.yml"
CASES = Path(__file__).with_name("alert-cases.yml")
RULES = [rule for group in yaml.safe_load(FILE.read_text())["groups"] for rule in group["rules"]]
ALERTS = [rule["alert"] for rule in RULES]


def test_each_alert_fires_when_it_should_and_not_before():
    run("promtool", "check", "rules", FILE)
    run("promtool", "test", "rules", CASES)

    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]]
    for fires in True, False:
        assert {check["alertname"] for check in checks if ("exp_alerts" in check) == fires} == set(ALERTS)


def test_each_alert_has_an_entry_in_the_runbook():
    assert re.findall(r"^### (.*)", (TOP / "docs/runbook.md").read_text(), re.MULTILINE) == ALERTS


def test_the_rules_use_only_series_that_are_exported(sandbox):
    samples = re.findall(r"^(nsev_\w+)(\{.*\})? ", sandbox.nsevctl("export", "prometheus").stdout, re.MULTILINE)
    used = {selector for rule in RULES for selector in re.findall(r"(nsev_\w+)(\{.*?\})?", rule["expr"])}
    # Only an SEV-ES L1 has this one; test_nested.py sees it exported there.
    used.remove(("nsev_vmsa_waits_total", ""))
    assert used and all(name in dict(samples) and (not labels or (name, labels) in samples) for name, labels in used)
