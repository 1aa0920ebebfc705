# SPDX-License-Identifier: LGPL-2.1-or-later
"""Builds and boots the emulated SEV machine. See docs/lab.md."""
