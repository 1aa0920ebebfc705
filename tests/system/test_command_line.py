# SPDX-License-Identifier: LGPL-2.1-or-later
"""How nsevctl reads its command line, and what it says about it."""

import json
import re

import pytest

from harness import BIN, domain, help_commands, help_options, host, nsevctl, run

FACTS = host("nested-snp")


def test_an_unknown_command_is_answered_with_every_command():
    result = nsevctl("--json", "frobnicate", expect=2)
    reason, = json.loads(result.stdout)["reasons"]
    assert reason.partition("use one of: ")[2].split(", ") == help_commands()
    assert reason in result.stderr


def test_a_guest_without_protection_is_not_called_none_none(unfiltered):
    unfiltered.define_with_virsh(domain(request="l1='untrusted' mechanism='passthrough'"))
    assert unfiltered.guests()["guest"]["mechanism"] == "none"
    for command in "why", "stop":
        assert "Guest guest is defined, with no protection.\n" in unfiltered.nsevctl(command, "guest").stdout
    assert re.search(r"^guest +default +defined +- +- ", unfiltered.nsevctl("list").stdout, re.M)


def test_libvirt_is_asked_without_virsh(sandbox):
    facts = json.loads(sandbox.run("env", "PATH=/nowhere", BIN / "nsevctl", "probe", "--json").stdout)
    assert facts["readings"]["libvirt"]["sev"] is False and facts["libvirt_version"] > 0


def test_a_tenant_needs_no_libvirt():
    assert "libvirt" not in run("ldd", BIN / "nsevctl").stdout


@pytest.mark.parametrize("line", [
    "plan - --json --tenant list --host-facts {}",
    "--json --tenant list --host-facts {} plan -",
    "--tenant=list plan --host-facts={} - --json",
    "plan --js --ten list --host-f {} -",
    "plan --json --tenant other --tenant list --host-facts {} -- -",
])
def test_options_may_stand_anywhere_and_be_shortened(line):
    result = nsevctl(*(word.format(FACTS) for word in line.split()), stdin=domain())
    assert json.loads(result.stdout)["tenant"] == "list"


def test_an_option_may_stand_between_the_words_of_a_command():
    assert json.loads(nsevctl("config", "--json", "check", "-", stdin='{"format": 1}').stdout)["valid"]


@pytest.mark.parametrize("line, option", [
    ("verify report.bin --all", "--all"), ("verify report.bin --l1 trusted", "--l1"), ("probe --host x", "--host")])
def test_another_commands_option_is_not_taken_for_a_shortened_one(line, option):
    assert f"takes no {option};" in nsevctl(*line.split(), expect=2).stderr


def test_every_mistake_is_reported_and_json_counts_after_one():
    result = json.loads(nsevctl("list", "--frobnicate", "-xy", "--json", "--host", expect=2).stdout)
    assert result["error"] == "org.nsev.Error.Invalid"
    assert [reason.partition(";")[0] for reason in result["reasons"]] == [
        'unknown option "--frobnicate"', 'unknown option "-xy"', "--host needs a value"]


def test_bad_usage_of_a_command_that_admits_guests_says_not_admitted():
    assert json.loads(nsevctl("create", "--json", expect=2).stdout)["admitted"] is False
    assert "admitted" not in json.loads(nsevctl("start", "--json", expect=2).stdout)


def test_an_option_takes_a_value_in_every_command_or_in_none():
    """Otherwise, the word after an option that stands before the command could be read in two ways."""
    forms = {(option, line.startswith(f"{option}="))
             for command in help_commands() for option, line in help_options(command).items()}
    assert len(forms) == len(dict(forms))


def test_help_fits_a_terminal():
    for command in "", *help_commands():
        lines = nsevctl(*command.split(), "--help").stdout.splitlines()
        # argp adds a line of spaces after a text that ends exactly at its margin.
        assert [line for line in lines if len(line) > 80 or line.isspace()] == [], command


def test_help_and_version_win_over_mistakes():
    assert nsevctl("stop", "-h").stdout == nsevctl("stop", "--paused", "--help").stdout
    assert nsevctl("frobnicate", "--help").stdout == nsevctl("help").stdout
    assert re.fullmatch(r"nsevctl [\d.]+\n", nsevctl("--frobnicate", "--version").stdout)
