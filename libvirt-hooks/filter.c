/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * A library that is preloaded into libvirtd. A hook cannot change XML, so this wraps the public calls by
 * which XML arrives, and has nsevd render it before libvirt parses it or locks a domain. It claims nothing:
 * the prepare hook judges every launch, whether or not its XML came this way.
 */

#include "libvirt-hooks/filter.h"

#include <libvirt/virterror.h>

#include "lib/base/input.h"
#include "lib/base/pattern.h"
#include "lib/domain/metadata-edit.h"
#include "lib/domain/metadata.h"
#include "libvirt-hooks/client.h"

/* Not in libvirt's headers, which offer no way to raise an error. */
typedef void RaiseError(const char *file, const char *function, size_t line, int domain, int code,
                        virErrorLevel level, const char *str1, const char *str2, const char *str3, int int1,
                        int int2, const char *format, ...);

/* libvirt passes LD_PRELOAD on to QEMU and its other children, whose AppArmor profiles forbid this file. */
__attribute__((constructor)) static void leave_ld_preload(void) {
    _cleanup_(string_list_done) StringList others = {0};
    const char *value = getenv("LD_PRELOAD");
    _cleanup_free_ char *copy = value ? strdup(value) : NULL;

    for (char *rest = copy, *path; (path = strsep(&rest, " :"));)
        if (*path && !streq(basename(path), FILTER_FILE))
            string_list_add(&others, path);

    _cleanup_free_ char *kept = others.count > 0 ? string_list_join(&others, ":") : NULL;
    if (kept)
        setenv("LD_PRELOAD", kept, true);
    else
        unsetenv("LD_PRELOAD");
}

bool filter_report(int r, const Error *error) {
    if (r == 0 || r == LIBVIRT_FAILED)
        return r == 0;

    RaiseError *raise_error = (RaiseError *)dlsym(RTLD_NEXT, "virRaiseErrorFull");
    _cleanup_free_ char *reasons = error_text(error, r, "\n  - ");

    /* Only a revert gives a conflict, and virsh passes --force on only after that error. */
    virErrorNumber number = r == REFUSAL_CONFLICT  ? VIR_ERR_SNAPSHOT_REVERT_RISKY
                            : r == REFUSAL_INVALID ? VIR_ERR_XML_ERROR
                            : r < 0                ? VIR_ERR_OPERATION_FAILED
                                                   : VIR_ERR_CONFIG_UNSUPPORTED;

    virResetLastError();
    raise_error(__FILE__, __func__, __LINE__, VIR_FROM_HOOK, number, VIR_ERR_ERROR, NULL, NULL, NULL, -1, -1,
                "nsev refuses this guest:\n  - %s", reasons ? reasons : "out of memory");
    return false;
}

/*
 * Every user may connect read-only, and libvirt has not yet turned such a caller away. It must not get to
 * occupy nsevd or have it read files. No call tells a connection's mode, but this one needs write access, and
 * with no parameters does nothing.
 */
bool connection_is_read_only(virConnectPtr connection) {
    return virNodeSetMemoryParameters(connection, &(virTypedParameter){0}, 0, 0) < 0 &&
           virGetLastErrorCode() == VIR_ERR_OPERATION_DENIED;
}

bool definition_has_request(virDomainPtr domain) {
    _cleanup_free_ char *request =
        virDomainGetMetadata(domain, VIR_DOMAIN_METADATA_ELEMENT, NSEV_NAMESPACE, VIR_DOMAIN_AFFECT_CONFIG);

    return request != NULL;
}

char *definition_read(virDomainPtr domain) {
    return virDomainGetXMLDesc(domain, VIR_DOMAIN_XML_INACTIVE | VIR_DOMAIN_XML_SECURE);
}

/* libvirt has no compare-and-swap. Reading again right before writing is the nearest thing. */
int definition_replace(virDomainPtr domain, const char *expected, const char *xml) {
    _cleanup_free_ char *present = definition_read(domain);

    if (!present)
        return LIBVIRT_FAILED;
    if (!streq(present, expected))
        return REFUSAL_BUSY;

    virDomainPtr defined = NEXT(virDomainDefineXML)(virDomainGetConnect(domain), xml);
    return defined && virDomainFree(defined) == 0 ? 0 : LIBVIRT_FAILED;
}

int filter_ask(HookEvent event, const char *xml, char **ret_xml, Error *error) {
    _cleanup_free_ char *answer = NULL;

    int r = hook_ask(event, &(Uuid){0}, xml, &answer);
    if (r < 0)
        return refuse(error, REFUSAL_UNREACHABLE, "nsevd %s; check 'systemctl status nsevd', and try again",
                      hook_describe_silence(r));
    if (answer[0] != HOOK_VERDICT_ALLOW) {
        string_list_say_lines(&error->reasons, answer + 1);
        return answer[0] == HOOK_VERDICT_VETO ? REFUSAL_UNFIT : REFUSAL_UNREACHABLE;
    }
    return answer[1] && !(*ret_xml = strdup(answer + 1)) ? -ENOMEM : 0;
}

int filter_render(HookEvent event, const char *xml, char **ret_xml, Error *error) {
    int r = filter_ask(event, xml, ret_xml, error);

    return r == REFUSAL_UNREACHABLE ? 0 : r;
}

/* XML that we cannot parse is for libvirt to judge, unless libvirt might accept it and lose a request. */
static bool may_hold_request(const char *xml) {
    return strcasestr(xml, NSEV_NAMESPACE_FAMILY) || strcasestr(xml, "<nsev:") || strstr(xml, "<guest ") ||
           strstr(xml, " l1=") || strstr(xml, " min-variant=");
}

static bool gets_default_request(xmlNode *root) {
    const char *name = xml_text(xml_find(root, "name"));

    return name && words_contain(WORDS("kvm", "qemu", "xen"), xml_attribute(root, "type")) &&
           default_names_include(name);
}

/* The filter recognizes and checks a request by itself, so other guests never wait for nsevd. */
static int filter_xml(virConnectPtr connection, HookEvent event, const char *xml, char **ret, Error *error) {
    _cleanup_(xmlFreeDocp) xmlDoc *doc = NULL;
    _cleanup_free_ char *escaped = xml_escape_noncharacters(xml), *text = NULL;

    int r = escaped ? input_decode(FILTER_XML_SOURCE, escaped, strlen(escaped), &text, error) : -ENOMEM;
    if (r == 0)
        r = xml_parse(FILTER_XML_SOURCE, text, &doc, error);
    if (r != 0)
        return may_hold_request(xml) ? r : 0;

    xmlNode *root = xmlDocGetRootElement(doc);
    r = metadata_check_request(root, error);
    if (r == 0)
        r = metadata_check_leftovers(root, error);
    if (r != 0)
        return r;

    bool managed = metadata_is_managed(root);
    if (!(managed || gets_default_request(root)) || connection_is_read_only(connection))
        return 0;
    if (managed)
        return filter_render(event, text, ret, error);

    r = filter_ask(event, text, ret, error);
    if (r == REFUSAL_UNREACHABLE)
        error_add(error,
                  "the host's policy gives a guest of this name a default request, which only nsevd can add");
    return r;
}

/* Returns the XML for libvirt, which `ret_owned` may hold, or NULL with libvirt's error set. */
static const char *filter(virConnectPtr connection, HookEvent event, const char *xml, char **ret_owned) {
    _cleanup_(error_done) Error error = {0};

    if (!metadata_may_be_mentioned(xml) && !default_names_include(NULL))
        return xml;
    if (!filter_report(filter_xml(connection, event, xml, ret_owned, &error), &error))
        return NULL;
    return *ret_owned ? *ret_owned : xml;
}

_exported_ virDomainPtr virDomainDefineXML(virConnectPtr conn, const char *xml) {
    _cleanup_free_ char *rendered = NULL;

    xml = filter(conn, HOOK_DEFINE, xml, &rendered);
    return xml ? NEXT(virDomainDefineXML)(conn, xml) : NULL;
}

_exported_ virDomainPtr virDomainDefineXMLFlags(virConnectPtr conn, const char *xml, unsigned int flags) {
    _cleanup_free_ char *rendered = NULL;

    xml = filter(conn, HOOK_DEFINE, xml, &rendered);
    return xml ? NEXT(virDomainDefineXMLFlags)(conn, xml, flags) : NULL;
}

_exported_ virDomainPtr virDomainCreateXML(virConnectPtr conn, const char *xmlDesc, unsigned int flags) {
    _cleanup_free_ char *rendered = NULL;

    xmlDesc = filter(conn, HOOK_CREATE, xmlDesc, &rendered);
    return xmlDesc ? NEXT(virDomainCreateXML)(conn, xmlDesc, flags) : NULL;
}

_exported_ virDomainPtr virDomainCreateXMLWithFiles(virConnectPtr conn, const char *xmlDesc,
                                                    unsigned int nfiles, int *files, unsigned int flags) {
    _cleanup_free_ char *rendered = NULL;

    xmlDesc = filter(conn, HOOK_CREATE, xmlDesc, &rendered);
    return xmlDesc ? NEXT(virDomainCreateXMLWithFiles)(conn, xmlDesc, nfiles, files, flags) : NULL;
}

/*
 * The filter's part in 'virsh start'. A definition can need rendering again by then: its mechanism has run
 * out of room, or libvirt has edited it. nsevd would see to that, but too late for this launch.
 */

/* Whatever fails here is left to the hook, which vetoes the launch with its reasons. */
static void render_definition(virDomainPtr domain) {
    _cleanup_(error_done) Error ignored = {0};
    _cleanup_free_ char *xml = NULL, *rendered = NULL;

    if (virDomainIsActive(domain) == 0 && definition_has_request(domain) && (xml = definition_read(domain)) &&
        filter_ask(HOOK_START, xml, &rendered, &ignored) == 0 && rendered)
        definition_replace(domain, xml, rendered);
}

_exported_ int virDomainCreate(virDomainPtr domain) {
    render_definition(domain);
    return NEXT(virDomainCreate)(domain);
}

_exported_ int virDomainCreateWithFlags(virDomainPtr domain, unsigned int flags) {
    render_definition(domain);
    return NEXT(virDomainCreateWithFlags)(domain, flags);
}

_exported_ int virDomainCreateWithFiles(virDomainPtr domain, unsigned int nfiles, int *files,
                                        unsigned int flags) {
    render_definition(domain);
    return NEXT(virDomainCreateWithFiles)(domain, nfiles, files, flags);
}

/* The filter's part in 'virsh snapshot-revert', which brings back the definition along with the disks. */

static int check_revert(virDomainSnapshotPtr snapshot, Error *error) {
    virDomainPtr domain = virDomainSnapshotGetDomain(snapshot);

    if (virDomainIsPersistent(domain) <= 0 || !definition_has_request(domain))
        return 0;

    _cleanup_free_ char *present = virDomainGetXMLDesc(domain, VIR_DOMAIN_XML_INACTIVE);
    _cleanup_free_ char *earlier = present ? virDomainSnapshotGetXMLDesc(snapshot, 0) : NULL;
    return earlier ? metadata_check_revert(present, earlier, error) : LIBVIRT_FAILED;
}

_exported_ int virDomainRevertToSnapshot(virDomainSnapshotPtr snapshot, unsigned int flags) {
    _cleanup_(error_done) Error error = {0};

    int r = flags & VIR_DOMAIN_SNAPSHOT_REVERT_FORCE ? 0 : check_revert(snapshot, &error);
    return filter_report(r, &error) ? NEXT(virDomainRevertToSnapshot)(snapshot, flags) : -1;
}
