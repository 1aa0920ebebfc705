/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/virt/call.h"

#include <libvirt/libvirt-qemu.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "daemon/virt/attestation.h"
#include "lib/base/json-file.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"

DEFINE_CLEANUP(virDomainPtr, virDomainFree)

VirtCall *virt_call_new(VirtVerb verb, const Uuid *uuid, const char *text, const char *expected) {
    VirtCall *call = calloc(1, sizeof(VirtCall));

    if (!call)
        return NULL;
    call->verb = verb;
    if (uuid)
        call->uuid = *uuid;
    if ((text && !(call->text = strdup(text))) || (expected && !(call->expected = strdup(expected)))) {
        virt_call_free(call);
        return NULL;
    }
    return call;
}

void virt_call_free(VirtCall *call) {
    if (!call)
        return;
    free(call->text);
    free(call->expected);
    free(call->info.stored_xml);
    free(call->info.live_xml);
    free(call->info.managed_name);
    free(call->reply);
    string_list_done(&call->uuids);
    string_list_done(&call->names);
    if (call->free_userdata)
        call->free_userdata(call->userdata);
    error_done(&call->error);
    free(call);
}

static int result_of(int code, int origin, const char *message) {
    switch (code) {
    case VIR_ERR_INTERNAL_ERROR:
    case VIR_ERR_NO_SOURCE:
    case VIR_ERR_NO_TARGET:
        /* libvirt's XML parser has many errors from before it had codes for them. */
        return origin == VIR_FROM_DOMAIN ? REFUSAL_INVALID : -EIO;
    case VIR_ERR_NO_DOMAIN:
        return REFUSAL_NOT_FOUND;
    case VIR_ERR_XML_ERROR:
    case VIR_ERR_XML_DETAIL:
    case VIR_ERR_XML_INVALID_SCHEMA:
    case VIR_ERR_INVALID_ARG:
    case VIR_ERR_OVERFLOW:
        return REFUSAL_INVALID;
    case VIR_ERR_CONFIG_UNSUPPORTED:
        return REFUSAL_UNFIT;
    case VIR_ERR_OPERATION_UNSUPPORTED:
        return REFUSAL_UNSUPPORTED;
    case VIR_ERR_OPERATION_INVALID:
        return REFUSAL_CONFLICT;
    case VIR_ERR_OPERATION_TIMEOUT:
        return REFUSAL_BUSY;
    case VIR_ERR_OPERATION_FAILED:
        /* A clash of name and UUID has no code of its own. */
        return strstr(message, " with uuid ") ? REFUSAL_CONFLICT : -EIO;
    default:
        return -EIO;
    }
}

int virt_failure(virConnectPtr connection, Error *error) {
    int code = virGetLastErrorCode(), origin = virGetLastErrorDomain();
    _cleanup_free_ char *message = strdup(virGetLastErrorMessage());
    char *rest = message;

    if (!message)
        return -ENOMEM;

    int r = result_of(code, origin, message);
    /* QEMU's own errors follow on further lines, and the first is the one that matters. */
    for (const char *prefix = "libvirt: ", *line; (line = strsep(&rest, "\n")); prefix = "")
        if (*line)
            error_add(error, "%s%s", prefix, line);
    /* A call that dies with the connection has one of many codes. */
    return r < 0 && (!connection || virConnectIsAlive(connection) != 1) ? -ENOTCONN : r;
}

static int list(VirtCall *call, virConnectPtr connection) {
    _cleanup_free_ virDomainPtr *domains = NULL;
    int count = virConnectListAllDomains(connection, &domains, 0);

    if (count < 0)
        return virt_failure(connection, &call->error);
    for (int i = 0; i < count; i++) {
        char uuid[VIR_UUID_STRING_BUFLEN];

        if (virDomainGetUUIDString(domains[i], uuid) == 0) {
            string_list_add(&call->uuids, uuid);
            string_list_add(&call->names, virDomainGetName(domains[i]));
        }
        virDomainFree(domains[i]);
    }
    return call->uuids.failed || call->names.failed ? -ENOMEM : 0;
}

static int describe(VirtCall *call, virConnectPtr connection) {
    if (virConnectGetLibVersion(connection, &call->version) < 0 ||
        !(call->reply = virConnectGetDomainCapabilities(connection, NULL, "x86_64", "q35", "kvm", 0)))
        return virt_failure(connection, &call->error);
    return 0;
}

static VirtState state_of(int state, int reason) {
    switch (state) {
    case VIR_DOMAIN_SHUTOFF:
        return VIRT_INACTIVE;
    case VIR_DOMAIN_PAUSED:
        return reason == VIR_DOMAIN_PAUSED_STARTING_UP ? VIRT_STARTING : VIRT_PAUSED;
    case VIR_DOMAIN_CRASHED: /* QEMU lives on, and holds what it held */
    case VIR_DOMAIN_PMSUSPENDED:
        return VIRT_PAUSED;
    case VIR_DOMAIN_SHUTDOWN:
        return VIRT_STOPPING;
    default:
        return VIRT_RUNNING;
    }
}

/* Like the libvirt calls that they wrap, the functions from here to run_on_domain() fail with -1. */

static int read_stored_xml(virDomainPtr domain, char **ret) {
    int persistent = virDomainIsPersistent(domain);

    if (persistent <= 0)
        return persistent;
    *ret = virDomainGetXMLDesc(domain, VIR_DOMAIN_XML_INACTIVE | VIR_DOMAIN_XML_SECURE);
    return *ret ? 0 : -1;
}

static bool reply_was_too_large(virDomainPtr domain) {
    return virGetLastErrorCode() == VIR_ERR_RPC && virConnectIsAlive(virDomainGetConnect(domain)) == 1;
}

static void read_name_if_managed(virDomainPtr domain, char **ret) {
    _cleanup_free_ char *request =
        virDomainGetMetadata(domain, VIR_DOMAIN_METADATA_ELEMENT, NSEV_NAMESPACE, VIR_DOMAIN_AFFECT_CONFIG);

    if (request || virGetLastErrorCode() != VIR_ERR_NO_DOMAIN_METADATA)
        *ret = strdup(virDomainGetName(domain));
}

/* The domain may change between these calls, but then an event follows, and it is inspected again. */
static int inspect(virDomainPtr domain, VirtInfo *info) {
    int state, reason;

    if (virDomainGetState(domain, &state, &reason, 0) < 0)
        return -1;
    if (read_stored_xml(domain, &info->stored_xml) < 0) {
        if (!(info->stored_oversized = reply_was_too_large(domain)))
            return -1;
        read_name_if_managed(domain, &info->managed_name);
    }
    if (state != VIR_DOMAIN_SHUTOFF && !(info->live_xml = virDomainGetXMLDesc(domain, 0)) &&
        !(info->live_oversized = reply_was_too_large(domain)))
        return -1;
    info->state = state_of(state, reason);
    return 0;
}

static int define(virConnectPtr connection, const char *xml) {
    _cleanup_(virDomainFreep) virDomainPtr domain = virDomainDefineXML(connection, xml);

    return domain ? 0 : -1;
}

/* Disks, firmware variables and TPM state are the owner's data, and stay. */
static int undefine(virDomainPtr domain) {
    return virDomainUndefineFlags(domain, VIR_DOMAIN_UNDEFINE_MANAGED_SAVE |
                                              VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA |
                                              VIR_DOMAIN_UNDEFINE_CHECKPOINTS_METADATA |
                                              VIR_DOMAIN_UNDEFINE_KEEP_NVRAM | VIR_DOMAIN_UNDEFINE_KEEP_TPM);
}

static int end_at_reset(virDomainPtr domain) {
    _cleanup_free_ char *reply = NULL;

    return virDomainQemuMonitorCommand(
        domain, "{\"execute\": \"set-action\", \"arguments\": {\"reboot\": \"shutdown\"}}", &reply, 0);
}

static int run_on_domain(VirtCall *call, virDomainPtr domain) {
    switch (call->verb) {
    case VIRT_INSPECT:
        return inspect(domain, &call->info);
    case VIRT_REDEFINE:
        return read_stored_xml(domain, &call->info.stored_xml);
    case VIRT_UNDEFINE:
        return undefine(domain);
    case VIRT_START_PAUSED:
        return virDomainCreateWithFlags(domain, VIR_DOMAIN_START_PAUSED);
    case VIRT_RESUME:
        return virDomainResume(domain);
    case VIRT_SHUTDOWN:
        return virDomainShutdown(domain);
    case VIRT_DESTROY:
        return virDomainDestroy(domain);
    case VIRT_END_AT_RESET:
        return end_at_reset(domain) < 0 ? -1
                                        : virDomainQemuMonitorCommand(domain, call->text, &call->reply, 0);
    default:
        return virDomainQemuMonitorCommand(domain, call->text, &call->reply, 0);
    }
}

static int question(VirtCall *call, virConnectPtr connection, virDomainPtr domain) {
    _cleanup_json_ json_t *questions = json_loads(call->text, 0, NULL), *answers = json_object();
    const char *name;
    json_t *command;

    json_object_foreach (questions, name, command) {
        _cleanup_free_ char *text = json_dumps(command, JSON_COMPACT), *reply = NULL;

        if (!text)
            return -ENOMEM;
        if (virDomainQemuMonitorCommand(domain, text, &reply, 0) < 0)
            return virt_failure(connection, &call->error);

        _cleanup_json_ json_t *message = json_loads(reply, 0, NULL);
        json_t *answer = json_object_get(message, "return");
        if (answer && json_object_set(answers, name, answer) < 0)
            return -ENOMEM;
    }
    call->reply = questions ? json_dumps(answers, JSON_COMPACT) : NULL;
    return call->reply ? 0 : -ENOMEM;
}

static int run(VirtCall *call, virConnectPtr connection) {
    if (call->verb == VIRT_PING)
        return virConnectGetLibVersion(connection, &call->version) < 0
                   ? virt_failure(connection, &call->error)
                   : 0;
    if (call->verb == VIRT_DESCRIBE)
        return describe(call, connection);
    if (call->verb == VIRT_PLATFORM)
        return virt_get_platform(call, connection);
    if (call->verb == VIRT_LIST)
        return list(call, connection);
    if (call->verb == VIRT_DEFINE)
        return define(connection, call->text) < 0 ? virt_failure(connection, &call->error) : 0;

    _cleanup_(virDomainFreep) virDomainPtr domain = virDomainLookupByUUIDString(connection, call->uuid.text);
    if (domain && call->verb == VIRT_QUESTION)
        return question(call, connection, domain);
    if (domain && call->verb == VIRT_EXAMINE)
        return virt_examine(call, connection, domain);
    if (domain && call->verb == VIRT_SET_SECRET)
        return virt_set_secret(call, connection, domain);
    if (!domain || run_on_domain(call, domain) < 0)
        return virt_failure(connection, &call->error);
    if (virt_is_oversized(&call->info))
        return refuse(&call->error, REFUSAL_UNFIT, DOMAIN_OVERSIZED);
    if (call->verb != VIRT_REDEFINE)
        return 0;

    /* libvirt has no compare-and-swap. Reading again right before writing is the nearest thing. */
    if (!streq_ptr(call->info.stored_xml, call->expected))
        return refuse(&call->error, REFUSAL_BUSY,
                      "somebody else changed the definition meanwhile; try again");
    return define(connection, call->text) < 0 ? virt_failure(connection, &call->error) : 0;
}

void virt_call_run(VirtCall *call, virConnectPtr connection) {
    if (!connection) {
        error_add(&call->error, "nsevd cannot reach libvirt; check 'systemctl status libvirtd'");
        call->result = -ENOTCONN;
        return;
    }

    call->result = run(call, connection);
    if (call->verb == VIRT_INSPECT && call->result == REFUSAL_NOT_FOUND) {
        free(call->info.stored_xml);
        free(call->info.managed_name);
        call->info = (VirtInfo){.state = VIRT_ABSENT};
        call->result = 0;
    }
}
