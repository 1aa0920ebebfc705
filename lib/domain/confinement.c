/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/domain/confinement.h"

#define WORD_CHARACTERS ALPHANUMERIC "._:+-"

bool is_among(const char *word, const char *choices) {
    for (;; choices++) {
        size_t length = strcspn(choices, "| ");

        if (strncmp(word, choices, length) == 0 && word[length] == '\0')
            return true;
        choices += length;
        if (*choices != '|')
            return false;
    }
}

/* What follows the attribute's name in a rule's list, or NULL. */
static const char *find_attribute_rule(const char *list, const char *name) {
    for (const char *at = list; at; at = strchr(at, ' ')) {
        const char *rest = startswith(at += *at == ' ', name);

        if (rest && (*rest == '=' || *rest == ' ' || *rest == '\0'))
            return rest;
    }
    return NULL;
}

static void check_attribute(Tenancy *check, const xmlNode *node, const xmlAttr *attribute, const char *list) {
    const char *name = (const char *)attribute->name, *value = xml_attribute(node, name);
    /* libvirt often reads an attribute by its name alone, whatever its prefix. */
    const char *rule = attribute->ns ? NULL : find_attribute_rule(list, name);

    if (!rule)
        forbid(check, node, "<%s %.40s=...> is only for root; remove the attribute", xml_name(node), name);
    else if (*rule != '=' && !text_consists_of(value, WORD_CHARACTERS))
        forbid(check, node, "<%s %s='%.80s'> is not a plain word; use letters, digits and ._:+-",
               xml_name(node), name, value);
    else if (*rule == '=' && rule[1] != '*' && !is_among(value, rule + 1))
        forbid(check, node, "<%s %s='%.80s'> is only for root; use %.*s, or remove the element",
               xml_name(node), name, value, (int)strcspn(rule + 1, " "), rule + 1);
}

static void check_file(Tenancy *check, const xmlNode *node, const char *path) {
    const char *name = startswith(path, check->directory), *tenant = check->domain->request.tenant;

    if (!file_name_is_plain(tenant))
        forbid(
            check, node,
            "<%s> names a file, but tenant \"%.80s\" can have no directory; remove it, or use a tenant named "
            "with letters, digits and ._@+-",
            xml_name(node), tenant);
    else if (!name || !file_name_is_plain(name))
        forbid(
            check, node,
            "<%s> names \"%.200s\", which is only for root; use a file directly in %s, named with letters, "
            "digits and ._@+-",
            xml_name(node), path, check->directory);
    else if (file_name_means_disk(path) && !xml_is(node, "source"))
        forbid(check, node,
               "<%s> names \"%.200s\", which was uploaded as a disk; upload it without " DISK_SUFFIX,
               xml_name(node), path);
}

/*
 * A qcow2 header can name any host file, as its backing file or its data file, and a guest can write such a
 * header to a raw disk. So a file's name fixes its format: what is ever read as qcow2 is never written as
 * raw. libvirt does not probe, and takes a disk with no format for raw.
 */
static void check_image(Tenancy *check, xmlNode *image) {
    xmlNode *source = xml_find(image, "source");
    const char *path = xml_attribute(source, "file");
    bool qcow2 =
        xml_attribute_is(xml_find(image, xml_is(image, "disk") ? "driver" : "format"), "type", "qcow2");

    if (!path)
        return;
    check_file(check, source, path);
    if (qcow2 != file_name_means_qcow2(path))
        forbid(check, source,
               "<source> \"%.200s\" is opened as %s; use the format qcow2 for a file named *.qcow2"
               ", and raw for any other",
               path, qcow2 ? "qcow2" : "raw");
    if (qcow2 && !xml_find(image, "backingStore"))
        forbid(check, image,
               "<%s> would follow the backing file named inside the image; add <backingStore/>, or list each "
               "layer in a <backingStore>",
               xml_name(image));
}

static void check_loader(Tenancy *check, const xmlNode *loader) {
    const Settings *settings = &check->target->settings;
    const char *path = xml_text(loader);

    if (path && startswith(path, check->directory))
        check_file(check, loader, path);
    else if (!streq_ptr(path, settings->firmware) && !streq_ptr(path, settings->measured_firmware) &&
             !streq_ptr(path, settings->passthrough_firmware))
        forbid(check, loader,
               "<loader> \"%.200s\" is neither the host's firmware nor in %s; remove it, and nsev picks one",
               path ? path : "", check->directory);
    if (xml_attribute_is(loader, "type", "pflash") &&
        !(xml_attribute(loader, "readonly") && xml_attribute(loader, "stateless")))
        forbid(check, loader, "<loader type='pflash'> would let the guest write to the host; use type='rom'");
}

/* Returns whether the element may hold text. */
static bool check_content(Tenancy *check, xmlNode *node, Content content) {
    const char *text = xml_text(node) ? xml_text(node) : "";

    switch (content) {
    case CONTENT_IMAGE:
        check_image(check, node);
        return false;
    case CONTENT_OS:
        /* libvirt's selection adds a variable store, which it finds by the guest's name alone. */
        if (xml_attribute(node, "firmware") && !xml_attribute(xml_find(node, "loader"), "stateless"))
            forbid(
                check, node,
                "<os firmware=...> gets a variable store on the host; remove the attribute, and nsev gives "
                "the guest OVMF");
        return false;
    case CONTENT_WORD:
        if (!text_consists_of(text, WORD_CHARACTERS))
            forbid(check, node, "<%s> \"%.80s\" is not a plain word; use letters, digits and ._:+-",
                   xml_name(node), text);
        return true;
    case CONTENT_TENANT_FILE:
        check_file(check, node, text);
        return true;
    case CONTENT_LOADER:
        check_loader(check, node);
        return true;
    case CONTENT_EMULATOR:
        if (!target_trusts_emulator(check->target, text))
            forbid(check, node, "<emulator> \"%.200s\" is not one of the host's; remove it", text);
        return true;
    case CONTENT_RANDOM_DEVICE:
        if (!is_among(text, "|/dev/urandom|/dev/random"))
            forbid(check, node, "<backend> \"%.200s\" is only for root; use /dev/urandom", text);
        return true;
    case CONTENT_ON_EVENT:
        if (!is_among(text, "destroy|restart|preserve"))
            forbid(check, node, "<%s> \"%.40s\" is only for root; use destroy, restart or preserve",
                   xml_name(node), text);
        return true;
    default:
        return content == CONTENT_TEXT || content == CONTENT_OPAQUE;
    }
}

static const ElementRule *find_rule(const ElementRule *rules, const xmlNode *node) {
    for (; rules && rules->names && !node->ns; rules++)
        if (is_among(xml_name(node), rules->names))
            return rules;
    return NULL;
}

static const char *remedy_for(const AllowList *list, const char *element) {
    for (const ElementRemedy *remedy = list->remedies; remedy->element; remedy++)
        if (streq(element, remedy->element))
            return remedy->text;
    return "remove it, or have root define the guest";
}

void tenancy_check_attributes(Tenancy *check, const xmlNode *node, const ElementRule *rule) {
    for (const xmlAttr *attribute = node->properties; attribute; attribute = attribute->next)
        check_attribute(check, node, attribute, rule->attributes);
}

static void check_element(Tenancy *check, xmlNode *node, const ElementRule *rule) {
    const char *text = xml_text(node);

    tenancy_check_attributes(check, node, rule);
    if (rule->required && !xml_attribute(node, rule->required))
        forbid(check, node, "<%s> does not say its %s; add that attribute", xml_name(node), rule->required);
    if (!check_content(check, node, rule->content) && text && !text_consists_of(text, WHITESPACE))
        forbid(check, node, "<%s> takes no text; remove it", xml_name(node));

    FOREACH_CHILD (child, rule->content == CONTENT_OPAQUE ? NULL : node) {
        const ElementRule *child_rule = find_rule(rule->children, child);

        if (check->refusals > ERROR_REASONS_MAX)
            return;
        if (child == check->exempt)
            continue;
        if (!child_rule) {
            forbid(check, child, "<%.40s> in <%s> is only for root; %s", xml_name(child), xml_name(node),
                   remedy_for(check->list, xml_name(child)));
        } else if (!child_rule->repeats && xml_find(node, xml_name(child)) != child) {
            /* libvirt might take one attribute from each, and so mix two safe elements into an unsafe one. */
            forbid(check, child, "<%s> has a second <%s>; remove one", xml_name(node), xml_name(child));
        } else {
            check_element(check, child, child_rule);
        }
    }
}

void tenancy_check_domain(Tenancy *check) {
    tenant_directory(&check->target->settings, check->domain->request.tenant, check->directory);
    TEXT_APPEND(check->directory, "/");
    check_element(check, check->domain->root, &check->list->domain);
}

int tenancy_result(const Tenancy *check) {
    if (check->failed)
        return -ENOMEM;
    return check->refusals > 0 ? REFUSAL_NOT_AUTHORIZED : 0;
}
