# SPDX-License-Identifier: LGPL-2.1-or-later
"""Keeps the emulated machine up, with any L1s in it, and runs scripts in each of those hosts."""

import itertools
import json
import re
import shlex
import signal
import socket
import subprocess
import threading
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from . import l1, machine, streams
from .common import LabError, wait_until
from .l1 import Resources
from .machine import Machine

MACHINE_SECONDS = 2400
JOB_SECONDS = 600
# By the real clock, since the machine's own may have stopped.
HUNG_SECONDS = 2 * JOB_SECONDS

# Runs each script whose name it is given, and answers with the exit status. If an L1's FIFOs are named too, it passes
# the name on to that L1's server. Opened in this order, a FIFO whose writer has died gives an end of file at once.
SERVER = ["bash", "-c", f"""while read -r job fifos; do
    if [ -z "$fifos" ]; then
        timeout --foreground {JOB_SECONDS} bash -e /lab/$job.sh >/lab/$job.out 2>/lab/$job.err </dev/null; echo $?
    else
        {{ exec 3>&-; echo $job 1<>$fifos.in; read -rt {JOB_SECONDS} status; echo $status; }} 3<>$fifos.out <$fifos.out
    fi
done"""]

# What is written to this console passes through its owner's bounce buffers, and is copied nowhere else.
NULL_CONSOLE = ["-chardev", "null,id=null", "-device", "virtconsole,chardev=null,name=null"]
FIRST_QMP_PORT = 4440
# How KASAN, lockdep and the check for sleeping in atomic context begin a report.
KERNEL_FINDING = re.compile(r"BUG: (KASAN|sleeping|scheduling|Invalid wait|MAX_).*|WARNING: (?!CPU:).*")

Result = subprocess.CompletedProcess[str]


class Host:
    """A running L0 or L1. `state` is its /lab."""
    null_console = "/dev/hvc0"

    def __init__(self, description: Machine) -> None:
        self.description = replace(description, command=SERVER, directory=description.state)
        self.state, self.variant = description.state, description.variant
        # For its guests, each of which has the address 10.0.0.NUMBER.
        self.numbers = itertools.count(2)
        self.jobs = itertools.count()
        (self.state / "jobs").mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        raise NotImplementedError

    def submit(self, job: str) -> str:
        """Returns the server's answer, or nothing if the host has stopped."""
        raise NotImplementedError

    def sh(self, script: str, expect: int | None = 0) -> Result:
        """`expect` is the exit status that the script must have, or None for any."""
        job = f"jobs/{next(self.jobs)}"
        (self.state / f"{job}.sh").write_text(script)
        status = self.submit(job)
        if not status:
            raise machine.failure(self.description,
                                  f"{self.description.level} has stopped or hangs; its logs are in {self.state}/log")

        out, err = ((self.state / f"{job}.{stream}").read_text(errors="replace") for stream in ("out", "err"))
        if expect not in (None, int(status)):
            raise LabError(f"in {self.description.level}, this ended with {int(status)}:\n{script}\n{out}\n{err}")
        return Result(script, int(status), out, err)

    def read(self, script: str) -> str:
        return self.sh(script).stdout.strip()

    def json(self, command: str) -> Any:
        return json.loads(self.read(f"nsevctl {command} --json"))

    def log(self, name: str) -> str:
        path = self.state / f"log/{name}.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def fetch(self, path: str) -> Path:
        """A copy of one of the host's files, as its tenant would have."""
        self.sh(f"cp {path} /lab/")
        return self.state / Path(path).name


class L0(Host):
    """The machine's own host. Unless it is stock, it is set up for an L1."""

    def __init__(self, state: Path, variant: str, *, stock: bool = False, bare: bool = False,
                 seconds: int = MACHINE_SECONDS, **changes: Any) -> None:
        """`changes` are to the fields of its Machine."""
        usual = Machine(variant, stock, state.resolve(), bare=bare,
                        memory_mib=machine.MEMORY_MIB if stock else l1.L0_MEMORY_MIB)
        super().__init__(replace(usual, **changes))
        self.complaints_seen = 0
        self.findings_seen: set[str] = set()
        pairs = [socket.socketpair() for _ in range(3)]
        self.streams = [ours for ours, _ in pairs]
        self.process = machine.start(self.description, [theirs for _, theirs in pairs])
        self.streams[1].settimeout(HUNG_SECONDS)
        self.answers = self.streams[1].makefile()
        streams.start_thread(lambda: streams.relay_output(self.streams[2], 2))
        self.time_limit = threading.Timer(seconds, self.process.terminate)
        self.time_limit.daemon = True
        self.time_limit.start()

    def kill(self) -> None:
        self.time_limit.cancel()
        self.process.terminate()
        self.process.wait()
        self.answers.close()
        for stream in self.streams[:2]:
            stream.close()

    def submit(self, job: str) -> str:
        try:
            self.streams[0].sendall(f"{job}\n".encode())
            answer = self.answers.readline()
        except TimeoutError:
            # An emulator that is deadlocked would not act on SIGTERM.
            self.process.kill()
            self.process.wait()
            return ""
        except OSError:
            answer = ""
        if not answer and self.process.wait() < 0:
            raise LabError(f"the emulator has ended with {signal.Signals(-self.process.returncode).name}; "
                           f"its logs are in {self.state}/log")
        return answer

    def exits(self, pid: int) -> int:
        """Of one of its guests, and all that runs in it."""
        return int(self.read(f"cat /sys/kernel/debug/kvm/{pid}-*/exits"))

    def rmp_owners(self) -> dict[int | str, int]:
        """Pages by "host", "firmware" or ASID, in the real RMP."""
        lines = self.read("read-rmp owners").splitlines() if self.variant == "sev-snp" else []
        return {int(owner) if owner.isdigit() else owner: int(pages) for owner, pages in map(str.split, lines)}

    def complaints(self) -> str:
        """What the machine has logged against its software, and the hosts' kernels against themselves, since this was
        last called."""
        findings = {f"{console}: {match[0].strip()}\n" for console in self.state.glob("**/log/console.log")
                    for match in KERNEL_FINDING.finditer(console.read_text(errors="replace"))}
        findings, self.findings_seen = findings - self.findings_seen, findings
        text = self.log("machine")
        new, self.complaints_seen = text[self.complaints_seen:], len(text)
        return new + "".join(sorted(findings))


class L1(Host):
    """It starts to boot at once, and its first script waits for that. L0 carries each script to it and back."""

    def __init__(self, l0: L0, resources: Resources | None = None, *, bare: bool = False,
                 variant: str | None = None, xen_options: str | None = None) -> None:
        number = next(l0.numbers)
        name = f"l1-{number}"
        super().__init__(Machine(variant or l0.variant, False, l0.state / name, bare=bare, level="L1",
                                 model=l0.description.model, xen_options=xen_options))
        self.l0, self.resources = l0, resources or Resources()
        self.fifos, self.qmp_port = f"/run/{name}", FIRST_QMP_PORT + number

        arguments = [*self.resources.arguments, *NULL_CONSOLE,
                     "-qmp", f"tcp:127.0.0.1:{self.qmp_port},server=on,wait=off"]
        script = l1.prepare(self.description, replace(self.resources, arguments=arguments))
        # L0 caches writes to its other shares, and so would hold L1's logs back.
        self.pid = int(l0.read(f"""mount --bind /lab/{name} {shlex.quote(str(self.state))}
            mkfifo {self.fifos}.in {self.fifos}.out
            exec 3<>{self.fifos}.in 4<>{self.fifos}.out
            {shlex.quote(str(script))} <&3 >&4 2>/lab/{name}/log/stderr.log 3>&- 4>&- &
            echo $!"""))

    def is_alive(self) -> bool:
        return self.l0.sh(f"kill -0 {self.pid}", None).returncode == 0

    def kill(self) -> None:
        if self.l0.process.poll() is None:
            self.l0.sh(f"kill -KILL {self.pid} || exit 0; while [ -d /proc/{self.pid} ]; do sleep 0.2; done")

    def submit(self, job: str) -> str:
        return self.l0.submit(f"{job} {self.fifos}").strip()

    def qmp(self, command: str) -> Any:
        """What L1's QEMU returns for a command without arguments."""
        lines = shlex.join(json.dumps({"execute": name, "id": name}) for name in ("qmp_capabilities", command))
        script = f"""exec 3<>/dev/tcp/127.0.0.1/{self.qmp_port}
            printf '%s\\n' {lines} >&3
            grep -m1 '"id": "{command}"' <&3"""
        wait_until(lambda: self.l0.sh(script, None).returncode == 0 or not self.is_alive(), JOB_SECONDS, 1)
        return json.loads(self.l0.read(script))["return"]

    @property
    def debugfs(self) -> str:
        """A pattern for L1's directory in L0's KVM."""
        return f"/sys/kernel/debug/kvm/{self.pid}-*"

    def find_in_guests(self, inverted: Iterable[str]) -> list[bool]:
        """Searches for secrets wherever it keeps its guests' memory and registers."""
        return [word != "0" for word in self.read(f"find-secrets {' '.join(inverted)}").split()]

    def exits(self) -> int:
        return self.l0.exits(self.pid)

    def real_asids(self) -> tuple[int, dict[int, bool]]:
        """As L0 has them: L1's own, and those of its quota, each with whether a guest is using it."""
        own, *quota = map(str.split, self.l0.read(f"cat {self.debugfs}/nested_sev_asids").splitlines())
        return int(own[1]), {int(real): use == "active" for _, real, use in quota}
