/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The filter's part in 'virsh metadata', which would otherwise replace the record along with the request. */

#include "lib/base/pattern.h"
#include "lib/domain/metadata-edit.h"
#include "libvirt-hooks/filter.h"

#define ATTEMPTS_MAX 8

/* One of a domain's two definitions, as a change of its request would leave it. */
typedef struct Edited {
    char *before;
    char *xml;
    char *element; /* the request with its record, as virDomainSetMetadata() takes it */
} Edited;

static void edited_done(Edited *edited) {
    free(edited->before);
    free(edited->xml);
    free(edited->element);
}

static int edit_live(virDomainPtr domain, const MetadataEdit *edit, Edited *ret, Error *error) {
    _cleanup_free_ char *unchanged = NULL;

    ret->before = virDomainGetXMLDesc(domain, 0);
    int r = ret->before ? metadata_edit_apply(edit, ret->before, &ret->xml, error) : LIBVIRT_FAILED;
    if (r == 0)
        r = filter_ask(HOOK_EDIT_RUNNING, ret->xml, &unchanged, error);
    return r != 0 ? r : metadata_extract_request(ret->xml, &ret->element, error);
}

static int edit_stored(virDomainPtr domain, const MetadataEdit *edit, Edited *ret, Error *error) {
    _cleanup_free_ char *after = NULL;

    ret->before = definition_read(domain);
    int r = ret->before ? metadata_edit_apply(edit, ret->before, &after, error) : LIBVIRT_FAILED;
    if (r == 0)
        r = filter_render(HOOK_DEFINE, after, &ret->xml, error);
    if (r == 0 && !ret->xml)
        ret->xml = TAKE_PTR(after);
    return r != 0 ? r : metadata_extract_request(ret->xml, &ret->element, error);
}

static int store_element(virDomainPtr domain, const MetadataEdit *edit, const Edited *edited,
                         unsigned flags) {
    return NEXT(virDomainSetMetadata)(domain, VIR_DOMAIN_METADATA_ELEMENT, edited->element, edit->prefix,
                                      NSEV_NAMESPACE, flags) < 0
               ? LIBVIRT_FAILED
               : 0;
}

/* Both definitions are judged before either is changed. */
static int try_set_request(virDomainPtr domain, const MetadataEdit *edit, unsigned flags, Error *error) {
    _cleanup_(edited_done) Edited live = {0}, stored = {0};

    int r = flags & VIR_DOMAIN_AFFECT_LIVE ? edit_live(domain, edit, &live, error) : 0;
    if (r == 0 && flags & VIR_DOMAIN_AFFECT_CONFIG)
        r = edit_stored(domain, edit, &stored, error);
    if (r == 0 && stored.xml)
        r = definition_replace(domain, stored.before, stored.xml);
    /* The element is in place already. Setting it again sends the event that clients expect. */
    if (r == 0 && stored.xml)
        r = store_element(domain, edit, &stored, VIR_DOMAIN_AFFECT_CONFIG);
    return r == 0 && live.xml ? store_element(domain, edit, &live, VIR_DOMAIN_AFFECT_LIVE) : r;
}

/* libvirt's own call is atomic, so an edit that lands while nsevd judges must not fail this one. */
static int set_request(virDomainPtr domain, const MetadataEdit *edit, unsigned flags, Error *error) {
    for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
        int r = try_set_request(domain, edit, flags, error);
        if (r != REFUSAL_BUSY)
            return r;
    }
    return refuse(error, REFUSAL_BUSY, "somebody else keeps changing the definition; try again");
}

static int check_removal(virDomainPtr domain, unsigned flags, Error *error) {
    if (default_names_include(virDomainGetName(domain)))
        return refuse(error, REFUSAL_POLICY, DEFAULT_NAME_NEEDS_REQUEST);

    _cleanup_free_ char *xml =
        virDomainGetXMLDesc(domain, flags & VIR_DOMAIN_AFFECT_CONFIG ? VIR_DOMAIN_XML_INACTIVE : 0);
    return xml ? metadata_check_removal(xml, error) : LIBVIRT_FAILED;
}

/* The definitions that the flags mean, or none if libvirt is going to refuse the call. */
static unsigned affected_definitions(virDomainPtr domain, unsigned flags) {
    unsigned existing = (virDomainIsActive(domain) > 0 ? VIR_DOMAIN_AFFECT_LIVE : 0) |
                        (virDomainIsPersistent(domain) > 0 ? VIR_DOMAIN_AFFECT_CONFIG : 0);

    if (flags == VIR_DOMAIN_AFFECT_CURRENT)
        flags = existing & VIR_DOMAIN_AFFECT_LIVE ? VIR_DOMAIN_AFFECT_LIVE : VIR_DOMAIN_AFFECT_CONFIG;
    return flags & ~existing || connection_is_read_only(virDomainGetConnect(domain)) ? 0 : flags;
}

/* Sets `ret_done` if the change has been made, so that nothing is left for libvirt to do. */
static int filter_metadata(virDomainPtr domain, const MetadataEdit *edit, unsigned flags, bool *ret_done,
                           Error *error) {
    bool is_request = streq(edit->uri, NSEV_NAMESPACE);

    int r = edit->element ? metadata_edit_check(edit, &is_request, error) : 0;
    if (r != 0 || !is_request)
        return r;

    flags = affected_definitions(domain, flags);
    if (!edit->element)
        return flags != 0 ? check_removal(domain, flags, error) : 0;
    *ret_done = flags != 0;
    return set_request(domain, edit, flags, error);
}

_exported_ int virDomainSetMetadata(virDomainPtr domain, int type, const char *metadata, const char *key,
                                    const char *uri, unsigned int flags) {
    _cleanup_(error_done) Error error = {0};
    bool done = false;

    int r = type == VIR_DOMAIN_METADATA_ELEMENT && uri && (key || !metadata)
                ? filter_metadata(domain, &(MetadataEdit){metadata, key, uri}, flags, &done, &error)
                : 0;
    if (!filter_report(r, &error))
        return -1;
    return done ? 0 : NEXT(virDomainSetMetadata)(domain, type, metadata, key, uri, flags);
}
