# SPDX-License-Identifier: LGPL-2.1-or-later
import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from installing import Provider, Site, make_packages
from lab.common import VARIANTS
from lab.computer import Computer
from lab.guests import Guest
from lab.hosts import L0
from lab_harness import SECONDS_WITH_BUILDS
from nesting import TROUBLE, Stage, small_l1

MACHINES = ("machine", "l0")
NESTED_SECONDS = 2 * 3600
# Secrecy and I/O, exhaustion, a dishonest host, and clean-up.
ESSENTIAL = ("test_l1_guests", "test_l1_quota", "test_l1_protection", "test_l1_scribble", "test_l1s_deceived",
             "test_l1_teardown")
LONGEST = ("installed", "nested-sev-snp", "nested-sev-es", "nested-sev", "dishonest")


# Tests that share a machine stay together, and in one process.
@pytest.fixture(scope="session", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in VARIANTS])
def machine(request, tmp_path_factory):
    """Debian's own kernel, QEMU and OVMF, on a CPU that has everything up to one variant."""
    with L0(tmp_path_factory.mktemp(request.param), request.param, stock=True) as machine:
        yield machine


@pytest.fixture(scope="session")
def booted(machine):
    """Gives a running Linux guest of a variant, which is booted once, or again if a test has ended it."""
    guests = {}

    def get(variant):
        if variant not in guests or not guests[variant].is_alive():
            with ExitStack() as on_failure:
                guest = on_failure.enter_context(Guest(machine, variant))
                guest.create()
                guests[variant] = guest.await_shell()
                on_failure.pop_all()
        return guests[variant]

    return get


@pytest.fixture(scope="session", params=[
    pytest.param(name, id=f"nested-{name}", marks=pytest.mark.xdist_group(f"nested-{name}")) for name in VARIANTS])
def l0(request, tmp_path_factory):
    """The same CPU, with our kernel and QEMU."""
    with L0(tmp_path_factory.mktemp(f"nested-{request.param}"), request.param, seconds=NESTED_SECONDS) as l0:
        yield l0


@pytest.fixture(scope="session")
def stage(l0):
    return Stage(l0)


@pytest.fixture
def l1(stage):
    return stage.l1()


@pytest.fixture(scope="module")
def bare_l1(stage):
    """A small one of a test file's own, with no libvirt."""
    stage.end_l1()
    with small_l1(stage.l0) as l1:
        yield l1
        assert not re.search(TROUBLE, l1.read("dmesg") + stage.l0.read("dmesg"))


@pytest.fixture
def l2s(stage):
    return stage.guests()


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    return make_packages(tmp_path_factory.mktemp("packages"))


@pytest.fixture(scope="session")
def computer(tmp_path_factory, packages):
    with Computer(tmp_path_factory.mktemp("computer") / "root", packages.for_tenants) as computer:
        yield computer


@pytest.fixture(scope="session")
def site(tmp_path_factory, packages, computer):
    """An L0 and an L1, both set up as docs/install.md says."""
    with Site(tmp_path_factory.mktemp("site"), packages, Provider(computer)) as site:
        yield site


@pytest.fixture(autouse=True)
def no_unexpected_complaints(request):
    machines = [request.getfixturevalue(name) for name in MACHINES if name in request.fixturenames]
    yield
    for machine in machines:
        assert machine.complaints() == ""


@pytest.fixture
def guest(machine, booted):
    return booted(machine.variant)


@pytest.fixture
def control(booted):
    """An unencrypted guest, to show that a search or an attack would have worked."""
    return booted(None)


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """pytest would keep the last machine of each kind to the end of the run, and idle guests take much of a core."""
    # A site's hosts go by the same names, but the tests of several files share them.
    if "site" in item.funcargs:
        return
    for name in MACHINES:
        if name in item.funcargs and nextitem and name not in nextitem.fixturenames:
            item.funcargs[name].kill()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test marked `variants` is made only for those. It is not skipped for the rest: here a skip is a failure."""
    def applies(item):
        marker = item.get_closest_marker("variants")
        return not marker or any(item.callspec.params.get(name) in marker.args for name in MACHINES)

    items[:] = filter(applies, items)
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.timeout(SECONDS_WITH_BUILDS))
            if item.path.name.startswith("test_l1"):
                item.add_marker(pytest.mark.nested)
            # Of Xen, CI boots the one variant that runs all of its code.
            if item.path.stem in ESSENTIAL or (item.path.stem == "test_l1_xen" and "sev-snp" in item.name):
                item.add_marker(pytest.mark.essential)


class LongestFirst:
    """A long group that starts last would leave the other core idle. The order within a group stays."""

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        def rank(item):
            marker = item.get_closest_marker("xdist_group")
            return LONGEST.index(marker.args[0]) if marker and marker.args[0] in LONGEST else len(LONGEST)

        items.sort(key=rank)


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        config.pluginmanager.register(LongestFirst())
