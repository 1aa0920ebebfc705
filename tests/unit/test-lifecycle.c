/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * nsevd's core against the four rules of docs/architecture.md, under seeded random sequences of every
 * command, hook, crash and restore. NSEV_MODEL_STEPS and NSEV_MODEL_SEED choose a longer run, or another.
 */

#include <ftw.h>
#include <inttypes.h>
#include <sqlite3.h>
#include <stdio.h>

#include "daemon/core/drain.h"
#include "daemon/core/host.h"
#include "daemon/core/job-adopt.h"
#include "daemon/core/job-start.h"
#include "daemon/core/job-stop.h"
#include "daemon/core/log.h"
#include "daemon/core/reconcile.h"
#include "daemon/core/reservation.h"
#include "daemon/core/setup.h"
#include "daemon/core/status.h"
#include "daemon/ledger/usage.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "tests/unit/model/clock.h"
#include "tests/unit/model/host.h"

#define STEPS_PER_SEED 5000
#define ASIDS 2
#define WINDOW_MIB 4096
#define COMMANDS_MAX 32

/* A command that is under way. */
typedef struct Command {
    bool busy;
    ModelDomain *domain;
    bool kills;
    bool own_key;
    char *xml;
    Submission submission;
    Reservation reservation;
} Command;

static ModelHost host;
static Core core;
static Command commands[COMMANDS_MAX];
static bool cordoned;
static char directory[64];
static uint64_t step, seed, checkpoints, promises_kept;

void log_about(_unused_ int priority, _unused_ LogSubject subject, _unused_ const char *format, ...) {
}

void log_result_about(_unused_ int priority, _unused_ LogSubject subject, _unused_ const Error *error,
                      _unused_ int r, _unused_ const char *format, ...) {
}

void log_rendering(_unused_ const Domain *domain, _unused_ const Admission *admission) {
}

static uint64_t pick(uint64_t sides) {
    return roll(&host.dice, sides);
}

static char *random_xml(const ModelDomain *domain, bool with_request, bool trusted) {
    return text_format(
        "<domain type=\"qemu\"><name>g%td</name><uuid>%s</uuid>%s%s%s<memory unit=\"MiB\">%d</memory>"
        "<os><type arch=\"x86_64\" machine=\"q35\">hvm</type><kernel>/k</kernel></os><on_reboot>restart</on_reboot></domain>",
        domain - host.domains, domain->uuid.text,
        with_request ? "<metadata><guest xmlns=\"" NSEV_NAMESPACE "\" l1=\"" : "",
        !with_request ? ""
        : trusted     ? "trusted"
                      : "untrusted",
        with_request ? "\"/></metadata>" : "", pick(3) ? 1024 : 1536);
}

static void command_done(Command *command) {
    command->domain->kills_ordered -= command->kills && command->domain->kills_ordered > 0;
    free(command->xml);
    candidate_done(&command->submission.candidate);
    error_done(&command->reservation.error);
    *command = (Command){0};
}

static void on_job_done(void *command, _unused_ const Job *job) {
    command_done(command);
}

static Command *command_new(ModelDomain *domain) {
    for (Command *command = commands; command < commands + COMMANDS_MAX; command++)
        if (!command->busy) {
            *command = (Command){true, domain, .own_key = pick(2)};
            command->xml = random_xml(domain, true, !command->own_key);
            command->submission =
                (Submission){&own_caller, "xml", command->xml, .to_keep = true, .userdata = command};
            return command;
        }
    return NULL;
}

static void on_reserved(void *userdata) {
    Command *command = userdata;
    const Guest *guest = &command->reservation.guest;

    if (command->reservation.result == 0 && command->reservation.standing) {
        const ModelDomain *domain = command->domain;

        /* A delete that is under way ends it, and so does a domain that runs without a request. */
        command->domain->standing =
            !task_find_job(&core, &guest->uuid) && (!domain->live || domain->mechanism != MECHANISM_NONE);
        command->domain->reserved_until_usec = 0;
    } else if (command->reservation.result == 0 && guest->state == GUEST_RESERVED && !command->domain->live) {
        command->domain->reserved_until_usec = guest->expires_usec;
        command->domain->reserved_own_key = command->own_key;
    }
    command_done(command);
}

static void reserve(Command *command) {
    command->reservation = (Reservation){&command->submission, 1 + pick(60), on_reserved, .userdata = command,
                                         .standing = pick(4) == 0};
    reservation_request(&core, &command->reservation);
}

static JobOrder order_for(Command *command) {
    return (JobOrder){own_caller, command->domain->uuid, .done = on_job_done, .userdata = command};
}

static void on_read(void *userdata) {
    _cleanup_(error_done) Error error = {0};
    Command *command = userdata;
    Candidate *candidate = &command->submission.candidate;
    JobOrder order = order_for(command);

    require(candidate->result == 0);
    bool run = pick(3) > 0, paused = run && pick(5) == 0;
    if (job_create(&core, &order, candidate, run, paused, &error) != 0)
        command_done(command);
}

static void define_or_create(Command *command) {
    command->submission.done = on_read;
    submission_read(&core, &command->submission);
}

/* As daemon/bus/guests.c does. */
static int stop_or_delete(Command *command, const Guest *guest, JobOrder *order, Error *error) {
    bool stop = pick(2);

    command->domain->reserved_until_usec = 0;
    command->domain->standing &= stop;
    if ((stop ? reservation_stop : reservation_cancel)(&core, guest, error) == 0)
        return REFUSAL_NOT_FOUND;
    command->kills = pick(3) > 0;
    command->domain->kills_ordered += command->kills;
    return stop ? job_stop(&core, order, command->kills, 5 * (unsigned)pick(2), error)
                : job_delete(&core, order, command->kills, error);
}

static int act_on_guest(Command *command, Error *error) {
    static const RequestOptions options[] = {{{[REQUEST_L1] = "trusted"}}, {{[REQUEST_L1] = "untrusted"}}};
    ModelDomain *domain = command->domain;
    JobOrder order = order_for(command);
    uint64_t action = pick(12);
    Guest guest;

    if (action < 2)
        return action == 0 ? job_adopt(&core, &order, &options[pick(2)], true, error)
                           : job_adopt(&core, &order, NULL, false, error);

    int r = status_find_guest(&core, domain->uuid.text, true, &guest, error);
    if (r != 0)
        return r;
    if (action < 6)
        return job_start(&core, &order, pick(5) == 0, error);
    if (action < 7)
        return job_resume(&core, &order, 0, error);
    if (action < 11)
        return stop_or_delete(command, &guest, &order, error);
    if (reservation_renew(&core, &guest, 1 + pick(60), error) == 0 && domain->reserved_until_usec > 0)
        domain->reserved_until_usec = guest.expires_usec;
    return REFUSAL_NOT_FOUND;
}

static void on_drained(_unused_ void *userdata, _unused_ int r, _unused_ const Error *error,
                       _unused_ const StringList *remaining) {
}

static void act_on_host(void) {
    _cleanup_(error_done) Error error = {0};
    uint64_t action = pick(12);

    if (action == 0)
        cordoned |= drain_begin(&core, &(DrainOrder){"drain", 2, .done = on_drained}, &error) == 0;
    else if (action == 1)
        reconcile_now(&core);
    else if (action == 2)
        require(host_reload_policy(&core, &error) == 0);
    else
        require(host_set_cordon(&core, (cordoned = action == 3) ? "" : NULL, &error) == 0);
}

static void use_nsevctl(ModelDomain *domain) {
    _cleanup_(error_done) Error error = {0};
    Command *command = command_new(domain);
    uint64_t action = pick(10);

    if (command && action < 2)
        reserve(command);
    else if (command && action < 4)
        define_or_create(command);
    else if (command && act_on_guest(command, &error) != 0)
        command_done(command);
}

static void use_virsh(ModelDomain *domain) {
    _cleanup_free_ char *xml = random_xml(domain, pick(5) > 0, pick(2));
    uint64_t action = pick(14);

    if (action < 2) {
        model_define(&host, domain, xml, pick(4) > 0);
    } else if (action < 3) {
        model_undefine(domain);
    } else if (action < 8) {
        model_start(&host, domain, pick(4) > 0);
    } else if (action < 9) {
        model_set_state(domain, DOMAIN_RUNNING, DOMAIN_PAUSED);
    } else if (action < 10) {
        model_set_state(domain, DOMAIN_PAUSED, DOMAIN_RUNNING);
    } else if (domain->state > DOMAIN_STARTING) { /* it is destroyed, powers off or reboots */
        domain->rebooted = action == 10;
        model_end(&host, domain);
    }
}

/* The granule is a setting, and may be another each time. */
static void start_nsevd(void) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_free_ char *facts = text_format(
        "{\"format\": 1, \"stack\": \"nsev\", \"nested\": true, \"l1\": {\"variant\": \"sev-snp\"}, \"rmp_mib\": 65536,"
        "\"virtualization\": {\"variants\": [\"sev-snp\"], \"asid_max\": %d, \"asid_min_sev\": %d, \"memory_mib\": 32768},"
        "\"passthrough\": {\"memory_mib\": 32768, \"gpa_granule_mib\": %d, \"gpa_windows\": [{\"base\": \"0x100000000\", \"size_mib\": %d}]}}",
        ASIDS, ASIDS + 1, pick(2) ? 512 : 1024, WINDOW_MIB);

    require(file_replace("facts.json", facts) == 0 && file_replace("settings.json", "{\"format\": 1}") == 0 &&
            file_replace("policy.json", default_policy_text) == 0);
    core = (Core){.options = {"facts.json", "policy.json", "settings.json", directory, directory, true},
                  .submit = model_submit,
                  .worker = &host};
    host.core = &core;
    require(host_load(&core, &error) == 0 && core_open(&core, "boot", &error) == 0 && core_start(&core) == 0);
    require(!cordoned || core.cordon);
    cordoned = core.cordon;
}

/* Nothing that closing does reaches the ledger, so this is as good as a crash. */
static void kill_nsevd(void) {
    core_close(&core);
    model_forget_nsevd(&host);
    model_forget_timers();
    for (size_t i = 0; i < COMMANDS_MAX; i++)
        if (commands[i].busy)
            command_done(&commands[i]);
}

static void back_up(void) {
    sqlite3 *db;

    unlink("backup.db");
    require(sqlite3_open("ledger.db", &db) == SQLITE_OK &&
            sqlite3_exec(db, "VACUUM INTO 'backup.db'", NULL, NULL, NULL) == SQLITE_OK);
    sqlite3_close(db);
}

static void lose_ledger(void) {
    if (pick(4) == 0 || rename("backup.db", "ledger.db") < 0)
        require(file_replace(
                    "ledger.db",
                    "This is no database, though it is long enough to be taken for the header of one.") == 0);
    for (size_t i = 0; i < DOMAINS; i++) {
        host.domains[i].reserved_until_usec = 0;
        host.domains[i].standing = false;
    }
}

static void break_something(void) {
    uint64_t action = pick(10);

    if (action < 3) {
        back_up();
    } else if (action < 5) {
        host.connection_lost |= host.connected;
        host.libvirt_is_up = host.connected = false;
    } else {
        kill_nsevd();
        if (action < 7)
            lose_ledger();
    }
}

/* Rule 2, of what really runs. It holds at every step. */
static void check_nothing_is_given_twice(void) {
    RangeSet taken = {0};
    unsigned asids = 0;

    for (const ModelDomain *domain = host.domains; domain < host.domains + DOMAINS; domain++) {
        asids += domain->live && domain->mechanism == MECHANISM_VIRTUALIZATION;
        for (size_t i = 0; domain->live && i < domain->ranges.count; i++) {
            require(!range_set_overlaps(&taken, domain->ranges.items[i]));
            taken.items[taken.count++] = domain->ranges.items[i];
        }
    }
    require(asids <= ASIDS);
}

/* Returns what the guest ought to hold. */
static Amounts check_guest(const ModelDomain *domain) {
    static const GuestState states[] = {[DOMAIN_RUNNING] = GUEST_RUNNING, [DOMAIN_PAUSED] = GUEST_PAUSED};
    _cleanup_free_ char *file = text_format("%s/guests/%s.cfg", directory, domain->uuid.text);
    bool defined = domain->stored && strstr(domain->stored, NSEV_NAMESPACE);
    bool active = domain->live && (defined || domain->mechanism != MECHANISM_NONE);
    _cleanup_(guest_status_done) GuestStatus status = {.state = GUEST_DEFINED};
    _cleanup_(error_done) Error error = {0};
    Amounts held = {0};
    Guest guest;

    bool known = status_find_guest(&core, domain->uuid.text, true, &guest, &error) == 0;
    require(!known || status_of_guest(&core, &own_caller, &guest, &status, &error) == 0);

    /* Rule 4, and that a guest without its protection does not go on. */
    if (active) {
        require(known && status.state == states[domain->state] &&
                guest.protection.choice.mechanism == domain->mechanism);
        require(status.ranges.count == domain->ranges.count &&
                memcmp(status.ranges.items, domain->ranges.items, status.ranges.count * sizeof(Range)) == 0);
        require((guest.confirmation == CONFIRMATION_CONFIRMED) ==
                (domain->mechanism != MECHANISM_NONE && !domain->lies));
        require(!domain->lies || domain->state == DOMAIN_PAUSED);
    } else if (status.state == GUEST_RESERVED) {
        require(guest.expires_usec > model_now_usec() - USEC_PER_SEC);
    } else {
        require(status.state == GUEST_DEFINED && known == defined);
    }
    require(file_is_absent(file) == !(domain->live && domain->ranges.count > 0));

    if (!active && (domain->standing || model_now_usec() < domain->reserved_until_usec)) {
        require(status.state == GUEST_RESERVED);
        promises_kept++;
    }
    if (status.state != GUEST_DEFINED) {
        held.of[POOL_ASID_ES_SNP] = guest.protection.choice.mechanism == MECHANISM_VIRTUALIZATION;
        held.of[POOL_GPA] = range_set_size(&status.ranges);
    }
    return held;
}

static bool is_at_rest(void) {
    return core.link == LINK_UP && !core.comparison_due && TAILQ_EMPTY(&core.tasks) &&
           core.deferred_syncs.count == 0 && TAILQ_EMPTY(&core.reservations) && !core.drain;
}

/* Once nothing fails any more, the ledger comes to say what is true, and nothing has leaked. */
static void check_at_rest(void) {
    _cleanup_(error_done) Error error = {0};
    _cleanup_(usage_done) Usage usage = {0};
    uint64_t asids = 0, gpa = 0;

    host.calm = host.libvirt_is_up = true;
    if (!host.core)
        start_nsevd();
    for (int turns = 0;; turns++) {
        require(turns < 10000);
        core_end_turn(&core);
        if (model_progress(&host) || model_run_next_timer(0))
            continue;
        if (is_at_rest())
            break;
        model_run_next_timer(1);
    }
    host.calm = false;

    for (size_t i = 0; i < DOMAINS; i++) {
        Amounts held = check_guest(&host.domains[i]);

        asids += held.of[POOL_ASID_ES_SNP];
        gpa += held.of[POOL_GPA];
    }
    require(ledger_read_usage(core.ledger, &(Uuid){0}, "", &usage, &error) == 0);
    require(usage.used.of[POOL_ASID_ES_SNP] == asids && usage.used.of[POOL_GPA] == gpa);
    checkpoints++;
}

static void take_step(void) {
    ModelDomain *domain = &host.domains[pick(DOMAINS)];
    uint64_t action = pick(1000);

    if (action < 700 && model_progress(&host))
        return;
    host.libvirt_is_up |= action >= 940 && action < 975;
    if (action >= 996)
        check_at_rest();
    else if (!host.core)
        action % 4 == 0 ? start_nsevd() : use_virsh(domain);
    else if (action >= 988)
        break_something();
    else if (action >= 975)
        act_on_host();
    else if (action >= 940)
        model_run_next_timer(2);
    else if (action % 2 == 0)
        use_nsevctl(domain);
    else if (host.libvirt_is_up)
        use_virsh(domain);
}

static int remove_entry(const char *path, _unused_ const struct stat *status, _unused_ int type,
                        _unused_ struct FTW *walk) {
    return remove(path);
}

static void run_seed(void) {
    /* In memory, since it syncs thousands of times. */
    require(TEXT_COPY(directory, "/dev/shm/nsev-model-XXXXXX") && mkdtemp(directory));
    require(chdir(directory) == 0 && directory_ensure("guests") == 0);

    host = (ModelHost){{{(unsigned short)seed, (unsigned short)(seed >> 16)}},
                       .runtime_dir = directory,
                       .libvirt_is_up = true,
                       .launches = host.launches,
                       .vetoes = host.vetoes};
    cordoned = false;
    for (size_t i = 0; i < DOMAINS; i++)
        snprintf(host.domains[i].uuid.text, sizeof(Uuid), "00000000-0000-4000-8000-%012zu", i);
    for (step = 0; step < STEPS_PER_SEED; step++) {
        take_step();
        if (host.core)
            core_end_turn(&core);
        check_nothing_is_given_twice();
        require(host.kills_unasked == 0); /* rule 3 */
    }
    check_at_rest();

    kill_nsevd();
    for (size_t i = 0; i < DOMAINS; i++) {
        free(host.domains[i].stored);
        free(host.domains[i].live);
    }
    require(nftw(directory, remove_entry, 4, FTW_DEPTH) == 0);
}

static uint64_t from_environment(const char *name, uint64_t fallback) {
    const char *text = getenv(name);

    require(!text || text_to_uint64(text, 10, &fallback));
    return fallback;
}

static void test_the_four_rules_hold(_unused_ void **state) {
    uint64_t first = from_environment("NSEV_MODEL_SEED", 1),
             steps = from_environment("NSEV_MODEL_STEPS", 30000);

    for (seed = first; seed < first + DIV_ROUND_UP(steps, STEPS_PER_SEED); seed++)
        run_seed();
    print_message("%" PRIu64 " steps: %" PRIu64 " launches, %" PRIu64 " vetoes, %" PRIu64
                  " checks at rest, with %" PRIu64 " reservations\n",
                  steps, host.launches, host.vetoes, checkpoints, promises_kept);
    assert_true(host.launches > steps / 200 && host.vetoes > 0 && promises_kept > 0);
}

static int say_where(_unused_ void **state) {
    print_message("it ended at step %" PRIu64 " of seed %" PRIu64 "\n", step, seed);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test_teardown(test_the_four_rules_hold, say_where)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
