/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/virt/attestation.h"

#include "lib/attest/launch-inputs.h"

typedef struct Parameters {
    virTypedParameterPtr items;
    int count;
} Parameters;

static void parameters_done(Parameters *parameters) {
    virTypedParamsFree(parameters->items, parameters->count);
}

static const struct {
    const char *field;
    const char *key;
} members[] = {
    {VIR_NODE_SEV_PDH, "pdh"},
    {VIR_NODE_SEV_CERT_CHAIN, "cert_chain"},
    {VIR_NODE_SEV_CPU0_ID, "cpu0_id"},
    {VIR_DOMAIN_LAUNCH_SECURITY_SEV_MEASUREMENT, "measurement"},
    {VIR_DOMAIN_LAUNCH_SECURITY_SEV_API_MAJOR, "api_major"},
    {VIR_DOMAIN_LAUNCH_SECURITY_SEV_API_MINOR, "api_minor"},
    {VIR_DOMAIN_LAUNCH_SECURITY_SEV_BUILD_ID, "build_id"},
    {VIR_DOMAIN_LAUNCH_SECURITY_SEV_POLICY, "policy"},
};

/* Replies with the object, and in it each of those members that libvirt gave. */
static int reply_with(VirtCall *call, json_t *object, const Parameters *parameters) {
    for (size_t i = 0; i < ELEMENTSOF(members) && parameters->count > 0; i++) {
        const virTypedParameter *found =
            virTypedParamsGet(parameters->items, parameters->count, members[i].field);

        if (found &&
            json_object_set_new(object, members[i].key,
                                found->type == VIR_TYPED_PARAM_STRING ? json_string(found->value.s)
                                                                      : json_integer(found->value.ui)) < 0)
            return -ENOMEM;
    }
    call->reply = json_dumps(object, JSON_COMPACT);
    return call->reply ? 0 : -ENOMEM;
}

int virt_get_platform(VirtCall *call, virConnectPtr connection) {
    _cleanup_(parameters_done) Parameters parameters = {0};
    _cleanup_json_ json_t *platform = json_object();

    if (virNodeGetSEVInfo(connection, &parameters.items, &parameters.count, 0) < 0)
        return virt_failure(connection, &call->error);
    return reply_with(call, platform, &parameters);
}

/* A failure that waiting will not mend goes in the record, in place of the measurement. */
static int get_measurement(virConnectPtr connection, virDomainPtr domain, json_t *record, Parameters *ret,
                           Error *error) {
    _cleanup_(error_done) Error cause = {0};

    if (json_object_get(record, "no_measurement") ||
        virDomainGetLaunchSecurityInfo(domain, &ret->items, &ret->count, 0) == 0)
        return 0;

    int r = virt_failure(connection, &cause);
    if (r == -ENOTCONN || r == REFUSAL_BUSY) {
        string_list_extend(&error->reasons, &cause.reasons);
        return r;
    }

    _cleanup_free_ char *text = error_text(&cause, r, "; ");
    return json_object_set_new(record, "no_measurement", json_string(text)) < 0 ? -ENOMEM : 0;
}

/* Files that were the same before QEMU read them as after they were hashed are what it launched. */
static int check_stamp(json_t *record, Error *problems) {
    const char *before = json_string_value(json_object_get(record, EXAMINE_STAMP));
    HexText now;

    if (!before)
        return 0;

    int r = launch_inputs_stamp(json_object_get(record, "inputs"), &now, problems);
    if (r == 0 && !streq(before, now.text))
        error_add(problems,
                  "the firmware, kernel or initrd has changed since the launch, so its hash may not be "
                  "that of what runs");
    json_object_del(record, EXAMINE_STAMP);
    return r;
}

int virt_examine(VirtCall *call, virConnectPtr connection, virDomainPtr domain) {
    _cleanup_json_ json_t *record = json_loads(call->text, 0, NULL);
    _cleanup_(parameters_done) Parameters parameters = {0};
    _cleanup_(error_done) Error unread = {0};

    if (!record || launch_inputs_add_files(json_object_get(record, "inputs"), &unread) == -ENOMEM ||
        check_stamp(record, &unread) != 0)
        return -ENOMEM;

    _cleanup_json_ json_t *problems = json_from_string_list(&unread.reasons);
    if (json_array_extend(json_object_get(record, "problems"), problems) < 0)
        return -ENOMEM;

    int r = get_measurement(connection, domain, record, &parameters, &call->error);
    return r != 0 ? r : reply_with(call, record, &parameters);
}

int virt_read_files(VirtCall *call) {
    _cleanup_json_ json_t *record = json_loads(call->text, 0, NULL);
    _cleanup_(error_done) Error unhashed = {0};
    json_t *path;
    size_t i;

    if (!record || launch_inputs_add_files(json_object_get(record, "inputs"), &unhashed) == -ENOMEM)
        return -ENOMEM;
    json_array_foreach (json_object_get(record, "files"), i, path)
        if (access(json_string_value(path), F_OK) < 0)
            string_list_add(&call->names, json_string_value(path));
    return reply_with(call, record, &(Parameters){0});
}

/* With no address given, QEMU takes that of the firmware's own area. */
int virt_set_secret(VirtCall *call, virConnectPtr connection, virDomainPtr domain) {
    _cleanup_json_ json_t *packet = json_loads(call->text, 0, NULL);
    virTypedParameter parameters[] = {
        {VIR_DOMAIN_LAUNCH_SECURITY_SEV_SECRET_HEADER, VIR_TYPED_PARAM_STRING, {0}},
        {VIR_DOMAIN_LAUNCH_SECURITY_SEV_SECRET, VIR_TYPED_PARAM_STRING, {0}},
    };

    if (json_unpack(packet, "{s:s, s:s}", "header", &parameters[0].value.s, "payload",
                    &parameters[1].value.s) < 0)
        return -ENOMEM;
    return virDomainSetLaunchSecurityState(domain, parameters, ELEMENTSOF(parameters), 0) < 0
               ? virt_failure(connection, &call->error)
               : 0;
}
