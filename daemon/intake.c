/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "daemon/intake.h"

#include "daemon/audit.h"
#include "daemon/log.h"
#include "lib/base/default-names.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

/* Sets no domain if the XML has no request and gets none, as when the policy has just changed. */
static int read_domain(const Policy *policy, const char *xml, Domain **ret, Error *error) {
    _cleanup_(domain_freep) Domain *domain = NULL;
    RequestOptions options;

    int r = domain_parse_new(FILTER_XML_SOURCE, xml, NULL, &domain, error);
    if (r != 0 || domain->managed) {
        *ret = TAKE_PTR(domain);
        return r;
    }

    const DefaultRequest *given = policy_find_default(policy, domain->name);
    if (!given)
        return 0;
    options = default_request_options(given);
    return domain_parse_new(FILTER_XML_SOURCE, xml, &options, ret, error);
}

/* XML that is rendered already keeps its mechanism while that has room. */
static int admit_for_launch(Manager *manager, Domain *domain, Admission *ret, Error *error) {
    int r = manager_admit(manager, domain, ADMIT_AS_WRITTEN, ret, error);
    if (r != 0 || ret->verdict.refusal == 0 || domain_choice_in_effect(domain).mechanism == MECHANISM_NONE)
        return r;

    admission_done(ret);
    return manager_admit(manager, domain, ADMIT_NOW, ret, error);
}

static int render(Manager *manager, HookEvent event, Domain *domain, char **ret_xml, Error *error) {
    _cleanup_(admission_done) Admission admission = {0};

    int r = event == HOOK_DEFINE ? manager_admit(manager, domain, ADMIT_STORED_DEFINITION, &admission, error)
                                 : admit_for_launch(manager, domain, &admission, error);
    if (r == 0)
        r = admission_result(&admission, error);
    /* A start goes on to the hook, which records its own refusal. */
    if (r != 0 && event != HOOK_START)
        audit_refusal(manager, domain, r, error);
    if (r != 0)
        return r;
    if (domain->managed && !rendering_differs(&admission.rendering))
        return 0;

    FOREACH_STRING (change, &admission.rendering.changes)
        log_about(LOG_INFO, LOG_GUEST(domain), "%s", *change);
    FOREACH_STRING (warning, &admission.verdict.warnings)
        log_about(LOG_WARNING, LOG_GUEST(domain), "%s", *warning);
    *ret_xml = TAKE_PTR(admission.rendering.xml);
    return 0;
}

/* Protection is fixed at launch, so a running guest must not seem to have been granted more. */
static int check_running(Manager *manager, Domain *domain, Error *error) {
    _cleanup_(admission_done) Admission admission = {0};
    Guest running = {0};

    int r = MIN_OF(ledger_find_claim(manager->ledger, &domain->uuid, &running, error), 0);
    if (r == 0)
        r = manager_admit(manager, domain, ADMIT_STORED_DEFINITION, &admission, error);
    if (r == 0)
        r = admission_result(&admission, error);

    Protection wanted = admission.verdict.protection;
    if (r < 0 || (r == 0 && choice_equal(wanted.choice, running.protection.choice) &&
                  wanted.attested <= running.protection.attested && wanted.debug >= running.protection.debug))
        return r;
    return refuse(
        error, REFUSAL_CONFLICT,
        "the guest is running without what this request asks for; change only its stored definition, "
        "with --config, and then stop and start it");
}

int intake_judge(Manager *manager, HookEvent event, const char *xml, char **ret_xml, Error *error) {
    _cleanup_(domain_freep) Domain *domain = NULL;

    int r = read_domain(&manager->policy, xml, &domain, error);
    if (r != 0 || !domain)
        return r;
    return event == HOOK_EDIT_RUNNING ? check_running(manager, domain, error)
                                      : render(manager, event, domain, ret_xml, error);
}

/* Writes only a change, so that a full disk does not keep nsevd from starting. */
static int publish_in(const char *directory, const char *text, Error *error) {
    _cleanup_free_ char *path = text_format("%s/" DEFAULT_NAMES_FILE, directory), *earlier = NULL;

    if (!path)
        return -ENOMEM;
    if (file_read_all(path, MIB, &earlier) == 0 && streq(earlier, text))
        return 0;

    int r = file_replace(path, text);
    return r < 0 ? fault(error, r, "cannot write %s", path) : 0;
}

int intake_publish_defaults(Manager *manager, Error *error) {
    _cleanup_(string_list_done) StringList patterns = {0};

    for (size_t i = 0; i < manager->policy.n_defaults; i++)
        string_list_addf(&patterns, "%s\n", manager->policy.defaults[i].name_pattern);

    _cleanup_free_ char *text = patterns.failed ? NULL : string_list_join(&patterns, "");
    int r = text ? publish_in(NSEV_RUNTIME_DIR, text, error) : -ENOMEM;
    return r != 0 ? r : publish_in(manager->options.state_dir, text, error);
}
