# SPDX-License-Identifier: LGPL-2.1-or-later
"""What every package takes from nsev's own debian/changelog."""

from .common import TOP, output


def changelog(field: str) -> str:
    return output("dpkg-parsechangelog", "--file", TOP / "debian/changelog", "--show-field", field).strip()


def our_version(upstream: str) -> str:
    return f"{upstream}+nsev{changelog('Version')}"
