# SPDX-License-Identifier: LGPL-2.1-or-later
"""nsevctl export, held to the rules of the programs that read it."""

import json
import re
from datetime import datetime, timezone

import pytest
import yaml

from harness import TOP, Sandbox, domain, host, run

LABEL = "nsev.feature.node.kubernetes.io/"
KUBERNETES_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"


def prometheus(sandbox):
    text = sandbox.nsevctl("export", "prometheus").stdout
    run("promtool", "check", "metrics", stdin=text)
    samples = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in samples}


def nfd(sandbox):
    """The labels, and the features that have none."""
    text = sandbox.nsevctl("export", "nfd").stdout
    first, *lines = text.splitlines()
    expiry = datetime.strptime(first, "# +expiry-time=%Y-%m-%dT%H:%M:%S%z")
    assert len(text) <= 65536 and 120 < (expiry - datetime.now(timezone.utc)).total_seconds() <= 300

    labels, features = {}, {}
    for previous, line in zip([first, *lines], lines):
        if line != "# +no-label":
            into, prefix = (features, "nsev-") if previous == "# +no-label" else (labels, LABEL)
            key, value = line.removeprefix(prefix).split("=")
            assert line.startswith(prefix) and key not in into
            assert re.fullmatch(KUBERNETES_NAME, key) and re.fullmatch(KUBERNETES_NAME, value)
            into[key] = value
    return labels, {key: int(value) for key, value in features.items()}


def nova(sandbox):
    """Each resource class's total. There is no trait, since Nova would boot a guest that asks for one unencrypted."""
    document = yaml.safe_load(sandbox.nsevctl("export", "nova").stdout)
    provider, = document["providers"]
    assert document["meta"] == {"schema_version": "1.0"}
    assert provider.pop("identification") == {"uuid": "$COMPUTE_NODE"}
    totals = {name: inventory["total"] for item in provider.pop("inventories", {"additional": []})["additional"]
              for name, inventory in item.items()}
    assert provider == {}
    assert all(re.fullmatch("CUSTOM_NSEV_[A-Z0-9_]{1,240}", name) for name in totals)
    assert all(1 <= total < 2**31 for total in totals.values())
    return {name.removeprefix("CUSTOM_NSEV_"): total for name, total in totals.items()}


@pytest.fixture(scope="module")
def own_sandbox(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("export")) as sandbox:
        yield sandbox


@pytest.fixture
def real_host(own_sandbox, tmp_path):
    """Starts an nsevd that does not rehearse, on an example's facts with some sections changed."""
    def start(name, **changes):
        facts = json.loads(host(name).read_text())
        for key, value in changes.items():
            facts[key] = {**facts[key], **value} if isinstance(value, dict) else value
        (tmp_path / "facts.json").write_text(json.dumps({k: v for k, v in facts.items() if v is not None}))
        own_sandbox.restart_nsevd("--host-facts", tmp_path / "facts.json", "--state-dir", tmp_path / "nsev")
        return own_sandbox
    return start


def test_a_real_host_gives_offers_and_totals_but_nova_gets_no_offers_or_asids(real_host):
    sandbox = real_host("nested-snp")
    assert nova(sandbox) == {
        "MEMORY_VIRTUALIZATION_MIB": 32768, "MEMORY_PASSTHROUGH_MIB": 32768, "RMP_MIB": 65536, "GPA_MIB": 32768}
    labels, features = nfd(sandbox)
    assert labels == {"own-key-snp": "true", "shared-key-snp": "true", "accepting": "true"}
    assert features["asid-es-snp"] == 14 and "asid-sev" not in features
    assert prometheus(sandbox)['nsev_offer{mechanism="passthrough",variant="sev-snp",platform="hardware"}'] == 1


def test_an_unknown_total_is_left_out_with_the_offers_that_need_it(real_host):
    sandbox = real_host("nested-snp", passthrough={"memory_mib": None})
    assert "MEMORY_PASSTHROUGH_MIB" not in nova(sandbox)
    labels, features = nfd(sandbox)
    assert labels.keys() == {"own-key-snp", "accepting"} and "memory-passthrough-mib" not in features
    metrics = prometheus(sandbox)
    assert 'nsev_pool_size{pool="memory-passthrough",unit="bytes"}' not in metrics
    assert metrics['nsev_pool_used{pool="memory-passthrough",unit="bytes"}'] == 0
    assert metrics['nsev_pool_size{pool="asid-sev",unit="slots"}'] == 0


def test_a_host_without_sev_offers_nothing(real_host):
    sandbox = real_host("bare-metal", virtualization=None, rmp_mib=None)
    assert nova(sandbox) == {}
    assert nfd(sandbox) == ({"accepting": "false"}, {})
    assert not any(name.startswith("nsev_offer") for name in prometheus(sandbox))


def assert_every_name_is_marked(sandbox, platform):
    for names in *nfd(sandbox), nova(sandbox):
        assert names and all(name.lower().startswith(platform) for name in names)
    offers = [name for name in prometheus(sandbox) if name.startswith("nsev_offer")]
    assert offers and all(f'platform="{platform}"' in name for name in offers)
    assert sandbox.json("export", "nova")["platform"] == platform


def test_an_emulated_host_matches_no_request_for_protection(real_host):
    assert_every_name_is_marked(real_host("nested-snp", emulated=True), "emulated")


def test_a_rehearsal_matches_no_request_for_protection(sandbox):
    assert_every_name_is_marked(sandbox, "rehearsed")


def test_use_moves_the_metrics_and_not_the_schedulers_totals(sandbox):
    before, schedulers = prometheus(sandbox), (nfd(sandbox), nova(sandbox))
    sandbox.nsevctl("create", "-", stdin=domain("running"))
    sandbox.nsevctl("reserve", "-", stdin=domain("held"))
    sandbox.nsevctl("reserve", "-", stdin=domain("huge", memory="<memory unit='TiB'>1</memory>"), expect=4)
    after = prometheus(sandbox)
    assert (nfd(sandbox), nova(sandbox)) == schedulers
    sandbox.nsevctl("delete", "held")

    assert after['nsev_pool_used{pool="rmp",unit="bytes"}'] == 256 * 2**20
    assert after["nsev_launch_duration_seconds_sum"] > before["nsev_launch_duration_seconds_sum"]
    for name in ('nsev_guests{state="running"}', 'nsev_guests{state="reserved"}',
                 'nsev_refusals_total{error="Capacity"}', "nsev_launch_duration_seconds_count"):
        assert after[name] == before[name] + 1


def test_every_metric_is_documented(sandbox):
    metrics = re.findall(r"^# TYPE (\w+)", sandbox.nsevctl("export", "prometheus").stdout, re.MULTILINE)
    rows = re.findall(r"^\| `(nsev_\w+)`", (TOP / "docs/exports.md").read_text(), re.MULTILINE)
    # An SNP host has no pool of VMSAs to count these for. test_nested.py sees them on an SEV-ES one.
    assert metrics and sorted(rows) == sorted([*metrics, "nsev_vmsa_swaps_total", "nsev_vmsa_waits_total"])


def test_a_cordoned_or_stale_host_is_not_accepting(real_host):
    sandbox = real_host("nested-snp")
    fixed = nova(sandbox)
    sandbox.nsevctl("cordon")
    assert nfd(sandbox)[0]["accepting"] == "false" and prometheus(sandbox)["nsev_cordoned"] == 1
    assert nova(sandbox) == fixed
    sandbox.nsevctl("uncordon")
    assert nfd(sandbox)[0]["accepting"] == "true"

    sandbox.run("sandboxctl", "kill", "libvirtd")
    try:
        assert nfd(sandbox)[0]["accepting"] == "false" and prometheus(sandbox)["nsev_stale"] == 1
    finally:
        sandbox.run("sandboxctl", "start", "libvirtd")


def test_an_export_replaces_its_file_whole_and_for_all_to_read(sandbox, tmp_path):
    path = tmp_path / "nsev.yaml"
    path.write_text("earlier")
    with path.open() as reader:
        assert sandbox.run("sh", "-c", 'umask 077; nsevctl export nova --output "$0"', path).stdout == ""
        assert reader.read() == "earlier"
    assert path.read_text() == sandbox.nsevctl("export", "nova").stdout
    assert list(tmp_path.iterdir()) == [path] and path.stat().st_mode & 0o777 == 0o644


def test_an_export_replaces_nothing_but_a_regular_file(sandbox, tmp_path):
    (tmp_path / "link").symlink_to("target")
    for path in "link", ".", "absent/nsev", "", "-":
        result = sandbox.run("env", "--chdir", tmp_path, "nsevctl", "export", "nfd", "--output", path, expect=2)
        assert "name another" in result.stderr
    assert [path.is_symlink() for path in tmp_path.iterdir()] == [True]


def test_nothing_is_printed_or_written_without_nsevd(own_sandbox, tmp_path):
    own_sandbox.terminate_nsevd()
    (tmp_path / "export").write_text("earlier")
    for kind in "prometheus", "nfd", "nova":
        assert own_sandbox.nsevctl("export", kind, expect=6).stdout == ""
        own_sandbox.nsevctl("export", kind, "--output", tmp_path / "export", expect=6)
    assert (tmp_path / "export").read_text() == "earlier"
