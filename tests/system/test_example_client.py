# SPDX-License-Identifier: LGPL-2.1-or-later
"""examples/control-plane.py, against a real nsevd."""

from harness import TOP, domain

UUID = "0d5c7c1e-4b6a-4f0e-9a55-3f1f6c2d7e01"


def launch(sandbox, xml, **options):
    return sandbox.run(TOP / "examples/control-plane.py", "acme", stdin=xml, **options)


def test_it_starts_one_guest_however_often_it_runs(sandbox):
    for _ in range(2):
        output = launch(sandbox, domain("web", uuid=UUID)).stdout
        assert output == "web is running: sev-snp virtualization (rehearsed)\n"
    guest = sandbox.guests()["web"]
    assert (guest["uuid"], guest["tenant"], guest["launches"]) == (UUID, "acme", 1)
    assert sandbox.running() == {"web"}


def test_it_tells_a_full_host_from_a_bad_request(sandbox):
    huge = domain(memory="<memory unit='TiB'>1</memory>")
    assert launch(sandbox, huge, expect=1).stderr.startswith("try another host: ")
    assert launch(sandbox, "<domain", expect=1).stderr.startswith("org.nsev.Error.Invalid: ")


def test_it_reports_a_job_that_fails(sandbox):
    stderr = launch(sandbox, domain(uuid=UUID, kernel="/no/such/kernel"), expect=1).stderr
    assert stderr.startswith("job failed: ") and "/no/such/kernel" in stderr
    assert sandbox.running() == set()
