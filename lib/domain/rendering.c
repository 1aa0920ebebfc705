/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/rendering.h"

#include "lib/domain/metadata.h"

void rendering_note_choice(Domain *domain, const Target *target, Choice choice, Rendering *rendering) {
    const char *const attributes[][2] = {
        {"stack", target_backend(target)->name},
        {"mechanism", mechanism_names[choice.mechanism]},
        {"variant", variant_names[choice.variant]},
    };
    xmlNode *rendered = rendered_ensure(domain->guest_element);

    for (size_t i = 0; i < ELEMENTSOF(attributes); i++)
        if (!xml_attribute_is(rendered, attributes[i][0], attributes[i][1])) {
            xml_set_attribute(rendered, attributes[i][0], attributes[i][1]);
            rendering->metadata_changed = true;
        }
}

int rendering_remove_request(Domain *domain, char **ret_xml, StringList *changes) {
    if (domain->managed && metadata_find_own(domain->root))
        string_list_say(changes, "removed <nsev:guest>, so nsev no longer sees to the guest's protection");
    domain->guest_element = NULL;
    metadata_remove_own(domain->root);
    return changes->failed ? -ENOMEM : xml_format(domain->doc, ret_xml);
}
