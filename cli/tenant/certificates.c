/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/tenant/certificates.h"

#include "cli/common/shared-options.h"
#include "lib/base/input.h"
#include "lib/host/settings.h"

OPTION(cert_option, "cert", "FILE",
       "The processor's certificate: a VCEK, VLEK or certificate table for SNP, or else a signed CEK",
       .repeatable = true);
static OPTION(chain_option, "chain", "FILE", "AMD's intermediate and root certificates; may be repeated",
              .repeatable = true);
static OPTION(root_option, "root", "FILE", "Trust this root certificate instead of AMD's",
              .repeatable = true);
static OPTION(offline_option, "offline", NULL, "Download nothing; use only the given files and the cache");
static OPTION(kds_option, "kds", "URL",
              "Download certificates from this key service instead of the one in the settings");
static OPTION(timeout_option, "timeout", "SECONDS",
              "How long to wait for the key service in all (default: 30)");
OPTION(crl_option, "crl", "FILE", "Certificate revocation list to use instead of downloading it");

OPTION_GROUP(certificate_options, "Certificates:", &cert_option, &chain_option, &root_option, &offline_option,
             &kds_option, &timeout_option);

int kds_from_options(Kds *ret, Error *error) {
    Settings settings;

    int r = settings_load(settings_option.value, &settings, error);
    if (r == 0)
        r = option_get_number(&timeout_option, 0, TIMEOUT_MAX_SEC, &settings.kds.timeout_sec, error);
    if (r != 0)
        return r;
    return kds_init(ret, option_or(&kds_option, settings.kds.url), settings.kds.timeout_sec,
                    offline_option.value != NULL, error);
}

/* Refuses a file that lacks what its option is for, which would otherwise be downloaded or go unchecked. */
static int add_file(Bundle *given, const Option *option, const char *path, Error *error) {
    const X509_CRL *crl_before = given->crl;
    size_t count_before = given->count;

    int r = bundle_add_file(given, path, error);
    if (r != 0)
        return r;
    if (option == &crl_option && given->crl == crl_before)
        return refuse(error, REFUSAL_INVALID, "%s: there is no revocation list in it; check the file",
                      input_name(path));
    if (option == &cert_option && given->count > count_before && !bundle_find_leaf(given, SIGNER_VCEK))
        return refuse(error, REFUSAL_INVALID,
                      "%s: there is no VCEK or VLEK in it; give an ASK or ARK with --chain",
                      input_name(path));
    return 0;
}

int endorsement_from_options(Endorsement *endorsement, Error *error) {
    int r = 0;

    FOREACH_STRING (path, &cert_option.values)
        keep_first(&r, add_file(&endorsement->given, &cert_option, *path, error));
    FOREACH_STRING (path, &chain_option.values)
        keep_first(&r, add_file(&endorsement->given, &chain_option, *path, error));
    FOREACH_STRING (path, &root_option.values)
        keep_first(&r, endorsement_add_root(endorsement, *path, error));
    /* Last, so that it replaces any list in the host's own table. */
    if (crl_option.value)
        keep_first(&r, add_file(&endorsement->given, &crl_option, crl_option.value, error));
    return r;
}

int platform_from_options(Platform *platform, Error *error) {
    int r = 0;

    FOREACH_STRING (path, &cert_option.values)
        keep_first(&r, platform_add_file(platform, *path, error));
    FOREACH_STRING (path, &chain_option.values)
        keep_first(&r, platform_add_file(platform, *path, error));
    if (root_option.value)
        keep_first(&r, platform_add_root(platform, root_option.value, error));
    return r;
}
