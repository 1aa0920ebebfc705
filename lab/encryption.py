# SPDX-License-Identifier: LGPL-2.1-or-later
"""QEMU's arguments for encrypted guests that are started without libvirt."""

from collections.abc import Iterable

POLICIES = {"sev": "0x3", "sev-es": "0x7", "sev-snp": "0x30000"}
CBIT = 51


def own_key(variant: str, properties: Iterable[str] = (), cbit: int = CBIT) -> list[str]:
    kind = "sev-snp-guest" if variant == "sev-snp" else "sev-guest"
    words = [kind, "id=sev", f"cbitpos={cbit}", "reduced-phys-bits=1", f"policy={POLICIES[variant]}", *properties]
    return ["-object", ",".join(words), "-machine", "confidential-guest-support=sev"]


def l1s_key(variant: str, ranges: Iterable[tuple[int, int]]) -> list[str]:
    """Each range is an address and a size in MiB. Only SNP uses them."""
    objects = [f"sev-passthrough-guest,id=sev,variant={variant}",
               *(f"sev-address-range,id=range{number},base={base},size={mib << 20}"
                 for number, (base, mib) in enumerate(ranges) if variant == "sev-snp")]
    return [*(word for item in objects for word in ("-object", item)), "-machine", "confidential-guest-support=sev"]
