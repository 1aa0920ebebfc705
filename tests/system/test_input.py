# SPDX-License-Identifier: LGPL-2.1-or-later
"""Files as people really save them, and files that are wrong."""

import json
import os
import pty
import re
import subprocess

import pytest

from harness import BIN, TOP, domain, help_options, host, nsevctl, plan, render, write_json

XML = domain("café", "tenant='Zoë' l1='trusted'", kernel="/k")
POLICY = """{
  "format": 1,
  "rules": [
    {"name": "café // not a comment", "match": {"tenant": "z*"}, "allow_debug": false},
    {"name": "rest", "mechanisms": ["virtualization"]}
  ]
}
"""

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be-bom": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16-le-bare": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "padded": lambda text: f"\n  {text}\n\n".encode(),
}
SAVED_XML = {
    **SAVED,
    "latin-1": lambda text: ("<?xml version='1.0' encoding='ISO-8859-1'?>" + text).encode("latin-1"),
    "claims-utf-16": lambda text: ("\n<?xml version='1.0' encoding='utf-16'?>" + text).encode(),
    "claims-utf-8": lambda text: ("<?xml version='1.0' encoding='UTF-8'?>" + text).encode("utf-16"),
    "comments": lambda text: text.replace("<os>", "<!-- <!DOCTYPE x> <vcpu>9</vcpu> --><os>").encode(),
    "prefix": lambda text: text.replace("nsev:guest ", "x:guest ").replace("xmlns:nsev", "xmlns:x").encode(),
    "no-prefix": lambda text: text.replace("nsev:guest ", "guest ").replace("xmlns:nsev", "xmlns").encode(),
    "values": lambda text: text.replace("'trusted'", "' TRUSTED '").replace("'Zoë'", "'Zoë '").encode(),
}
SAVED_JSON = {
    **SAVED,
    "comments": lambda text: ("// ours\n" + text.replace('"rules"', '/* "x": {\n */ "rules"')).encode(),
}


@pytest.mark.parametrize("form", SAVED_XML)
def test_xml_as_saved(form):
    saved = SAVED_XML[form](XML)
    assert plan(saved, on="nested-es") == plan(XML, on="nested-es")
    assert plan(render(saved, on="nested-es"), on="nested-es")["changes"] == []


def test_nsevd_reads_the_same_forms(sandbox):
    for form in "utf-16", "latin-1", "claims-utf-16":
        assert sandbox.json("plan", "-", stdin=SAVED_XML[form](XML)) == sandbox.json("plan", "-", stdin=XML)


@pytest.mark.parametrize("form", SAVED_JSON)
def test_json_as_saved(form):
    def check(data):
        return json.loads(nsevctl("policy", "check", "-", "--json", stdin=data).stdout)

    assert check(SAVED_JSON[form](POLICY)) == check(POLICY)
    assert check(POLICY)["rules"][0]["name"] == "café // not a comment"


ELEMENT = "<nsev:guest xmlns:nsev='urn:nsev:guest:1'/>"


def with_metadata(inner):
    return domain(request=None, extra=f"<metadata>{inner}</metadata>")


@pytest.mark.parametrize("xml, line, cause", [
    ("", 1, "empty"),
    ("{}", 1, "malformed XML"),
    ("<network/>", 1, "<domain>"),
    (domain().replace("</os>", "</so>"), 9, "mismatch"),
    (domain()[:-12], 13, "malformed XML"),
    (domain().replace("hvm", "h\xe9m").encode("latin-1"), 7, "not UTF-8"),
    (domain().replace("hvm", "&nope;"), 7, "nope"),
    (domain(request="l1='trustd'"), 3, 'did you mean "trusted"?'),
    (domain(request="variant='snp'"), 3, 'did you mean "sev-snp"?'),
    (domain(request="introspection='true'"), 3, "use one of: no, yes"),
    (domain(request="min_variant='sev'"), 3, 'did you mean "min-variant"?'),
    (domain(request="nsev:l1='trusted'"), 3, "no prefix"),
    (domain(request="tenant='a&#10;b'"), 3, r'"a\x0ab"'),
    (domain(request=f"tenant='{'x' * 256}'"), 3, "255 bytes"),
    (domain("a/b"), 2, "<name>"),
    (domain(uuid="../../etc"), 2, "not a UUID"),
    (with_metadata(ELEMENT * 2), 13, "second"),
    (with_metadata("<guest l1='trusted'/>"), 13, "not in nsev's namespace"),
    (with_metadata("<nsev:guest/>"), 13, "prefix nsev"),
    (with_metadata(ELEMENT.replace(":1", ":2")), 13, 'use "urn:nsev:guest:1"'),
    (with_metadata(ELEMENT.replace("urn:nsev", "urn:nesv")), 13, "not in nsev's namespace"),
    (with_metadata(f"<a:b xmlns:a='urn:a'>{ELEMENT}</a:b>"), 13, "directly in"),
    (with_metadata(ELEMENT.replace("/>", "><l1>trusted</l1></nsev:guest>")), 13, "attributes"),
    (domain(request=None, extra=ELEMENT), 13, "directly in"),
    (domain(memory=""), 1, "no memory"),
    (domain(memory="<memory>-1</memory>"), 4, "whole number"),
    (domain(memory="<memory unit='GiB'>1.5</memory>"), 4, "whole number"),
    (domain(memory="<memory>18446744073709551616</memory>"), 4, "whole number"),
    (domain(memory="<memory unit='EiB'>16</memory>"), 4, "8 EiB"),
    (domain(extra="<cpu><numa>" + "<cell memory='4' unit='EiB'/>" * 4 + "</numa></cpu>"), 13, "8 EiB"),
    (domain(vcpu="<vcpu>4294967297</vcpu>"), 5, "65535"),
    (domain(vcpu="<vcpu>0</vcpu>"), 5, "at least 1"),
    (domain(extra="\n" * 70000 + "<launchSecurity type='sev'/>"), 70013, "no <policy>"),
    (domain(extra="<a>" * 256 + "</a>" * 256), 13, "256 levels"),
    (domain(extra="<a " + " ".join(f"a{i}=''" for i in range(5000)) + "/>"), 13, "256 attributes"),
], ids=lambda value: str(value)[:24] if len(str(value)) < 60 else "xml")
def test_malformed_xml(tmp_path, xml, line, cause):
    path = tmp_path / "guest.xml"
    path.write_bytes(xml.encode() if isinstance(xml, str) else xml)
    result = nsevctl("plan", path, "--host-facts", host("bare-metal"), expect=2)
    assert f"{path}:{line}: " in result.stderr and cause in result.stderr and result.stdout == ""


def test_input_just_within_the_limits_is_read():
    assert plan(domain(extra="<a>" * 255 + "</a>" * 255))["admitted"]
    padded = domain(extra="<description></description>")
    assert plan(padded.replace("</desc", "x" * ((3 << 20) - 2 * len(padded)) + "</desc"))["admitted"]
    assert plan(padded.ljust(10 << 20))["admitted"]


@pytest.mark.parametrize("command", [["policy", "check"], ["plan", "--host-facts", host("bare-metal")]])
def test_endless_input_is_refused(command):
    assert "limit of 10 MiB" in nsevctl(*command, "/dev/zero", expect=2).stderr


def test_any_number_of_problems_gives_a_bounded_answer():
    xml = domain(extra="<qemu:commandline>" + "<qemu:env/>\n" * 20000 + "</qemu:commandline>")
    assert len(plan(xml, expect=3)["reasons"]) == 101


@pytest.mark.parametrize("doctype", [
    '<!DOCTYPE domain SYSTEM "{}">',
    '<!DOCTYPE domain [<!ENTITY e SYSTEM "{}">]>',
    '<!DOCTYPE domain [<!ENTITY % e SYSTEM "{}"> %e;]>',
])
def test_no_dtd_or_entity_is_loaded(tmp_path, doctype):
    os.mkfifo(tmp_path / "trap")  # opening it would block for ever
    xml = doctype.format(tmp_path / "trap") + domain().replace(">guest<", ">&e;<")
    for data in xml.encode(), xml.encode("utf-16"):
        assert "<!DOCTYPE>" in plan(data, expect=2)["reasons"][0]


def test_malformed_input_changes_nothing(sandbox):
    sandbox.nsevctl("create", "-", stdin=domain()[:-12], expect=2)
    # Only libvirt knows that this one is wrong.
    assert "libvirt: " in sandbox.nsevctl("create", "-", stdin=domain(devices="<disk/>"), expect=2).stderr
    assert sandbox.guests() == {} and sandbox.used() == {}


@pytest.mark.parametrize("old, new, line, cause", [
    ('"rest",', '"rest"', 5, "malformed JSON"),
    ('"format": 1', '"format": 2', 2, "upgrade nsev"),
    ('"format": 1,', "", 1, '"format": 1'),
    ('"allow_debug": false', '"allow_debug": "no"', 4, "true or false"),
    ('"allow_debug": false', '"allow_debug": false, "allow_debug": true', 4, "duplicate"),
    ('"mechanisms"', '"mechanism"', 5, 'did you mean "mechanisms"?'),
    ('["virtualization"]', '[\n"virtualisation"]', 6, 'did you mean "virtualization"?'),
    ('"tenant"', '"tenants"', 4, 'did you mean "tenant"?'),
    ('"rest",', '"rest", "quota": {\n"guests": -1},', 6, "whole number"),
    ('"rest",', '"rest", "quota": {"guests": 1e30},', 5, "whole number"),
    ('"rest"', '"café // not a comment"', 5, "two rules"),
    ('["virtualization"]', "[" * 300, 5, "256 levels"),
])
def test_malformed_policy(tmp_path, old, new, line, cause):
    path = tmp_path / "policy.json"
    path.write_text(POLICY.replace(old, new))
    for command in ["policy", "check"], ["plan", "-", "--host-facts", host("bare-metal"), "--policy"]:
        error = nsevctl(*command, path, stdin=XML, expect=2).stderr
        assert f"{path}:{line}: " in error and cause in error


@pytest.mark.parametrize("old, new, cause", [
    ('"0x1000000000"', '"0x140000000"', "overlaps"),
    ('"0x1000000000"', '"0x40000000"', "4 GiB"),
    ('"0x1000000000"', '"0x1000100000"', "granule"),
    ('"0x1000000000"', '"0xffffffffc0000000"', "4 PiB"),
    ('"nsev"', '"upstream"', "passthrough needs"),
    ('"asid_max": 14', '"asid_max": "14"', "whole number"),
])
def test_malformed_host_facts(tmp_path, old, new, cause):
    path = tmp_path / "facts.json"
    path.write_text(host("nested-snp").read_text().replace(old, new))
    assert re.match(rf"{path}:\d+: .*{cause}", plan(XML, on=path, expect=2)["reasons"][0])


def test_an_unknown_total_admits_nothing(tmp_path):
    path = tmp_path / "facts.json"
    path.write_text(host("bare-metal").read_text().replace("509", "null"))
    assert "unknown" in plan(domain(), on=path, expect=4)["reasons"][0]


def test_policy_check(tmp_path):
    for name in "public-cloud", "private-cloud":
        assert nsevctl("policy", "check", TOP / f"policy/{name}.json").stderr == ""
    shadowed = write_json(tmp_path / "policy.json", rules=[
        {"name": "a", "match": {"tenant": "b?"}}, {"name": "b", "match": {"tenant": "b*"}},
        {"name": "c", "match": {"tenant": "bank-*"}}])
    assert nsevctl("policy", "check", shadowed).stderr == \
        'warning: rule "c" never applies, as "b" matches its tenants first; move it up\n'


@pytest.mark.parametrize("arguments, cause", [
    ([], "no command"),
    (["lsit"], 'did you mean "list"?'),
    (["policy"], 'did you mean "policy check"?'),
    (["plan"], "one FILE"),
    (["list", "--force"], "takes no --force"),
    (["plan", "-", "--tennant=x"], 'did you mean "tenant"?'),
    (["plan", "-", "--l1"], "needs a value"),
    (["plan", "-", "--l1=maybe"], "use one of: untrusted, trusted"),
    (["plan", "-", "--policy=x"], "need --host-facts"),
    (["plan", "/no/such/file"], "cannot read /no/such/file"),
    (["stop", "x", "--timeout=soon"], "whole number"),
])
def test_bad_usage(arguments, cause):
    result = nsevctl("--json", *arguments, stdin=XML, expect=2)
    assert cause in result.stderr and json.loads(result.stdout)["error"] == "org.nsev.Error.Invalid"


def test_every_command_has_help():
    commands = re.findall(r"^  ([a-z]+(?: [a-z]+)?) ", nsevctl("--help").stdout, flags=re.M)
    assert {"plan", "capacity", "policy check"} <= set(commands)
    for command in commands:
        text = nsevctl(*command.split(), "--help").stdout
        assert text.startswith(f"Usage: nsevctl {command} ") and "--json" in text


@pytest.mark.parametrize("command, option, text", [
    ("stop", "--timeout", "(default: 60)"),
    ("drain", "--timeout", "(default: 300)"),
    ("verify", "--timeout", "key service in all (default: 30)"),
    ("selftest", "--kernel", "this host runs"),
    ("export nova", "--output", "in one step"),
    ("session seal", "--output", "the packet"),
])
def test_help_says_what_an_option_means_to_that_command(command, option, text):
    shown = nsevctl(*command.split(), "--help").stdout
    assert text in help_options(command)[option]
    assert nsevctl("help", *command.split()).stdout == shown


def test_no_bus_is_exit_code_6(tmp_path):
    nsevctl("list", expect=6, env={**os.environ, "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={tmp_path}/none"})


def test_colour_only_on_a_terminal():
    arguments = ["policy", "check", TOP / "policy/public-cloud.json"]

    def on_terminal(**variables):
        reader, writer = pty.openpty()
        with open(reader, "rb", buffering=0) as output, open(writer, "wb") as terminal:
            subprocess.run([BIN / "nsevctl", *arguments], stdout=terminal, env=variables, check=True)
            return output.read(4096)

    assert b"\033[" in on_terminal(TERM="xterm")
    assert b"\033[" not in on_terminal(TERM="xterm", NO_COLOR="1")
    assert "\033[" not in nsevctl(*arguments).stdout
