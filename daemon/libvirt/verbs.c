/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/libvirt/verbs.h"

#include <libvirt/libvirt-qemu.h>
#include <libvirt/virterror.h>

#include "daemon/libvirt/channel.h"
#include "daemon/libvirt/failure.h"
#include "lib/base/paths.h"

#define FAILED (-1)

DEFINE_CLEANUP(virDomainPtr, virDomainFree)

/* Like the libvirt calls that they wrap, the functions from here on fail with -1. */

static int list(virConnectPtr connection, DomainList *ret) {
    _cleanup_free_ virDomainPtr *domains = NULL;
    int count = virConnectListAllDomains(connection, &domains, 0);

    for (int i = 0; i < count; i++) {
        char uuid[VIR_UUID_STRING_BUFLEN];

        /* Number 0 is Xen's dom0, in which we run. */
        if (virDomainGetID(domains[i]) != 0 && virDomainGetUUIDString(domains[i], uuid) == 0) {
            string_list_add(&ret->uuids, uuid);
            string_list_add(&ret->names, virDomainGetName(domains[i]));
        }
        virDomainFree(domains[i]);
    }
    return count < 0 ? FAILED : ret->uuids.failed || ret->names.failed ? -ENOMEM : 0;
}

static int describe(virConnectPtr connection, const LibvirtDriver *driver, HypervisorInfo *ret) {
    if (virConnectGetLibVersion(connection, &ret->version) < 0)
        return FAILED;
    ret->domain_capabilities =
        virConnectGetDomainCapabilities(connection, NULL, "x86_64", driver->machine, driver->domain_type, 0);
    return ret->domain_capabilities ? 0 : FAILED;
}

typedef struct Parameters {
    virTypedParameterPtr items;
    int count;
} Parameters;

static void parameters_done(Parameters *parameters) {
    virTypedParamsFree(parameters->items, parameters->count);
}

static char *take_string(Parameters *parameters, const char *name) {
    virTypedParameterPtr found =
        parameters->count > 0 ? virTypedParamsGet(parameters->items, parameters->count, name) : NULL;

    return found && found->type == VIR_TYPED_PARAM_STRING ? TAKE_PTR(found->value.s) : NULL;
}

static int get_certificates(virConnectPtr connection, Certificates *ret) {
    _cleanup_(parameters_done) Parameters got = {0};

    if (virNodeGetSEVInfo(connection, &got.items, &got.count, 0) < 0)
        return FAILED;
    *ret = (Certificates){take_string(&got, VIR_NODE_SEV_PDH), take_string(&got, VIR_NODE_SEV_CERT_CHAIN),
                          take_string(&got, VIR_NODE_SEV_CPU0_ID)};
    return 0;
}

static int get_measurement(virDomainPtr domain, Measurement *ret) {
    _cleanup_(parameters_done) Parameters got = {0};

    if (virDomainGetLaunchSecurityInfo(domain, &got.items, &got.count, 0) < 0)
        return FAILED;
    if ((ret->value = take_string(&got, VIR_DOMAIN_LAUNCH_SECURITY_SEV_MEASUREMENT))) {
        virTypedParamsGetUInt(got.items, got.count, VIR_DOMAIN_LAUNCH_SECURITY_SEV_API_MAJOR,
                              &ret->api_major);
        virTypedParamsGetUInt(got.items, got.count, VIR_DOMAIN_LAUNCH_SECURITY_SEV_API_MINOR,
                              &ret->api_minor);
        virTypedParamsGetUInt(got.items, got.count, VIR_DOMAIN_LAUNCH_SECURITY_SEV_BUILD_ID, &ret->build_id);
        virTypedParamsGetUInt(got.items, got.count, VIR_DOMAIN_LAUNCH_SECURITY_SEV_POLICY, &ret->policy);
    }
    return 0;
}

/* No address is given, so QEMU puts the secret in the area that the firmware reserves for it. */
static int set_secret(virDomainPtr domain, const SealedSecret *secret) {
    virTypedParameter parameters[] = {
        {VIR_DOMAIN_LAUNCH_SECURITY_SEV_SECRET_HEADER, VIR_TYPED_PARAM_STRING, {.s = secret->header}},
        {VIR_DOMAIN_LAUNCH_SECURITY_SEV_SECRET, VIR_TYPED_PARAM_STRING, {.s = secret->payload}},
    };

    return virDomainSetLaunchSecurityState(domain, parameters, ELEMENTSOF(parameters), 0);
}

static DomainState state_of(int state, int reason) {
    switch (state) {
    case VIR_DOMAIN_SHUTOFF:
        return DOMAIN_INACTIVE;
    case VIR_DOMAIN_PAUSED:
        return reason == VIR_DOMAIN_PAUSED_STARTING_UP ? DOMAIN_STARTING : DOMAIN_PAUSED;
    case VIR_DOMAIN_CRASHED: /* QEMU still runs, and keeps its resources */
    case VIR_DOMAIN_PMSUSPENDED:
        return DOMAIN_PAUSED;
    case VIR_DOMAIN_SHUTDOWN:
        return DOMAIN_STOPPING;
    default:
        return DOMAIN_RUNNING;
    }
}

static int read_stored_xml(virDomainPtr domain, char **ret) {
    int persistent = virDomainIsPersistent(domain);

    if (persistent <= 0)
        return persistent;
    *ret = virDomainGetXMLDesc(domain, VIR_DOMAIN_XML_INACTIVE | VIR_DOMAIN_XML_SECURE);
    return *ret ? 0 : FAILED;
}

static int read_saved_xml(virDomainPtr domain, char **ret) {
    int saved = virDomainHasManagedSaveImage(domain, 0);

    if (saved <= 0)
        return saved;
    *ret = virDomainManagedSaveGetXMLDesc(domain, 0);
    return *ret ? 0 : FAILED;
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

/* This waits for the domain's job, which a start or a reboot holds from its first hook to its last. */
static int await_start(virDomainPtr domain) {
    return virDomainMemoryStats(domain, &(virDomainMemoryStatStruct){0}, 1, 0) < 0 &&
                   virGetLastErrorCode() != VIR_ERR_OPERATION_INVALID
               ? FAILED
               : 0;
}

/* The domain may change between these calls, but then an event follows, and it is inspected again. */
static int inspect(virDomainPtr domain, const Call *call) {
    DomainInfo *info = call->inspect.ret;
    int state, reason;

    if (virDomainGetState(domain, &state, &reason, 0) < 0)
        return FAILED;
    if (state == VIR_DOMAIN_SHUTOFF && call->inspect.may_be_starting &&
        (await_start(domain) < 0 || virDomainGetState(domain, &state, &reason, 0) < 0))
        return FAILED;
    if (read_stored_xml(domain, &info->stored.xml) < 0) {
        if (!(info->stored_oversized = reply_was_too_large(domain)))
            return FAILED;
        read_name_if_managed(domain, &info->managed_name);
    }
    if (state != VIR_DOMAIN_SHUTOFF && !(info->live.xml = virDomainGetXMLDesc(domain, 0)) &&
        !(info->live_oversized = reply_was_too_large(domain)))
        return FAILED;
    info->state = state_of(state, reason);
    return call->inspect.with_saved && state == VIR_DOMAIN_SHUTOFF && info->stored.xml
               ? read_saved_xml(domain, &info->saved.xml)
               : 0;
}

static int define(virConnectPtr connection, const char *xml) {
    _cleanup_(virDomainFreep) virDomainPtr domain = virDomainDefineXML(connection, xml);

    return domain ? 0 : FAILED;
}

/* libvirt has no compare-and-swap. Reading again right before writing is the nearest thing. */
static int redefine(virDomainPtr domain, Call *call) {
    _cleanup_free_ char *present = NULL;

    if (read_stored_xml(domain, &present) < 0)
        return FAILED;
    if (!streq_ptr(present, call->define.expected))
        return refuse(&call->error, REFUSAL_BUSY,
                      "somebody else changed the definition meanwhile; try again");
    return define(virDomainGetConnect(domain), call->define.xml);
}

/* Disks, firmware variables and TPM state are the owner's data, and stay. */
static int undefine(virDomainPtr domain, const LibvirtDriver *driver, bool discard_saved_state) {
    unsigned flags = VIR_DOMAIN_UNDEFINE_KEEP_NVRAM | VIR_DOMAIN_UNDEFINE_KEEP_TPM;

    if (discard_saved_state)
        flags |= VIR_DOMAIN_UNDEFINE_MANAGED_SAVE | VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA |
                 VIR_DOMAIN_UNDEFINE_CHECKPOINTS_METADATA;
    return virDomainUndefineFlags(domain,
                                  driver->has_snapshots ? flags : flags & VIR_DOMAIN_UNDEFINE_MANAGED_SAVE);
}

static int cpu_time(void *domain, uint64_t *ret_nsec) {
    virDomainInfo info;

    if (virDomainGetInfo(domain, &info) < 0)
        return FAILED;
    *ret_nsec = info.cpuTime;
    return 0;
}

static int monitor(void *domain, const char *command, char **ret_reply) {
    return virDomainQemuMonitorCommand(domain, command, ret_reply, 0);
}

static int inquire(virDomainPtr domain, Call *call) {
    Inquiry *inquiry = call->inquiry;

    inquiry->monitor = monitor;
    inquiry->guest = domain;
    inquiry->cpu_time = cpu_time;
    inquiry->error = &call->error;
    inquiry->id = virDomainGetID(domain);
    return call->ask(inquiry);
}

static int run(Call *call, virConnectPtr connection, const LibvirtDriver *driver, virDomainPtr domain) {
    switch (call->verb) {
    case VERB_PING:
        return virConnectGetLibVersion(connection, &(unsigned long){0});
    case VERB_DESCRIBE:
        return describe(connection, driver, call->describe);
    case VERB_LIST:
        return list(connection, call->list);
    case VERB_GET_CERTIFICATES:
        return get_certificates(connection, call->certificates);
    case VERB_DEFINE:
        return define(connection, call->define.xml);
    case VERB_INSPECT:
        return inspect(domain, call);
    case VERB_REDEFINE:
        return redefine(domain, call);
    case VERB_UNDEFINE:
        return undefine(domain, driver, call->discard_saved_state);
    case VERB_SET_AUTOSTART:
        return virDomainSetAutostart(domain, call->autostart);
    case VERB_START_PAUSED:
        if (virDomainCreateWithFlags(domain, VIR_DOMAIN_START_PAUSED) < 0)
            return FAILED;
        call->domain_id = virDomainGetID(domain);
        return 0;
    case VERB_RESUME:
        return virDomainResume(domain);
    case VERB_SUSPEND:
        return virDomainSuspend(domain);
    case VERB_SHUTDOWN:
        return virDomainShutdown(domain);
    case VERB_REBOOT:
        return virDomainReboot(domain, 0);
    case VERB_RESET:
        return virDomainReset(domain, 0);
    case VERB_DESTROY:
        return call->domain_id == 0 || call->domain_id == virDomainGetID(domain) ? virDomainDestroy(domain)
                                                                                 : REFUSAL_CONFLICT;
    case VERB_INQUIRE:
        return inquire(domain, call);
    case VERB_GET_MEASUREMENT:
        return get_measurement(domain, call->measurement);
    case VERB_SET_SECRET:
        return set_secret(domain, call->secret);
    case VERB_ASK_GUEST:
        return channel_ask(domain, call->question, &call->error);
    default:
        return -EINVAL;
    }
}

int verb_run(Call *call, virConnectPtr connection, const LibvirtDriver *driver) {
    _cleanup_(virDomainFreep) virDomainPtr domain = NULL;

    if (!connection)
        return refuse(&call->error, REFUSAL_UNREACHABLE,
                      "nsevd cannot reach libvirt; check 'systemctl status libvirtd'");

    int r = call->verb >= VERB_INSPECT && !(domain = virDomainLookupByUUIDString(connection, call->uuid.text))
                ? FAILED
                : run(call, connection, driver, domain);
    if (r == FAILED)
        r = virt_failure(connection, &call->error);
    if (call->verb != VERB_INSPECT || r != REFUSAL_NOT_FOUND)
        return r;
    domain_info_done(call->inspect.ret);
    return 0;
}
