# SPDX-License-Identifier: LGPL-2.1-or-later
"""Installed as nova.virt.nsev. It imports nothing, so that privsep's daemon need not load all of the libvirt driver."""
