# SPDX-License-Identifier: LGPL-2.1-or-later
"""A real OpenStack with nsev's driver, in namespaces of its own."""
