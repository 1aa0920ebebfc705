# SPDX-License-Identifier: LGPL-2.1-or-later
"""Carries standard input, output and error between us and a command in the machine."""

import os
import select
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from .common import LabError

FOLLOW_SECONDS = 0.05


def start_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def relay_input(port: socket.socket) -> None:
    """Our input may be closed, which counts as empty, or may have been left non-blocking."""
    with suppress(OSError):
        while sys.stdin and select.select([sys.stdin], [], []) and (data := os.read(sys.stdin.fileno(), 65536)):
            port.sendall(data)
    with suppress(OSError):
        port.shutdown(socket.SHUT_WR)


def relay_output(port: socket.socket, descriptor: int) -> None:
    with suppress(OSError), port, open(descriptor, "wb", closefd=False) as stream:
        while data := port.recv(65536):
            stream.write(data)
            stream.flush()


def output_files(state: Path) -> list[Path]:
    """Empty files for a command's output and error.

    With a pipe or socket that is full, QEMU leaves output in the port's queue. A guest cannot wait for that to
    empty, and loses it when it stops.
    """
    (state / "log").mkdir(exist_ok=True)
    files = [state / "log/stdout", state / "log/stderr"]
    for file in files:
        file.write_bytes(b"")
    return files


@contextmanager
def following(files: list[Path], stop_writer: Callable[[], None]) -> Iterator[None]:
    """Copies the files to our output and error as they grow, and afterwards to their ends."""
    ended = threading.Event()
    errors: list[OSError] = []

    def follow(file: Path, descriptor: int) -> None:
        try:
            with file.open("rb") as source, open(descriptor, "wb", closefd=False) as stream:
                last = False
                while not last:
                    last = ended.wait(FOLLOW_SECONDS)
                    shutil.copyfileobj(source, stream)
                    stream.flush()
        except OSError as error:
            errors.append(error)
            stop_writer()

    threads = [start_thread(partial(follow, file, descriptor)) for descriptor, file in enumerate(files, 1)]
    yield
    ended.set()
    for thread in threads:
        thread.join()
    if errors and isinstance(errors[0], BrokenPipeError):
        sys.exit(128 + signal.SIGPIPE)
    if errors:
        raise LabError(f"cannot pass on the command's output: {errors[0].strerror}")


def followed(program: Path) -> list[str]:
    """The same inside the machine: a command that runs `program` with files for its output, and follows them."""
    tail = f"tail --bytes=+1 --follow --sleep-interval={FOLLOW_SECONDS} --pid=$program"
    return ["bash", "-c", f"""cd /dev/shm && touch stdout stderr
        "$0" <&0 >>stdout 2>>stderr & program=$!
        {tail} stdout & {tail} stderr >&2 & wait""", str(program)]
