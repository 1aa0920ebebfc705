/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/libvirt/failure.h"

#include <libvirt/virterror.h>

static int result_of(int code, int origin, const char *message) {
    switch (code) {
    case VIR_ERR_INTERNAL_ERROR:
    case VIR_ERR_NO_SOURCE:
    case VIR_ERR_NO_TARGET:
        /* libvirt's XML parser reports many mistakes in the XML with these general codes. */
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
    /* A lost connection shows up under many error codes, so ask whether it is still alive. */
    return r < 0 && (!connection || virConnectIsAlive(connection) != 1) ? REFUSAL_UNREACHABLE : r;
}
