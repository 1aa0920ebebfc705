# SPDX-License-Identifier: LGPL-2.1-or-later
"""A host's capacity as Placement's traits and inventories. The names are those of docs/exports.md."""

from .bus import Result

PREFIX = "CUSTOM_NSEV_"
KEYS = {"virtualization": "OWN_KEY", "passthrough": "SHARED_KEY"}
GENERATIONS = {"sev": "SEV", "sev-es": "ES", "sev-snp": "SNP"}
# Only this kind of guest can get a report by itself. The others need a channel to the host, which Nova lacks.
ATTESTABLE = "virtualization/sev-snp"
MAX_TOTAL = 2**31 - 1


def name(capacity: Result, stem: str) -> str:
    """Unless the hardware is real, the name says so, and a flavor that asks for real protection cannot match it."""
    platform = "REHEARSED_" if capacity["rehearsal"] else "EMULATED_" if capacity["emulated"] else ""
    return f"{PREFIX}{platform}{stem}"


def offer_trait(capacity: Result, offer: str) -> str:
    mechanism, variant = offer.split("/")
    return name(capacity, f"{KEYS[mechanism]}_{GENERATIONS[variant]}")


def request_options(offer: str, attested: bool) -> dict[str, str]:
    """The attributes of <nsev:guest> that those traits stand for."""
    mechanism, variant = offer.split("/")
    return {"mechanism": mechanism, "variant": variant, "attestation": "hardware" if attested else "none",
            "l1": "trusted" if mechanism == "passthrough" else "untrusted"}


def resource_classes(capacity: Result) -> dict[str, str]:
    """By the pool's name."""
    return {pool["name"]: name(capacity, pool["name"].upper().replace("-", "_") + "_MIB" * (pool["unit"] == "MiB"))
            for pool in capacity["pools"]}


def resources(capacity: Result, plan: Result) -> dict[str, int]:
    classes = resource_classes(capacity)
    return {classes[pool]: amount for pool, amount in plan["charges"].items()}


def traits(capacity: Result) -> set[str]:
    found = {offer_trait(capacity, offer) for offer in capacity["offers"]}
    if ATTESTABLE in capacity["offers"]:
        found.add(name(capacity, "ATTESTED"))
    if capacity["cordoned"]:
        found.add(name(capacity, "CORDONED"))
    return found


def inventory(total: int, reserved: int) -> dict[str, float]:
    total = min(total, MAX_TOTAL)
    return {"total": total, "reserved": min(reserved, total), "min_unit": 1, "max_unit": total, "step_size": 1,
            "allocation_ratio": 1.0}


def inventories(capacity: Result, allocated: dict[str, int]) -> dict[str, dict[str, float]]:
    """What the ledger has given out beyond Placement's allocations belongs to guests that are not Nova's."""
    classes, found = resource_classes(capacity), {}
    for pool in capacity["pools"]:
        if total := pool.get("total"):
            resource = classes[pool["name"]]
            others = max(pool["used"] - allocated.get(resource, 0), 0)
            found[resource] = inventory(total, total if capacity["cordoned"] else others)
    return found
