# SPDX-License-Identifier: LGPL-2.1-or-later
"""nsevd confines any caller but root to one tenant and a few files, and nova-compute does not run as root."""

import nova.privsep

from . import bus


@nova.privsep.sys_admin_pctxt.entrypoint  # type: ignore[misc]
def call(method: str, *arguments: object) -> bus.Result:
    return bus.call(method, *arguments)
