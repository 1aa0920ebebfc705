/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/core/event-log.h"

#include "daemon/core/log.h"
#include "lib/base/text.h"

void event_log_add(Core *core, Event *event) {
    _cleanup_(error_done) Error error = {0};

    int r = events_add(core->ledger, event, &error);
    if (r != 0) {
        log_result_about(LOG_ERR, (LogSubject){event->uuid, event->name, NULL}, &error, r,
                         "cannot record the event \"%s\"", event->kind);
        event->sequence = 0;
    }
}

void event_log_guest(Core *core, const Guest *guest, const char *kind, const char *format, ...) {
    _cleanup_free_ char *raw = TEXT_FORMAT_REST(format), *detail = text_escape(raw);

    log_about(LOG_NOTICE, (LogSubject){guest->uuid.text, guest->name, kind}, "%s: %s", kind,
              detail ? detail : "");
    event_log_add(core, &(Event){.kind = kind,
                                 .uuid = guest->uuid.text,
                                 .name = guest->name,
                                 .tenant = guest->tenant,
                                 .detail = detail});
}

void event_log_refusal(Core *core, const Domain *domain, int r, const Error *error) {
    _cleanup_free_ char *reasons = error_text(error, r, "\n");

    log_result_about(r < 0 ? LOG_ERR : LOG_NOTICE, (LogSubject){domain->uuid.text, domain->name, "refused"},
                     error, r, "not admitted");
    core->counters.refusals[r > 0 && r < _REFUSAL_MAX ? r : 0]++;
    event_log_add(core, &(Event){.kind = "refused",
                                 .uuid = domain->uuid.text,
                                 .name = domain->name,
                                 .tenant = domain->request.tenant,
                                 .detail = reasons,
                                 .error = result_to_error_name(r)});
}
