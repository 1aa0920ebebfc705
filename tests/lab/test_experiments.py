# SPDX-License-Identifier: LGPL-2.1-or-later
"""./dev experiments: its arithmetic, its refusals, and one small run."""

import json

import pytest

from harness import run
from lab import experiment_report, experiments
from lab.common import LabError
from lab_harness import LAB_ENVIRONMENT, SECONDS_WITH_BUILDS, lab_command

MARKS = """\
guest2 boot begin 10.000000 100
guest2 boot end 12.000000 1100
guest3 boot begin 20.000000 2000
guest3 boot end 21.000000 2500
guest2 boot begin 30.000000 3000
guest2 boot end 34.000000 6000
"""


def run_experiments(*arguments, **options):
    return run(*lab_command("experiments", *arguments), env=LAB_ENVIRONMENT, timeout=SECONDS_WITH_BUILDS, **options)


def test_every_workload_runs_in_a_passthrough_guest():
    report = json.loads(run_experiments("--variant", "sev", "--mechanism", "passthrough", "--scale", "smoke",
                                        "--json").stdout)
    [configuration] = report["configurations"]
    exits = {name: figures["exits"][0] for name, figures in configuration["workloads"].items()}
    assert report["emulated"] and (configuration["variant"], configuration["mechanism"]) == ("sev", "passthrough")
    assert list(exits) == ["boot", "nothing", "hypercall", "memory", "network", "web", "build"]
    assert exits["hypercall"] >= 2 * report["scale"]["hypercalls"] > exits["nothing"] > 0


@pytest.mark.nested
def test_every_workload_runs_in_a_guest_of_xens():
    report = json.loads(run_experiments("--hypervisor", "xen", "--variant", "sev", "--scale", "smoke", "--json").stdout)
    [configuration] = report["configurations"]
    assert (report["hypervisor"], configuration["mechanism"]) == ("xen", "passthrough")
    assert list(configuration["workloads"]) == ["boot", "nothing", "hypercall", "memory", "network", "web", "build"]


@pytest.mark.parametrize("emulated", [False, True])
def test_the_tables_have_medians_and_ratios_and_no_emulated_times(emulated):
    figures = experiment_report.read_marks(MARKS)
    text = experiment_report.tables({"emulated": emulated, "configurations": [
        {"variant": "none", "mechanism": "none", "workloads": figures["guest2"]},
        {"variant": "sev", "mechanism": "passthrough", "workloads": figures["guest3"]}]})
    assert "| unencrypted | 2000 |\n| passthrough on sev | 500 (0.25x) |" in text
    assert ("| unencrypted | 3.000 |\n| passthrough on sev | 1.000 (0.33x) |" in text) != emulated


@pytest.mark.parametrize("mechanism, status", [("virtualization", "same"), ("passthrough", "rehearsed")])
def test_what_was_not_in_effect_gets_no_report(tmp_path, mechanism, status):
    (tmp_path / "shown").write_text(json.dumps({"effect": [
        {"name": "variant", "reported": "sev", "status": "same"},
        {"name": "mechanism", "reported": mechanism, "status": status}]}))
    with pytest.raises(LabError, match="not shown to be in effect"):
        experiments.check_in_effect(tmp_path / "shown", "sev", "passthrough")


@pytest.mark.parametrize("arguments, cause", [
    (["--scale", "full"], "add --here"), (["--runs", "0"], "above 0"),
    (["--hypervisor", "xen", "--mechanism", "virtualization"], "has L1's key")])
def test_bad_usage_is_refused_before_anything_is_built(arguments, cause):
    assert cause in run_experiments(*arguments, expect=2).stderr
