/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What Xen says of a running guest. */

#include "lib/backend/xen/members.h"
#include "lib/base/program.h"
#include "lib/domain/runtime-check.h"

static ShortText node_path(const Inquiry *inquiry, const char *node) {
    return short_text("/pv-domain/%u/%s", inquiry->id, node);
}

static char *read_node(const Inquiry *inquiry, const char *node) {
    return hypfs_read(NULL, node_path(inquiry, node).text);
}

/* Silence is no denial: the guest may have just ended, or the tool may have failed. */
int xen_confirm(Inquiry *inquiry) {
    const char *wanted = member_text(inquiry->asked, "xpti");

    /* If this fails, the runtime check shows it. */
    if (streq(wanted, "off"))
        free(sysroot_run(NULL, NULL, WORDS("xenhypfs", "write", node_path(inquiry, "xpti").text, "0"),
                         XEN_TOOL_TIMEOUT_SEC));

    _cleanup_free_ char *encryption = read_node(inquiry, "memory-encryption"),
                        *xpti = read_node(inquiry, "xpti");
    if (!encryption || !xpti)
        return refuse(inquiry->error, REFUSAL_BUSY,
                      "Xen says nothing of domain %u; check that 'xenhypfs ls /pv-domain' lists it",
                      inquiry->id);

    inquiry->confirmed =
        (!target_encrypts(inquiry->target) || variant_from_name(encryption) == inquiry->choice.variant) &&
        (!streq(wanted, "on") || streq(xpti, "1"));
    inquiry->answer = text_format("{\"memory-encryption\": \"%s\", \"xpti\": %s}", encryption, xpti);
    return inquiry->answer ? 0 : -ENOMEM;
}

/* `reported` is NULL if Xen did not say. */
static json_t *compare_encryption(const Inquiry *inquiry, const char *name, const char *reported) {
    const char *asked = member_text(inquiry->asked, name);

    return effect_row(name, asked, reported ? reported : "",
                      !target_encrypts(inquiry->target) ? EFFECT_REHEARSED
                      : !reported                       ? EFFECT_UNKNOWN
                      : streq(reported, asked)          ? EFFECT_SAME
                                                        : EFFECT_DIFFERS);
}

/* The setting alone does not show that XPTI is at work. A count of its switches does. */
static json_t *compare_xpti(const Inquiry *inquiry) {
    _cleanup_free_ char *setting = read_node(inquiry, "xpti"), *count = read_node(inquiry, "xpti-switches");
    const char *wish = member_text(inquiry->asked, "xpti"), *asked = *wish ? wish : "any";
    bool on = streq_ptr(setting, "1");
    uint64_t switches;

    if (!setting || !count || !text_to_uint64(count, 10, &switches))
        return effect_row("xpti", asked, "", EFFECT_UNKNOWN);

    json_t *row =
        effect_row("xpti", asked, short_text("%s; %" PRIu64 " switches", on ? "on" : "off", switches).text,
                   *wish && on != streq(wish, "on") ? EFFECT_DIFFERS
                   : *wish && on && switches == 0   ? EFFECT_UNKNOWN
                                                    : EFFECT_SAME);
    json_build_member(&row, "on", json_boolean(on));
    json_build_member(&row, "switches", json_integer((json_int_t)switches));
    return row;
}

int xen_observe(Inquiry *inquiry) {
    _cleanup_free_ char *variant = read_node(inquiry, "memory-encryption");
    Mechanism mechanism = variant_from_name(variant) == VARIANT_NONE ? MECHANISM_NONE : MECHANISM_PASSTHROUGH;

    inquiry->rows = json_pack(
        "[o, o, o]", compare_encryption(inquiry, "mechanism", variant ? mechanism_names[mechanism] : NULL),
        compare_encryption(inquiry, "variant", variant), compare_xpti(inquiry));
    return inquiry->rows ? 0 : -ENOMEM;
}

int xen_has_run(Inquiry *inquiry) {
    uint64_t nsec = 0;

    int r = inquiry->cpu_time(inquiry->guest, &nsec);
    inquiry->yes = nsec > 0;
    return r;
}

int xen_holds_terminal(Inquiry *inquiry) {
    ShortText key = short_text("/local/domain/%u/console/tty", inquiry->id);
    _cleanup_free_ char *path =
        sysroot_run(NULL, NULL, WORDS("xenstore-read", key.text), XEN_TOOL_TIMEOUT_SEC);

    inquiry->yes = path && streq(text_trim(path), inquiry->terminal);
    return 0;
}
