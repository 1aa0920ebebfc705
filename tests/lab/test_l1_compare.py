# SPDX-License-Identifier: LGPL-2.1-or-later
"""nsevctl compare finds what huge pages save."""

import json
from xml.etree import ElementTree

import pytest

from lab.guests import l2

pytestmark = pytest.mark.variants("sev")

HUGE = "<memoryBacking><hugepages><page size='2' unit='MiB'/></hugepages><source type='memfd'/></memoryBacking>"
TRANSPARENT = "/sys/kernel/mm/transparent_hugepage/enabled"
LOAD_MIB = 16


@pytest.fixture
def pages_as_asked(l1):
    l1.sh(f"echo never >{TRANSPARENT}; echo 64 >/proc/sys/vm/nr_hugepages")
    yield
    l1.sh(f"echo always >{TRANSPARENT}; echo 0 >/proc/sys/vm/nr_hugepages")


def test_huge_pages_save_exits(l1, pages_as_asked):
    small, huge = (l2(l1, "passthrough", vcpus=1, elements=elements) for elements in ("", HUGE))
    (l1.state / "in-guest").write_text("""exec <>/dev/tcp/10.0.0.${NSEV_GUEST#guest}/23
        echo "$1; exit \\$?" >&0; grep -qx done""")
    result = l1.sh(f"""nsevctl compare /lab/{small.xml.name} /lab/{huge.xml.name} --idle 1 --json \\
        --chart /lab/chart.svg --ready 'until bash /lab/in-guest "echo done"; do sleep 2; done' \\
        --workload 'bash /lab/in-guest "dd if=/dev/zero of=/tmp/load bs=1M count={LOAD_MIB} && echo done"'""")
    report = json.loads(result.stdout)
    print(result.stdout)

    assert (report["runs"], report["emulated"]) == (3, True)
    for configuration, size in zip(report["configurations"], ("4 KiB", "2 MiB"), strict=True):
        assert next(row for row in configuration["effect"] if row["name"] == "page-size")["reported"].startswith(size)
    for name in "start_exits", "load_exits":
        figure = report["configurations"][1]["measures"][name]
        assert figure["beyond_spread"] and figure["change_percent"] < -10
    assert huge.xml.name in "".join(ElementTree.parse(l1.state / "chart.svg").getroot().itertext())
    assert not {small.name, huge.name} & set(l1.read("virsh list --all --name").split())
