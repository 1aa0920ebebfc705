/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/backend/qemu/check/check.h"

void check_report(Compat *check, bool fatal, ChoiceSet choices, const xmlNode *node, const char *format,
                  ...) {
    _cleanup_free_ char *message = TEXT_FORMAT_REST(format);
    const char *alias = xml_attribute(xml_find(check->live_device, "alias"), "name");
    _cleanup_free_ char *location = check->live_device
                                        ? text_format("device %.80s", alias ? alias : "without an alias")
                                        : xml_location(node);

    findings_add_at(check->findings, choices, fatal, location, message);
}
