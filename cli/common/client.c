/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/common/client.h"

#include <fcntl.h>
#include <systemd/sd-bus.h>

#include "cli/common/shared-options.h"
#include "lib/base/clock.h"
#include "lib/base/input.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/domain/domain.h"

static int read_basic(sd_bus_message *message, char type, json_t **ret) {
    union {
        const char *string;
        int64_t integer;
        int boolean;
    } value;

    if (type != 's' && type != 'x' && type != 'b')
        return -EBADMSG;

    int r = sd_bus_message_read_basic(message, type, &value);
    if (r <= 0)
        return r < 0 ? r : -EBADMSG;
    *ret = type == 's'   ? json_string(value.string)
           : type == 'x' ? json_integer(value.integer)
                         : json_boolean(value.boolean);
    return *ret ? 0 : -ENOMEM;
}

static int bus_read_json(sd_bus_message *message, json_t **ret);

static int read_item(sd_bus_message *message, json_t *container) {
    const char *key = NULL;
    json_t *value = NULL;
    int r;

    if (json_is_array(container)) {
        r = bus_read_json(message, &value);
        return r < 0 ? r : json_array_append_new(container, value) < 0 ? -ENOMEM : 0;
    }

    r = sd_bus_message_enter_container(message, 'e', "sv");
    if (r >= 0)
        r = sd_bus_message_read(message, "s", &key);
    if (r >= 0)
        r = bus_read_json(message, &value);
    if (r >= 0 && json_object_set_new(container, key, value) < 0)
        r = -ENOMEM;
    return r < 0 ? r : sd_bus_message_exit_container(message);
}

/* Reads a result of nsevd's. s, x and b become strings, integers and booleans, and a{sv} an object. */
static int bus_read_json(sd_bus_message *message, json_t **ret) {
    _cleanup_json_ json_t *value = NULL;
    const char *contents;
    char type;

    int r = sd_bus_message_peek_type(message, &type, &contents);
    if (r <= 0)
        return r < 0 ? r : -EBADMSG;
    if (type != 'a' && type != 'v')
        return read_basic(message, type, ret);

    if (type == 'a' && !(value = contents[0] == '{' ? json_object() : json_array()))
        return -ENOMEM;
    r = sd_bus_message_enter_container(message, type, contents);
    while (r >= 0 && (r = sd_bus_message_at_end(message, false)) == 0)
        r = type == 'v' ? bus_read_json(message, &value) : read_item(message, value);
    if (r >= 0)
        r = sd_bus_message_exit_container(message);
    if (r < 0)
        return r;
    *ret = TAKE_PTR(value);
    return 0;
}

#define JOB_TIMEOUT_USEC UINT64_MAX
#define NOT_TEXT "an argument is not UTF-8 text; check the terminal's encoding"

OPTION(host_option, "host", "[USER@]HOST",
       "Talk to nsevd on another host, through SSH; :PORT may follow the host");

uint64_t client_patience_sec = 8;

static sd_bus *bus;
static bool event_signalled;

void client_disconnect(void) {
    bus = sd_bus_close_unref(bus);
}

static int explain_failure(const sd_bus_error *failure, int r, Error *error) {
    const char *text = failure->message ? failure->message : strerror(-r);

    if (failure->name && startswith(failure->name, "org.nsev.Error.")) {
        if (!error->discard)
            string_list_say_lines(&error->reasons, text);
        return result_from_error_name(failure->name);
    }
    if (sd_bus_error_has_names(failure, SD_BUS_ERROR_ACCESS_DENIED,
                               SD_BUS_ERROR_INTERACTIVE_AUTHORIZATION_REQUIRED))
        return refuse(error, REFUSAL_NOT_AUTHORIZED, "the bus does not let you call nsevd; run this as root");
    if (sd_bus_error_has_names(failure, SD_BUS_ERROR_UNKNOWN_METHOD, SD_BUS_ERROR_INVALID_ARGS,
                               SD_BUS_ERROR_NO_MEMORY, SD_BUS_ERROR_LIMITS_EXCEEDED)) {
        error_add(error, "nsevd rejected the call: %s", text);
        return -EIO;
    }
    if (host_option.value)
        return refuse(
            error, REFUSAL_UNREACHABLE,
            "cannot reach nsevd on %.255s (%s); check that 'ssh' can log in, and run 'systemctl status nsevd' there",
            host_option.value, text);
    return refuse(error, REFUSAL_UNREACHABLE, "cannot reach nsevd (%s); check 'systemctl status nsevd'",
                  text);
}

/* sd-bus would read any other suffix as the name of a container, or silently ignore it. */
static bool is_host_and_port(const char *host) {
    const char *colon = strchr(*host == '[' ? strchrnul(host, ']') : host, ':');
    uint64_t port;

    return *host && colon != host && !strpbrk(host, "/" WHITESPACE) &&
           (!colon ||
            (colon[1] != '+' && text_to_uint64(colon + 1, 10, &port) && port > 0 && port <= UINT16_MAX));
}

int client_check_host(Error *error) {
    const char *host = host_option.value;

    return !host || is_host_and_port(host)
               ? 0
               : refuse(error, REFUSAL_INVALID, "--host takes [USER@]HOST[:PORT], not \"%.255s\"", host);
}

static int connect_bus(Error *error) {
    const char *host = host_option.value;

    int r = client_check_host(error);
    if (r != 0 || bus)
        return r;

    r = host ? sd_bus_open_system_remote(&bus, host) : sd_bus_open_system(&bus);
    if (r >= 0)
        return 0;
    if (host)
        return refuse(error, REFUSAL_INVALID, "--host takes [USER@]HOST[:PORT], not \"%.255s\" (%s)", host,
                      strerror(-r));
    return refuse(error, REFUSAL_UNREACHABLE, "cannot reach nsevd, as there is no system bus (%s)",
                  strerror(-r));
}

static int new_request(const char *method, sd_bus_message **ret, Error *error) {
    int r = connect_bus(error);
    if (r != 0)
        return r;

    r = sd_bus_message_new_method_call(bus, ret, NSEV_BUS_NAME, NSEV_BUS_PATH, NSEV_BUS_INTERFACE, method);
    if (r >= 0)
        r = sd_bus_message_set_allow_interactive_authorization(*ret, isatty(STDERR_FILENO));
    return r < 0 ? fault(error, r, "cannot make the call") : 0;
}

static int exchange(sd_bus_message *request, CallKind kind, sd_bus_message **ret, Error *error) {
    _cleanup_(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;

    int r = sd_bus_set_method_call_timeout(bus, client_patience_sec * USEC_PER_SEC);
    if (r >= 0 && kind == CALL_JOB)
        r = sd_bus_call_method(bus, NSEV_BUS_NAME, NSEV_BUS_PATH, "org.freedesktop.DBus.Peer", "Ping",
                               &failure, NULL, NULL);
    if (r >= 0)
        r = sd_bus_call(bus, request, kind == CALL_JOB ? JOB_TIMEOUT_USEC : 0, &failure, ret);
    return r < 0 ? explain_failure(&failure, r, error) : 0;
}

static int send_request(sd_bus_message *request, CallKind kind, json_t **ret, Error *error) {
    _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;

    int r = exchange(request, kind, &reply, error);
    if (r != 0)
        return r;

    r = bus_read_json(reply, ret);
    return r < 0 ? fault(error, r, "cannot read nsevd's answer") : 0;
}

static int append_domain(sd_bus_message *request, const char *text, const char *source) {
    RequestOptions options = request_from_options();

    int r = sd_bus_message_append(request, "s", text);
    if (r >= 0)
        r = sd_bus_message_open_container(request, 'a', "{ss}");
    if (r >= 0 && source)
        r = sd_bus_message_append(request, "{ss}", "source", source);
    for (RequestField field = 0; r >= 0 && field < _REQUEST_FIELD_MAX; field++)
        if (options.values[field])
            r = sd_bus_message_append(request, "{ss}", request_field_names[field], options.values[field]);
    return r < 0 ? r : sd_bus_message_close_container(request);
}

/* Also parses the XML, so that a malformed file is reported even if nsevd is down. */
static int read_xml(const char *path, char **ret_xml, char **ret_source, Error *error) {
    RequestOptions options = request_from_options();
    _cleanup_(domain_freep) Domain *domain = NULL;

    int r = (*ret_source = text_escape(input_name(path))) ? input_read(path, ret_xml, error) : -ENOMEM;
    if (r == 0)
        r = domain_parse_request(*ret_source, *ret_xml, &options, &domain, error);
    return r != 0 ? r : domain_check_size(*ret_source, domain, error);
}

int client_call_for(const DomainArgument *domain, CallKind kind, const char *method, json_t **ret,
                    Error *error, const char *types, ...) {
    _cleanup_free_ char *xml = NULL, *source = NULL;
    _cleanup_(sd_bus_message_unrefp) sd_bus_message *request = NULL;
    va_list values;

    int r = domain && domain->path ? read_xml(domain->path, &xml, &source, error) : 0;
    if (r == 0)
        r = new_request(method, &request, error);
    if (r != 0)
        return r;

    r = domain ? append_domain(request, xml ? xml : domain->guest, source) : 0;
    va_start(values, types);
    if (r >= 0)
        r = sd_bus_message_appendv(request, types, values);
    va_end(values);
    if (r < 0)
        return refuse(error, REFUSAL_INVALID, NOT_TEXT);
    return send_request(request, kind, ret, error);
}

int client_upload(const char *tenant, const char *name, uint64_t size, uint64_t offset, const Blob *data,
                  Error *error) {
    _cleanup_(sd_bus_message_unrefp) sd_bus_message *request = NULL;
    _cleanup_json_ json_t *result = NULL;

    int r = new_request("Upload", &request, error);
    if (r != 0)
        return r;
    r = sd_bus_message_append(request, "sstt", tenant, name, size, offset);
    if (r >= 0)
        r = sd_bus_message_append_array(request, 'y', data->bytes, data->size);
    return r < 0 ? fault(error, r, "cannot make the call")
                 : send_request(request, CALL_QUERY, &result, error);
}

int client_open_console(const char *guest, int *ret_fd, Error *error) {
    _cleanup_(sd_bus_message_unrefp) sd_bus_message *request = NULL, *reply = NULL;
    int fd;

    int r = new_request("OpenConsole", &request, error);
    if (r == 0 && sd_bus_message_append(request, "s", guest) < 0)
        r = refuse(error, REFUSAL_INVALID, NOT_TEXT);
    if (r != 0 || (r = exchange(request, CALL_JOB, &reply, error)) != 0)
        return r;

    /* The message owns its descriptor. */
    if ((r = sd_bus_message_read(reply, "h", &fd)) >= 0 && (*ret_fd = fcntl(fd, F_DUPFD_CLOEXEC, 3)) < 0)
        r = -errno;
    return r < 0 ? fault(error, r, "cannot read nsevd's answer") : 0;
}

int client_list_guests(json_t **ret, Error *error) {
    int r = client_call(CALL_QUERY, "ListPage", ret, error, "su", "", 0);

    while (r == 0 && json_object_get(*ret, "cursor")) {
        _cleanup_json_ json_t *page = NULL;

        r = client_call(CALL_QUERY, "ListPage", &page, error, "su", member_text(*ret, "cursor"), 0);
        json_object_del(*ret, "cursor");
        if (member_is_true(page, "stale"))
            json_object_del(*ret, "stale");
        if (r == 0 &&
            (json_array_extend(json_object_get(*ret, "guests"), json_object_get(page, "guests")) < 0 ||
             json_object_update_missing(*ret, page) < 0))
            r = -ENOMEM;
    }
    if (r != 0)
        json_decref(TAKE_PTR(*ret));
    return r;
}

int client_plan_result(json_t *plan, Error *error) {
    if (member_is_true(plan, "admitted"))
        return 0;
    FOREACH_ITEM (reason, plan, "reasons")
        error_add(error, "%s", json_string_value(reason));
    return result_from_error_name(member_text(plan, "error"));
}

static int on_event(_unused_ sd_bus_message *signal, _unused_ void *data, _unused_ sd_bus_error *error) {
    event_signalled = true;
    return 0;
}

int client_subscribe_events(Error *error) {
    int r = connect_bus(error);
    if (r != 0)
        return r;

    r = sd_bus_match_signal(bus, NULL, NSEV_BUS_NAME, NSEV_BUS_PATH, NSEV_BUS_INTERFACE, "Event", on_event,
                            NULL);
    return r < 0 ? fault(error, r, "cannot listen for events") : 0;
}

int client_wait_for_event(uint64_t timeout_usec, Error *error) {
    int r;

    while ((r = sd_bus_process(bus, NULL)) > 0 || (r == 0 && !event_signalled))
        if (r == 0 && (r = sd_bus_wait(bus, timeout_usec)) <= 0)
            break;
    event_signalled = false;
    return r < 0 ? refuse(error, REFUSAL_UNREACHABLE, "lost the system bus: %s", strerror(-r)) : 0;
}
