/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "tests/unit/model/host.h"

#include "daemon/core/hooks.h"
#include "daemon/core/job-start.h"
#include "daemon/core/reconcile.h"
#include "daemon/core/runtime-files.h"
#include "lib/base/file.h"
#include "tests/unit/model/clock.h"

static bool chance(ModelHost *host, uint64_t one_in) {
    return !host->calm && roll(&host->dice, one_in) == 0;
}

static void replace(char **place, const char *text) {
    char *copy = text ? strdup(text) : NULL;

    free(*place);
    *place = copy;
}

void model_submit(void *userdata, Call *call) {
    ModelHost *host = userdata;

    /* libvirt holds the domain still while it waits for a hook. */
    if (call->lane == LANE_HOOK) {
        call->work(call);
        call->done(call);
        return;
    }
    require(host->n_calls < CALLS_MAX);
    host->calls[host->n_calls++] = (__typeof__(host->calls[0])){.call = call};
}

void model_forget_nsevd(ModelHost *host) {
    host->core = NULL;
    host->n_calls = 0;
    host->connected = host->connection_lost = false;
    for (size_t i = 0; i < DOMAINS; i++) {
        host->domains[i].starter = NULL;
        host->domains[i].kills_ordered = 0;
    }
}

static void ignore(_unused_ void *userdata) {
}

static int ask(ModelHost *host, HookEvent event, const ModelDomain *domain, const char *xml, char **ret_xml) {
    HookQuestion question = {event, domain->uuid, {.xml = strdup(xml)}, .ready = ignore};
    _cleanup_(error_done) Error error = {0};
    int r = REFUSAL_UNREACHABLE;

    if (host->core) {
        hook_examine(host->core, &question);
        r = hook_answer(host->core, &question, ret_xml, &error);
    }
    candidate_done(&question.candidate);
    return r;
}

static bool has_request(const char *xml) {
    return xml && strstr(xml, NSEV_NAMESPACE);
}

void model_define(ModelHost *host, ModelDomain *domain, const char *xml, bool filtered) {
    _cleanup_free_ char *rendered = NULL;

    int r = filtered && has_request(xml) ? ask(host, HOOK_DEFINE, domain, xml, &rendered) : 0;
    if (r != 0 && r != REFUSAL_UNREACHABLE)
        return;
    replace(&domain->stored, rendered ? rendered : xml);
    /* A domain that runs already becomes the guest that was reserved. */
    if (domain->live && !has_request(domain->live) && has_request(xml)) {
        domain->reserved_until_usec = 0;
        domain->standing = false;
    }
    domain->state = MAX_OF(domain->state, DOMAIN_INACTIVE);
    domain->announced = true;
}

void model_undefine(ModelDomain *domain) {
    replace(&domain->stored, NULL);
    domain->state = domain->live ? domain->state : DOMAIN_ABSENT;
    domain->announced = true;
}

void model_set_state(ModelDomain *domain, DomainState from, DomainState to) {
    if (domain->state != from)
        return;
    domain->state = to;
    domain->announced = true;
}

static void finish_call(ModelHost *host, Call *call, int result) {
    /* Whatever it did, its answer can be lost. */
    call->result = call->verb == VERB_NONE || host->connected ? result : REFUSAL_UNREACHABLE;
    if (call->result != 0)
        error_add(&call->error, "the model refuses");
    if (call->work)
        call->work(call);
    for (size_t i = 0; i < host->n_calls; i++)
        host->calls[i].finished |= host->calls[i].call == call;
}

void model_end(ModelHost *host, ModelDomain *domain) {
    if (!domain->live)
        return;
    replace(&domain->live, NULL);
    domain->state = domain->stored ? DOMAIN_INACTIVE : DOMAIN_ABSENT;
    domain->announced = true;
    if (host->core && !chance(host, 10))
        hook_released(host->core, &domain->uuid);
    if (domain->starter)
        finish_call(host, TAKE_PTR(domain->starter), -EIO);
}

/* Rule 1, for every launch that gets past the hook. */
static void check_protection(const ModelDomain *domain) {
    bool promised = domain->reserved_own_key && model_now_usec() < domain->reserved_until_usec;

    if (!has_request(domain->live))
        return;
    require(domain->mechanism != MECHANISM_NONE);
    require(domain->mechanism == MECHANISM_VIRTUALIZATION ||
            (strstr(domain->live, "l1=\"trusted\"") && !promised));
}

static void read_ranges(const ModelHost *host, ModelDomain *domain) {
    _cleanup_free_ char *path = text_format("%s/guests/%s.cfg", host->runtime_dir, domain->uuid.text),
                        *text = NULL;

    domain->ranges.count = 0;
    if (domain->mechanism == MECHANISM_PASSTHROUGH)
        require(file_read_all(path, MIB, &text) == 0 && range_file_parse(text, &domain->ranges) &&
                domain->ranges.count > 0);
}

void model_start(ModelHost *host, ModelDomain *domain, bool filtered) {
    _cleanup_free_ char *rendered = NULL;

    if (domain->state != DOMAIN_INACTIVE)
        return;
    if (filtered && has_request(domain->stored) &&
        ask(host, HOOK_START, domain, domain->stored, &rendered) == 0 && rendered)
        model_define(host, domain, rendered, false);

    replace(&domain->live, domain->stored);
    require(domain->live);
    domain->state = DOMAIN_STARTING;
    domain->has_run = false;
    domain->id++;
    domain->mechanism = strstr(domain->live, "identity=rehearsal:passthrough")      ? MECHANISM_PASSTHROUGH
                        : strstr(domain->live, "identity=rehearsal:virtualization") ? MECHANISM_VIRTUALIZATION
                                                                                    : MECHANISM_NONE;
    domain->lies = domain->mechanism != MECHANISM_NONE && chance(host, 15);
    if (has_request(domain->live) && ask(host, HOOK_PREPARE, domain, domain->live, NULL) != 0) {
        host->vetoes++;
        model_end(host, domain);
        return;
    }
    check_protection(domain);
    read_ranges(host, domain);
}

static void finish_launch(ModelHost *host, ModelDomain *domain) {
    if (chance(host, 6)) { /* as when a disk is missing */
        model_end(host, domain);
        return;
    }
    host->launches++;
    if (has_request(domain->live))
        domain->reserved_until_usec = 0;
    else
        domain->standing = false;
    domain->has_run = !domain->starter;
    model_set_state(domain, DOMAIN_STARTING, domain->starter ? DOMAIN_PAUSED : DOMAIN_RUNNING);
    if (host->core && has_request(domain->live))
        hook_started(host->core, &domain->uuid);
    if (domain->starter) {
        domain->starter->domain_id = domain->id;
        finish_call(host, TAKE_PTR(domain->starter), 0);
    }
}

/* The model's QEMU knows only the question by which a rehearsal confirms, and whether its guest has run. */
static int answer_monitor(void *guest, const char *command, char **ret) {
    const ModelDomain *domain = guest;

    *ret = strstr(command, "identity")
               ? text_format("{\"return\": \"rehearsal:%s:sev-snp\"}",
                             mechanism_names[domain->lies ? MECHANISM_NONE : domain->mechanism])
           : strstr(command, "query-status")
               ? text_format("{\"return\": {\"status\": \"%s\"}}", domain->has_run ? "paused" : "prelaunch")
               : strdup("{}");
    return 0;
}

static int inquire(ModelDomain *domain, Call *call) {
    call->inquiry->monitor = answer_monitor;
    call->inquiry->guest = domain;
    return call->ask(call->inquiry);
}

static int change_state(ModelDomain *domain, DomainState from, DomainState to) {
    int r = domain->state == from ? 0 : REFUSAL_CONFLICT;

    model_set_state(domain, from, to);
    return r;
}

static int run_on_domain(ModelHost *host, ModelDomain *domain, Call *call) {
    switch (call->verb) {
    case VERB_INSPECT:
        call->inspect.ret->state = domain->state;
        replace(&call->inspect.ret->stored.xml, domain->stored);
        replace(&call->inspect.ret->live.xml, domain->live);
        return 0;
    case VERB_REDEFINE:
        if (!streq_ptr(domain->stored, call->define.expected))
            return REFUSAL_BUSY;
        /* fall through */
    case VERB_DEFINE:
        model_define(host, domain, call->define.xml, false);
        return 0;
    case VERB_UNDEFINE:
        if (!domain->stored)
            return domain->live ? REFUSAL_CONFLICT : REFUSAL_NOT_FOUND;
        model_undefine(domain);
        return 0;
    case VERB_RESUME:
        domain->has_run = true;
        return change_state(domain, DOMAIN_PAUSED, DOMAIN_RUNNING);
    case VERB_SUSPEND:
        return change_state(domain, DOMAIN_RUNNING, DOMAIN_PAUSED);
    case VERB_DESTROY:
        if (!domain->live || (call->domain_id != 0 && call->domain_id != domain->id))
            return REFUSAL_CONFLICT;
        host->kills_unasked += domain->has_run && domain->kills_ordered == 0;
        model_end(host, domain);
        return 0;
    case VERB_INQUIRE:
        return domain->live ? inquire(domain, call) : REFUSAL_CONFLICT;
    default: /* The guest takes its time over a shutdown. */
        return domain->live ? 0 : REFUSAL_CONFLICT;
    }
}

static void begin_call(ModelHost *host, Call *call) {
    ModelDomain *domain = NULL;
    int r = 0;

    for (size_t i = 0; i < DOMAINS; i++)
        domain = uuid_equal(&host->domains[i].uuid, &call->uuid) ? &host->domains[i] : domain;
    if (call->verb == VERB_CONNECT)
        host->connected = host->libvirt_is_up;

    if (call->verb == VERB_NONE || !host->connected) {
        r = 0;
    } else if (chance(host, 200)) {
        r = -EIO;
    } else if (call->verb == VERB_LIST) {
        for (size_t i = 0; i < DOMAINS; i++)
            if (host->domains[i].state != DOMAIN_ABSENT)
                string_list_add(&call->list->uuids, host->domains[i].uuid.text);
    } else if (domain && call->verb == VERB_START_PAUSED && domain->state == DOMAIN_INACTIVE) {
        domain->starter = call;
        model_start(host, domain, true);
        return;
    } else if (domain) {
        r = call->verb == VERB_START_PAUSED ? REFUSAL_CONFLICT : run_on_domain(host, domain, call);
    }
    finish_call(host, call, r);
}

/* libvirt makes every call that needs a job on a domain wait for its launch. */
static bool can_begin(const ModelHost *host, const Call *call) {
    for (size_t i = 0; call->verb > VERB_INSPECT && i < DOMAINS; i++)
        if (uuid_equal(&host->domains[i].uuid, &call->uuid) && host->domains[i].state == DOMAIN_STARTING)
            return false;
    return true;
}

static bool advance_call(ModelHost *host, size_t index) {
    Call *call = host->calls[index].call;

    if (host->calls[index].finished) {
        host->calls[index] = host->calls[--host->n_calls];
        call->done(call);
        return true;
    }
    if (host->calls[index].begun || !can_begin(host, call))
        return false;
    host->calls[index].begun = true;
    begin_call(host, call);
    return true;
}

static bool advance_domain(ModelHost *host, ModelDomain *domain) {
    if (domain->state == DOMAIN_STARTING && (!domain->announced || roll(&host->dice, 2))) {
        finish_launch(host, domain);
        return true;
    }
    if (!domain->announced)
        return false;
    if (host->connected && domain->rebooted)
        job_relaunch(host->core, &domain->uuid);
    if (host->connected)
        reconcile_domain_changed(host->core, &domain->uuid);
    domain->announced = domain->rebooted = false;
    return true;
}

bool model_progress(ModelHost *host) {
    size_t count = host->n_calls + DOMAINS + 1, first = roll(&host->dice, count);

    for (size_t i = 0; i < count; i++) {
        size_t at = (first + i) % count;

        if (at < DOMAINS ? advance_domain(host, &host->domains[at])
                         : at > DOMAINS && advance_call(host, at - DOMAINS - 1))
            return true;
        if (at == DOMAINS && host->connection_lost) {
            host->connection_lost = false;
            reconcile_connection_lost(host->core);
            return true;
        }
    }
    return false;
}
