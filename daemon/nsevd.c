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

/* Sets `done` if the options asked only for help or the version. */
static int parse_arguments(int argc, char *argv[], CoreOptions *options, const char **uri, bool *done,
                           Error *error) {
    static const struct option known[] = {
        {"host-facts", required_argument, NULL, 'f'},
        {"policy", required_argument, NULL, 'p'},
        {"settings", required_argument, NULL, 's'},
        {"state-dir", required_argument, NULL, 'd'},
        {"connect", required_argument, NULL, 'c'},
        {"rehearse", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };

    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;)
        switch (option) {
        case 'f':
            options->host_facts = optarg;
            break;
        case 'p':
            options->policy = optarg;
            break;
        case 's':
            options->settings = optarg;
            break;
        case 'd':
            options->state_dir = optarg;
            break;
        case 'c':
            *uri = optarg;
            break;
        case 'r':
            options->rehearse = true;
            break;
        case 'h':
        case 'v':
            fputs(option == 'h' ? usage : "nsevd " PACKAGE_VERSION "\n", stdout);
            *done = true;
            return 0;
        default:
            return refuse(error, REFUSAL_INVALID, "see 'nsevd --help'");
        }

    if (optind < argc)
        return refuse(error, REFUSAL_INVALID, "unexpected argument \"%s\"; see 'nsevd --help'", argv[optind]);
    if (options->rehearse && !options->host_facts)
        return refuse(error, REFUSAL_INVALID, "--rehearse needs a host to rehearse; add --host-facts FILE");
    return 0;
}

static int run(int argc, char *argv[], Error *error) {
    CoreOptions options = {.state_dir = NSEV_STATE_DIR, .runtime_dir = NSEV_RUNTIME_DIR};
    const char *uri = "qemu:///system";
    bool done = false;

    int r = parse_arguments(argc, argv, &options, &uri, &done, error);
    if (r != 0 || done)
        return r;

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
