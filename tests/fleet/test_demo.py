# SPDX-License-Identifier: LGPL-2.1-or-later
import json

import pytest

from harness import TOP, run


def processes_with(state):
    """Those that have it mounted, as every service and sandbox does."""
    return run("sh", "-c", 'grep -lsF "$0" /proc/[0-9]*/mountinfo', state.name, expect=None).stdout.split()


@pytest.mark.timeout(1800)
def test_the_demo_fills_three_hosts_and_leaves_nothing_running(tmp_path):
    state = tmp_path / "fleet-demo-state"
    result = run(TOP / "dev", "fleet-demo", "--json", "--state", state, timeout=1800)
    *placed, refused = json.loads(result.stdout)["servers"]
    assert sorted((server["host"], server["mechanism"], server["variant"], server["status"]) for server in placed) == [
        ("bare-metal", "virtualization", "sev-snp", "ACTIVE"), ("bare-metal", "virtualization", "sev-snp", "ACTIVE"),
        ("es-l1", "passthrough", "sev-es", "ACTIVE"), ("snp-l1", "passthrough", "sev-snp", "ACTIVE"),
        ("snp-l1", "virtualization", "sev-snp", "ACTIVE")]
    assert (refused["status"], refused["host"]) == ("ERROR", None)
    assert "snp-l1 has used 1 of 1" in refused["reason"]
    assert processes_with(state) == []
