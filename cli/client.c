/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/client.h"

#include "lib/base/bus-json.h"
#include "lib/base/input.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/domain/domain.h"

#define QUERY_TIMEOUT_USEC (8 * UINT64_C(1000000))
#define JOB_TIMEOUT_USEC UINT64_MAX

typedef struct Client {
    sd_bus *bus;
    sd_bus_message *request;
} Client;

static void client_done(Client *client) {
    sd_bus_message_unref(client->request);
    sd_bus_close_unref(client->bus);
}

static int explain_failure(const sd_bus_error *failure, int r, Error *error) {
    const char *text = failure->message ? failure->message : strerror(-r);

    if (failure->name && startswith(failure->name, "org.nsev.Error.")) {
        for (const char *end; *text; text = end + (*end != '\0')) {
            end = strchrnul(text, '\n');
            error_add(error, "%.*s", (int)(end - text), text);
        }
        return result_from_error_name(failure->name);
    }
    if (sd_bus_error_has_names(failure, SD_BUS_ERROR_ACCESS_DENIED,
                               SD_BUS_ERROR_INTERACTIVE_AUTHORIZATION_REQUIRED))
        return refuse(error, REFUSAL_NOT_AUTHORIZED, "not authorised to change guests; run this as root");
    if (sd_bus_error_has_names(failure, SD_BUS_ERROR_UNKNOWN_METHOD, SD_BUS_ERROR_INVALID_ARGS,
                               SD_BUS_ERROR_NO_MEMORY, SD_BUS_ERROR_LIMITS_EXCEEDED)) {
        error_add(error, "nsevd could not take the call: %s", text);
        return -EIO;
    }
    return refuse(error, REFUSAL_UNREACHABLE, "cannot reach nsevd (%s); check 'systemctl status nsevd'",
                  text);
}

static int client_begin(Client *client, const char *method, Error *error) {
    int r = sd_bus_open_system(&client->bus);
    if (r < 0)
        return refuse(
            error, REFUSAL_UNREACHABLE,
            "cannot reach nsevd, as there is no system bus (%s); 'plan' and 'render' work without it if "
            "given --host-facts",
            strerror(-r));

    r = sd_bus_message_new_method_call(client->bus, &client->request, NSEV_BUS_NAME, NSEV_BUS_PATH,
                                       NSEV_BUS_INTERFACE, method);
    return r < 0 ? fault(error, r, "cannot make the call") : 0;
}

static int client_finish(Client *client, CallKind kind, json_t **ret, Error *error) {
    _cleanup_(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
    _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;

    int r = sd_bus_set_method_call_timeout(client->bus, QUERY_TIMEOUT_USEC);
    if (r >= 0 && kind == CALL_JOB)
        r = sd_bus_call_method(client->bus, NSEV_BUS_NAME, NSEV_BUS_PATH, "org.freedesktop.DBus.Peer", "Ping",
                               &failure, NULL, NULL);
    if (r >= 0)
        r = sd_bus_call(client->bus, client->request, kind == CALL_JOB ? JOB_TIMEOUT_USEC : 0, &failure,
                        &reply);
    if (r < 0)
        return explain_failure(&failure, r, error);

    r = bus_read_json(reply, ret);
    return r < 0 ? fault(error, r, "cannot read nsevd's answer") : 0;
}

int client_call(CallKind kind, const char *method, json_t **ret, Error *error, const char *types, ...) {
    _cleanup_(client_done) Client client = {0};
    va_list values;

    int r = client_begin(&client, method, error);
    if (r != 0)
        return r;

    va_start(values, types);
    r = sd_bus_message_appendv(client.request, types, values);
    va_end(values);
    if (r < 0)
        return refuse(error, REFUSAL_INVALID, "an argument is not UTF-8 text; check the terminal's encoding");
    return client_finish(&client, kind, ret, error);
}

static int append_domain(sd_bus_message *request, const char *xml, const char *source,
                         const RequestOptions *options) {
    int r = sd_bus_message_append(request, "s", xml);

    if (r >= 0)
        r = sd_bus_message_open_container(request, 'a', "{ss}");
    if (r >= 0)
        r = sd_bus_message_append(request, "{ss}", "source", source);
    for (RequestField field = 0; r >= 0 && field < _REQUEST_FIELD_MAX; field++)
        if (options->values[field])
            r = sd_bus_message_append(request, "{ss}", request_field_names[field], options->values[field]);
    return r < 0 ? r : sd_bus_message_close_container(request);
}

int client_call_with_domain(CallKind kind, const char *method, const Arguments *arguments, json_t **ret,
                            Error *error) {
    _cleanup_free_ char *xml = NULL, *source = text_escape(input_name(arguments->operands[0]));
    RequestOptions options = arguments_request(arguments);
    _cleanup_(domain_freep) Domain *domain = NULL;
    _cleanup_(client_done) Client client = {0};

    /* Read here too, so that a malformed file is called that whether or not nsevd is up. */
    int r = source ? input_read(arguments->operands[0], &xml, error) : -ENOMEM;
    if (r == 0)
        r = domain_parse_request(source, xml, &options, &domain, error);
    if (r == 0)
        r = client_begin(&client, method, error);
    if (r != 0)
        return r;

    r = append_domain(client.request, xml, source, &options);
    return r < 0 ? fault(error, r, "cannot make the call") : client_finish(&client, kind, ret, error);
}
