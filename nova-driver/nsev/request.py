# SPDX-License-Identifier: LGPL-2.1-or-later
"""What a server asks for.

The request is the traits that the flavor and the image require. Nova's other drivers would ignore an extra spec of our
own, and start the server unencrypted, but Placement gives them no server that needs a trait which they lack.
"""

import re
from collections import Counter
from dataclasses import dataclass

from nova import exception, objects

from . import placement

ADVICE = "'nsev-nova-flavors' on a compute host prints flavors that work"
TRAIT = re.compile(rf"{placement.PREFIX}(?:REHEARSED_|EMULATED_)?(.*)")
OFFERS = {f"{key}_{generation}": f"{mechanism}/{variant}" for mechanism, key in placement.KEYS.items()
          for variant, generation in placement.GENERATIONS.items()}


@dataclass(frozen=True)
class Request:
    traits: frozenset[str]
    offer: str
    attested: bool


def specs(flavor: objects.Flavor, kind: str) -> list[tuple[str, str]]:
    """nsev's among the extra specs KIND:NAME, and KIND1:NAME and so on, which are Nova's numbered groups."""
    return [(found[1], value) for key, value in flavor.extra_specs.items()
            if (found := re.fullmatch(rf"{kind}[^:]*:({placement.PREFIX}.*)", key))]


def resources(flavor: objects.Flavor) -> Counter[str]:
    total: Counter[str] = Counter()
    for name, amount in specs(flavor, "resources"):
        total[name] += int(amount)
    return total


def required_traits(flavor: objects.Flavor, image_meta: objects.ImageMeta) -> frozenset[str]:
    return frozenset([*(name for name, value in specs(flavor, "trait") if value == "required"),
                      *filter(TRAIT.match, image_meta.properties.get("traits_required", []))])


def read(flavor: objects.Flavor, image_meta: objects.ImageMeta) -> Request | None:
    """A near miss is an error of the kind that Nova does not reschedule, as another host might not notice it."""
    traits = required_traits(flavor, image_meta)
    if not traits and not +resources(flavor) and not any(key.lower().startswith("nsev:") for key in flavor.extra_specs):
        return None

    stems = {TRAIT.sub(r"\1", trait) for trait in traits}
    offers = [OFFERS[stem] for stem in stems & OFFERS.keys()]
    if len(offers) != 1:
        raise exception.InvalidInput(
            reason=f"a protected server must require one trait such as {placement.PREFIX}OWN_KEY_SNP, and its flavor "
                   f"and image require {len(offers)}; {ADVICE}")
    if "ATTESTED" in stems and offers != [placement.ATTESTABLE]:
        raise exception.InvalidInput(reason=f"only an SNP server with its own key can be attested; {ADVICE}")
    return Request(traits, offers[0], "ATTESTED" in stems)
