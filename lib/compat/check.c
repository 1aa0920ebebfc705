/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/compat/check.h"

#include "lib/base/text.h"

static char *device_location(const xmlNode *device) {
    const char *alias = xml_attribute(xml_find(device, "alias"), "name");

    return text_format("device %.80s", alias ? alias : "without an alias");
}

void check_report(Check *check, bool fatal, ChoiceSet choices, const xmlNode *node, const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    _cleanup_free_ char *message = text_formatv(format, arguments);
    va_end(arguments);

    _cleanup_free_ char *location =
        check->live_device ? device_location(check->live_device) : xml_location(node);
    _cleanup_free_ char *text = message && location ? text_format("%s: %s", location, message) : NULL;
    if (text)
        findings_add(check->findings, choices, fatal, text);
    else
        check->findings->general.reasons.failed = true;
}
