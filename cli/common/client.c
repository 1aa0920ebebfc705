/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"

#include "cli/common/output.h"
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

static struct {
    const char *host;
    sd_bus *bus;
} remote;

void client_use_host(const char *host) {
    remote.host = host;
}

void client_disconnect(void) {
    remote.bus = sd_bus_close_unref(remote.bus);
}

static void client_done(Client *client) {
    sd_bus_message_unref(client->request);
    if (client->bus != remote.bus)
        sd_bus_close_unref(client->bus);
}

static int explain_failure(const sd_bus_error *failure, int r, Error *error) {
    const char *text = failure->message ? failure->message : strerror(-r);

    if (failure->name && startswith(failure->name, "org.nsev.Error.")) {
        string_list_say_lines(&error->reasons, text);
        return result_from_error_name(failure->name);
    }
    if (sd_bus_error_has_names(failure, SD_BUS_ERROR_ACCESS_DENIED,
                               SD_BUS_ERROR_INTERACTIVE_AUTHORIZATION_REQUIRED))
        return refuse(error, REFUSAL_NOT_AUTHORIZED, "the bus does not let you call nsevd; run this as root");
    if (sd_bus_error_has_names(failure, SD_BUS_ERROR_UNKNOWN_METHOD, SD_BUS_ERROR_INVALID_ARGS,
                               SD_BUS_ERROR_NO_MEMORY, SD_BUS_ERROR_LIMITS_EXCEEDED)) {
        error_add(error, "nsevd could not take the call: %s", text);
        return -EIO;
    }
    if (remote.host)
        return refuse(
            error, REFUSAL_UNREACHABLE,
            "cannot reach nsevd on %.255s (%s); check that 'ssh' gets there, and 'systemctl status nsevd' there",
            remote.host, text);
    return refuse(error, REFUSAL_UNREACHABLE, "cannot reach nsevd (%s); check 'systemctl status nsevd'",
                  text);
}

/* sd-bus takes anything else for a container on that host, or ignores it and reaches the host itself. */
static bool is_host_and_port(const char *host) {
    const char *colon = strchr(*host == '[' ? strchrnul(host, ']') : host, ':');
    uint64_t port;

    return *host && colon != host && !strpbrk(host, "/" WHITESPACE) &&
           (!colon ||
            (colon[1] != '+' && text_to_uint64(colon + 1, 10, &port) && port > 0 && port <= UINT16_MAX));
}

static int client_connect(Client *client, Error *error) {
    if (remote.host) {
        int r = remote.bus                       ? 0
                : !is_host_and_port(remote.host) ? -EINVAL
                                                 : sd_bus_open_system_remote(&remote.bus, remote.host);

        client->bus = remote.bus;
        return r < 0 ? refuse(error, REFUSAL_INVALID, "--host takes [USER@]HOST[:PORT], not \"%.255s\" (%s)",
                              remote.host, strerror(-r))
                     : 0;
    }

    int r = sd_bus_open_system(&client->bus);
    if (r < 0)
        return refuse(
            error, REFUSAL_UNREACHABLE,
            "cannot reach nsevd, as there is no system bus (%s); 'plan' and 'render' work without it if "
            "given --host-facts",
            strerror(-r));
    return 0;
}

static int client_begin(Client *client, const char *method, Error *error) {
    int r = client_connect(client, error);
    if (r != 0)
        return r;

    r = sd_bus_message_new_method_call(client->bus, &client->request, NSEV_BUS_NAME, NSEV_BUS_PATH,
                                       NSEV_BUS_INTERFACE, method);
    if (r >= 0)
        r = sd_bus_message_set_allow_interactive_authorization(client->request, isatty(STDERR_FILENO));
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

static int append_options(sd_bus_message *request, const char *source, const Arguments *arguments) {
    int r = sd_bus_message_open_container(request, 'a', "{ss}");

    if (r >= 0 && source)
        r = sd_bus_message_append(request, "{ss}", "source", source);
    for (RequestField field = 0; r >= 0 && field < _REQUEST_FIELD_MAX; field++)
        if (arguments->options[field])
            r = sd_bus_message_append(request, "{ss}", request_field_names[field], arguments->options[field]);
    return r < 0 ? r : sd_bus_message_close_container(request);
}

/* What goes before a call's own values, for the methods that take a request. */
typedef struct Subject {
    const char *text;
    const char *source;
    const Arguments *arguments;
} Subject;

static int call(CallKind kind, const char *method, const Subject *subject, json_t **ret, Error *error,
                const char *types, va_list values) {
    _cleanup_(client_done) Client client = {0};

    int r = client_begin(&client, method, error);
    if (r != 0)
        return r;

    if (subject && (r = sd_bus_message_append(client.request, "s", subject->text)) >= 0)
        r = append_options(client.request, subject->source, subject->arguments);
    if (r >= 0)
        r = sd_bus_message_appendv(client.request, types, values);
    if (r < 0)
        return refuse(error, REFUSAL_INVALID, "an argument is not UTF-8 text; check the terminal's encoding");
    return client_finish(&client, kind, ret, error);
}

int client_call(CallKind kind, const char *method, json_t **ret, Error *error, const char *types, ...) {
    va_list values;

    va_start(values, types);
    int r = call(kind, method, NULL, ret, error, types, values);
    va_end(values);
    return r;
}

int client_call_with_options(CallKind kind, const char *method, const char *subject,
                             const Arguments *arguments, json_t **ret, Error *error, const char *types, ...) {
    va_list values;

    va_start(values, types);
    int r = call(kind, method, &(Subject){subject, NULL, arguments}, ret, error, types, values);
    va_end(values);
    return r;
}

int client_call_with_domain(CallKind kind, const char *method, const Arguments *arguments, json_t **ret,
                            Error *error, const char *types, ...) {
    _cleanup_free_ char *xml = NULL, *source = text_escape(input_name(arguments->operands[0]));
    RequestOptions options = arguments_request(arguments);
    _cleanup_(domain_freep) Domain *domain = NULL;
    va_list values;

    /* Read here too, so that a malformed file is called that whether or not nsevd is up. */
    int r = source ? input_read(arguments->operands[0], &xml, error) : -ENOMEM;
    if (r == 0)
        r = domain_parse_new(source, xml, &options, &domain, error);
    if (r != 0)
        return r;

    va_start(values, types);
    r = call(kind, method, &(Subject){xml, source, arguments}, ret, error, types, values);
    va_end(values);
    return r;
}

int client_plan_result(json_t *plan, Error *error) {
    json_t *reason;
    size_t i;

    if (member_is_true(plan, "admitted"))
        return 0;
    json_array_foreach (json_object_get(plan, "reasons"), i, reason)
        error_add(error, "%s", json_string_value(reason));
    return result_from_error_name(member_text(plan, "error"));
}

struct ClientWatch {
    Client client;
    bool heard;
};

void client_watch_free(ClientWatch *watch) {
    client_done(&watch->client);
    free(watch);
}

static int on_event(_unused_ sd_bus_message *signal, void *watch, _unused_ sd_bus_error *error) {
    ((ClientWatch *)watch)->heard = true;
    return 0;
}

int client_watch_events(ClientWatch **ret, Error *error) {
    ClientWatch *watch = *ret = calloc(1, sizeof(ClientWatch));

    int r = watch ? client_begin(&watch->client, "Events", error) : -ENOMEM;
    if (r != 0)
        return r;
    r = sd_bus_match_signal(watch->client.bus, NULL, NSEV_BUS_NAME, NSEV_BUS_PATH, NSEV_BUS_INTERFACE,
                            "Event", on_event, watch);
    return r < 0 ? fault(error, r, "cannot listen for events") : 0;
}

int client_watch_wait(ClientWatch *watch, Error *error) {
    int r;

    while ((r = sd_bus_process(watch->client.bus, NULL)) > 0 || (r == 0 && !watch->heard))
        if (r == 0 && (r = sd_bus_wait(watch->client.bus, UINT64_MAX)) < 0)
            break;
    watch->heard = false;
    return r < 0 ? refuse(error, REFUSAL_UNREACHABLE, "lost the system bus: %s", strerror(-r)) : 0;
}
