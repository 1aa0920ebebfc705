# SPDX-License-Identifier: LGPL-2.1-or-later
"""More of Debian's kernel modules than the lab's own initrds have, for those who build another."""

import shutil
from pathlib import Path

from . import cache, debian, linux


def root(wanted: list[str]) -> Path:
    """A directory for `modprobe --dirname`, with these modules and all that they depend on."""
    release = linux.stock_release()

    def make(build: cache.Build) -> None:
        debian.unpack(build, [f"linux-image-{release}"], build.work / "root")
        source, target = (top / "lib/modules" / release for top in (build.work / "root", build.out))
        target.mkdir(parents=True)
        for file in [*linux.load_order(source, wanted), *map(str, source.glob("modules.*"))]:
            shutil.copy(file, target)
        build.run("depmod", "--basedir", build.out, release)

    return cache.artifact("stock-modules", "a copy of some of Debian's modules", [release, *wanted], make)
