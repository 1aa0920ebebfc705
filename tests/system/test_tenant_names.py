# SPDX-License-Identifier: LGPL-2.1-or-later
"""How a policy's patterns match tenants and guests' names, and which patterns are refused."""

import os
import unicodedata

import pytest

from harness import domain, nsevctl, plan, write_json


def decomposed(text):
    return unicodedata.normalize("NFD", text)


def policy_for(tmp_path, pattern):
    return write_json(tmp_path / "policy.json", rules=[{"name": "strict", "match": {"tenant": pattern}},
                                                       {"name": "lax"}])


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize("pattern, tenant, rule", [
    ("zürich*", "ZÜRICH", "strict"),
    ("zürich*", decomposed("ZÜRICH-2"), "strict"),
    (decomposed("ZÜRICH*"), "zürich", "strict"),
    ("z?rich", decomposed("Zürich"), "strict"),
    ("z[uü]rich", "ZÜRICH", "strict"),
    ("[а-я]*", "Банк", "strict"),
    ("straße", "STRASSE", "strict"),
    ("[[:upper:]]*", "bank", "strict"),
    ("zürich*", "zurich", "lax"),
    ("zu*", decomposed("zürich"), "lax"),
    ("z??rich", "zürich", "lax"),
])
def test_a_tenant_gets_one_rule_in_every_locale(tmp_path, locale, pattern, tenant, rule):
    result = plan(domain(request=f"tenant='{tenant}'"), "--policy", policy_for(tmp_path, pattern),
                  env={**os.environ, "LC_ALL": locale})
    assert result["rule"] == rule


def test_a_rule_is_shadowed_by_another_spelling(tmp_path):
    policy = write_json(tmp_path / "policy.json", rules=[{"match": {"tenant": "zürich"}},
                                                         {"match": {"tenant": decomposed("ZÜRICH")}}])
    assert "never applies" in nsevctl("policy", "check", policy).stderr


MISTAKES = [
    ("bank,acme", "not a list"),
    ("bank, acme", "not a list"),
    ("{bank,acme}", "not a list"),
    ("bank|acme", "not a list"),
    ("bank;acme", "not a list"),
    ("bank-{1..3}", "not a list"),
    ("bank-[", "never closed"),
    ("bank-[]", "never closed"),
    ("bank-[9-0]", "backwards"),
    ("bank-[[:digits:]]", "unknown class"),
    ("bank-[:digit:]", "[[:digit:]]"),
    ("bank\\", "backslash"),
    ("bank-\\d", "backslash"),
    ("^bank", "regular expression"),
    ("bank-[0-9]+", "regular expression"),
    ("!bank", "negate"),
    ("big\u00a0bank", "U+00A0"),
    ("bank\u200b*", "U+200B"),
    ("\ufeffbank", "U+FEFF"),
    ("bank\u200d", "U+200D"),
]


@pytest.mark.parametrize("pattern, cause", [*MISTAKES, ("stra[ßs]e", "U+00DF"), ("[Z-a]", "backwards")])
def test_a_mistaken_tenant_pattern_is_refused(tmp_path, pattern, cause):
    error = nsevctl("policy", "check", policy_for(tmp_path, pattern), expect=2).stderr
    assert "policy.json:1: " in error and cause in error


@pytest.mark.parametrize("pattern, cause", [*MISTAKES, ("ci/*", "'/'")])
def test_a_mistaken_name_pattern_is_refused(tmp_path, pattern, cause):
    policy = write_json(tmp_path / "policy.json", rules=[{}], defaults=[{"match": {"name": pattern}, "request": {}}])
    assert cause in nsevctl("policy", "check", policy, expect=2).stderr


@pytest.mark.parametrize("pattern, tenant", [
    ("Acme Corp", "acme corp"),
    ("Acme\\, Inc.", "Acme, Inc."),
    ("a[,;]b", "a;b"),
    ("bank-\\[", "bank-["),
    ("bank-[]x]", "bank-]"),
    ("bank-[!a-z]", "bank-7"),
    ("bank-[[:digit:]-]", "bank-7"),
    ("bank.*", "bank.eu"),
    ("corp\\\\ann", "CORP\\ann"),
    ("host$", "host$"),
    ("c++", "c++"),
    ("org/*", "org/team"),
    ("{1f0e}", "{1F0E}"),
    ("big\\\u00a0bank", "big\u00a0bank"),
    ("می\u200cخانه", "می\u200cخانه"),
])
def test_an_unusual_pattern_still_loads_and_matches(tmp_path, pattern, tenant):
    assert plan(domain(request=f"tenant='{tenant}'"), "--policy", policy_for(tmp_path, pattern))["rule"] == "strict"


@pytest.mark.parametrize("quota", [{"memory_mib": 64}, {"guests": 0}])
def test_a_guest_larger_than_the_whole_quota_is_not_told_to_stop_another(tmp_path, quota):
    policy = write_json(tmp_path / "policy.json", rules=[{"quota": quota}])
    reason = plan(domain(), "--policy", policy, expect=4)["reasons"][0]
    assert "stop" not in reason and "raise the quota" in reason
