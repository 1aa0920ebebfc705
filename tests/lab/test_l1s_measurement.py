# SPDX-License-Identifier: LGPL-2.1-or-later
"""L1's owner can predict its measurement, pooled VMSAs included."""

from xml.etree import ElementTree

import pytest

from lab.encryption import POLICIES
from lab.guests import Guest
from lab.hosts import L1
from lab.l1 import Resources
from lab_harness import tenant

# What the domain's CPU model puts in each VMSA.
EPYC_MILAN = "family=25,model=1,stepping=1"


@pytest.mark.variants("sev-es")
@pytest.mark.parametrize("vmsas", [None, 5])
def test_the_measurement_of_an_es_l1_counts_its_pool(stage, l0, vmsas):
    stage.end_l1()
    # Never started: it describes L1 to nsevctl.
    domain = Guest(l0, "sev-es", kernel=None)
    security = f"<launchSecurity type='sev'><policy>{POLICIES['sev-es']}</policy></launchSecurity>"
    domain.xml.write_text(domain.xml.read_text().replace("</domain>", f"{security}</domain>"))
    platform, keys, launch, record = (domain.xml.with_suffix(f".{name}")
                                      for name in ("platform", "keys", "launch", "record"))
    platform.write_text(l0.read("nsevctl platform show"))
    assert tenant("session", "create", domain.xml, "--platform", platform, "--keys", keys, "--output", launch)["valid"]

    properties = []
    for element, name in ("dhCert", "dh-cert-file"), ("session", "session-file"):
        (l0.state / name).write_text(ElementTree.parse(launch).findtext(f"launchSecurity/{element}"))
        properties.append(f"{name}=/lab/{name}")
    resources = Resources(128, cpus=domain.vcpus, asids=0, vmsas=vmsas, properties=properties,
                          arguments=["-S", "-cpu", f"host,{EPYC_MILAN}"])
    with L1(l0, resources, bare=True) as l1:
        facts = {"measurement": l1.qmp("query-sev-launch-measure")["data"], **l1.qmp("query-sev")}
    record.write_text("".join(f"sev-{name}: {facts[name]}\n"
                              for name in ("measurement", "api-major", "api-minor", "build-id", "policy")))

    def verify(pool, **options):
        return tenant("session", "verify", record, "--domain", launch, "--keys", keys, *domain.inputs(),
                      "--vmsa-pool", pool, "--skip", "kernel", **options)

    pool = vmsas or resources.cpus
    assert verify(pool)["digest"] == tenant("measure", launch, *domain.inputs(), "--vmsa-pool", pool)["digest"]
    for wrong in 0, pool - 1, pool + 1:
        assert not verify(wrong, expect=5)["valid"]
