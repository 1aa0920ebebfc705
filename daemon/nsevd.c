/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include <getopt.h>
#include <libxml/parser.h>
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/core/log.h"
#include "daemon/service.h"
#include "lib/base/paths.h"

static const char usage[] =
    "usage: nsevd [OPTION...]\n"
    "\n"
    "Admits, places and launches encrypted guests through libvirt.\n"
    "\n"
    "  --host-facts FILE  What this host offers, instead of probing it\n"
    "  --policy FILE      Instead of " NSEV_POLICY_PATH "\n"
    "  --settings FILE    Instead of " NSEV_SETTINGS_PATH "\n"
    "  --state-dir DIR    Where the ledger is kept, instead of " NSEV_STATE_DIR "\n"
    "  --connect URI      libvirt's address, instead of qemu:///system\n"
    "  --rehearse         Decide and launch as that host would, but with NO ENCRYPTION\n"
    "  --help             Show this help\n"
    "  --version          Show the version\n";

static int run(int argc, char *argv[], Error *error) {
    CoreOptions options = {.state_dir = NSEV_STATE_DIR, .runtime_dir = NSEV_RUNTIME_DIR};
    const char *uri = "qemu:///system";
    /* In the order of the options. */
    const char **values[] = {&options.host_facts, &options.policy, &options.settings, &options.state_dir,
                             &uri};
    static const struct option known[] = {
        {"host-facts", required_argument, NULL, 0},
        {"policy", required_argument, NULL, 0},
        {"settings", required_argument, NULL, 0},
        {"state-dir", required_argument, NULL, 0},
        {"connect", required_argument, NULL, 0},
        {"rehearse", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };

    for (int option, index = 0; (option = getopt_long(argc, argv, "h", known, &index)) != -1;) {
        if (option == '?')
            return refuse(error, REFUSAL_INVALID, "see 'nsevd --help'");
        if (option == 'h' || option == 'v')
            return fputs(option == 'h' ? usage : "nsevd " PACKAGE_VERSION "\n", stdout) < 0 ? -errno : 0;
        if (option == 0)
            *values[index] = optarg;
        options.rehearse |= option == 'r';
    }
    if (optind < argc)
        return refuse(error, REFUSAL_INVALID, "unexpected argument \"%s\"; see 'nsevd --help'", argv[optind]);
    if (options.rehearse && !options.host_facts)
        return refuse(error, REFUSAL_INVALID, "--rehearse needs a host to rehearse; add --host-facts FILE");

    umask(0077);
    signal(SIGPIPE, SIG_IGN);
    /* libvirt's threads use libxml2 too, and it must be set up before any of them starts. */
    xmlInitParser();
    return service_run(&options, uri, error);
}

int main(int argc, char *argv[]) {
    _cleanup_(error_done) Error error = {0};

    int r = run(argc, argv, &error);
    if (r != 0)
        log_result(LOG_ERR, &error, r, "giving up");
    return result_to_exit_code(r);
}
