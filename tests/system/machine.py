# SPDX-License-Identifier: LGPL-2.1-or-later
"""Made-up hosts, as trees for --sysroot."""

import json
import os
import shutil

from harness import domain, nsevctl, plan

PARAMETERS = "sys/module/kvm_amd/parameters"
CAPACITY = "sys/fs/cgroup/misc.capacity"
HOOK = "etc/libvirt/hooks/qemu.d/nsev"
QEMU_CONF = "etc/libvirt/qemu.conf"
MSR = "dev/cpu/0/msr"
SEV, ES, SNP = ALL = ["sev", "sev-es", "sev-snp"]


class Machine:
    """A made-up host. At first it is sound: Milan, 64 GiB, 99 ASIDs for ES and SNP, and 410 for SEV."""

    def __init__(self, root):
        self.root, self.options = root, {}
        self.cpuid()
        self.parameters(sev="Y\n", sev_es="Y\n", sev_snp="Y\n")
        self.firmware()
        self.write("dev/kvm", mode=0o660)
        self.write("proc/meminfo", "MemTotal:       67108864 kB\nMemFree:         1000 kB\n")
        self.write("proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu svm sev sev_es\nbugs\t\t: hypervisor\n")
        for path in ("usr/share/ovmf/OVMF.fd", "usr/share/nsev/OVMF.amdsev.fd", "usr/bin/qemu-system-x86_64",
                     HOOK):
            self.write(path, "content", mode=0o755)

    def write(self, path, text="", mode=0o644):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(mode)
        return file

    def remove(self, path):
        (shutil.rmtree if (self.root / path).is_dir() else os.unlink)(self.root / path)

    def cpuid(self, eax=0x1b, ebx=0x4173, highest=509, lowest_sev=100):
        self.options["--cpuid"] = f"{eax:x},{ebx:#x},{highest:x},{lowest_sev:x}"

    def parameters(self, **values):
        for name, value in values.items():
            self.write(f"{PARAMETERS}/{name}", value)

    def firmware(self, major=1, minor=55, es=True, tcb=(0x7308000000000003, 0x7308000000000003)):
        snp_status = f"current_tcb {tcb[0]:#x}\nreported_tcb {tcb[1]:#x}\n" if tcb else ""
        self.write("dev/sev", f"api_major {major}\napi_minor {minor}\nbuild 21\nflags {0x100 * es:#x}\n{snp_status}")

    def qemu(self, version, *types, path="usr/bin/qemu-system-x86_64"):
        answers = {"version": {"qemu": dict(zip(("major", "minor", "micro"), map(int, version.split("."))))},
                   "types": [{"name": name} for name in types]}
        self.write(f"{path}.qmp", "".join(json.dumps({"id": id, "return": answers[id]}) + "\r\n" for id in answers))

    def libvirt(self, sev=410, es=99, cbitpos=51, supported="yes", types=("sev", "sev-snp")):
        figures = f"<cbitpos>{cbitpos}</cbitpos><maxGuests>{sev}</maxGuests><maxESGuests>{es}</maxESGuests>"
        values = "".join(f"<value>{name}</value>" for name in types)
        self.options["--domcaps"] = self.write("domcaps.xml", f"""<domainCapabilities><features>
            <sev supported='{supported}'>{figures if supported == "yes" else ""}</sev>
            <launchSecurity supported='{supported}'><enum name='sectype'>{values}</enum></launchSecurity>
            </features></domainCapabilities>""")

    def make_virtual(self, sev_status=None):
        self.write("proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu hypervisor svm\n")
        if sev_status is not None:
            self.write(MSR, f"0xc0010131 {sev_status:#x}\n")

    def start_libvirt(self, name, seconds_ago):
        self.write("proc/uptime", "100000.00 1.00\n")
        ticks = (100000 - seconds_ago) * os.sysconf("SC_CLK_TCK")
        self.write("proc/700/stat", f"700 ({name}) S {'1 ' * 18}{ticks} 5 5\n")

    def run(self, *arguments, **options):
        inputs = [word for pair in self.options.items() for word in pair]
        return nsevctl(*arguments, "--sysroot", self.root, *inputs, **options)

    def probe(self, *arguments):
        """Every probe is also held to replaying as the same facts."""
        text = self.run("probe", "--json", *arguments).stdout
        self.facts = self.write("facts.json", text)
        probed = json.loads(text)
        replayed = json.loads(nsevctl("probe", "--json", "--host-facts", self.facts, *arguments).stdout)
        assert replayed == {key: probed[key] for key in probed.keys() - {"sources", "readings", "warnings"}}
        return probed

    def plan(self, request="", expect=0, **parts):
        self.probe()
        return plan(domain(request=request, **parts), on=self.facts, expect=expect)

    def doctor(self, *arguments, expect=0):
        return checks(json.loads(self.run("doctor", "--json", *arguments, expect=expect).stdout))


def pools(facts):
    return {pool["name"]: pool["total"] for pool in facts["pools"]}


def asids(facts):
    return {name: total for name, total in pools(facts).items() if name.startswith("asid")}


def variants(facts):
    return facts.get("virtualization", {}).get("variants", [])


def checks(report):
    assert report["healthy"] == all(check["status"] != "fail" for check in report["checks"])
    for check in report["checks"]:
        assert bool(check["remedy"]) == (check["status"] in ("warn", "fail")), check
    return {check["name"]: check for check in report["checks"]}


def troubles(report):
    return {name: check["status"] for name, check in report.items() if check["remedy"]}
