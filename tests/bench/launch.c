/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What nsev adds to libvirt's define and start. These run in the build directory. */

#include <fcntl.h>
#include <libvirt/libvirt.h>
#include <spawn.h>
#include <sys/wait.h>

#include "daemon/libvirt/failure.h"
#include "lib/base/file.h"
#include "tests/bench/bench.h"

#define HOOK_SAMPLES 400
#define START_ROUNDS 10
#define STARTS_PER_ROUND 5
#define START_SAMPLES ((size_t)START_ROUNDS * STARTS_PER_ROUND)
/* Starts vary by twice what nsev adds to them, so fewer could not tell 1.03x from 1.07x. */
#define DEFINE_ROUNDS 40
#define LAUNCH_SAMPLES ((size_t)DEFINE_ROUNDS * STARTS_PER_ROUND)
#define DEFINES_PER_ROUND 50
#define DEFINE_SAMPLES ((size_t)DEFINE_ROUNDS * DEFINES_PER_ROUND)

#define HOOK_LINK "/etc/libvirt/hooks/qemu.d/nsev"
#define XML_PATH "/run/nsev-sandbox/bench.xml"
#define COMMAND(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char guest_xml[] =
    "<domain type='qemu'><name>bench</name><uuid>6b3c1f0e-5d52-4c0b-9f57-0a4c7e1d2b90</uuid>"
    "<memory unit='MiB'>128</memory><vcpu>1</vcpu>"
    "<os><type arch='x86_64' machine='q35'>hvm</type></os></domain>\n";

static const char requesting_xml[] =
    "<domain type='qemu'><name>bench</name><metadata><guest xmlns='urn:nsev:guest:1'/></metadata>"
    "<memory unit='MiB'>128</memory><os><type arch='x86_64' machine='q35'>hvm</type></os></domain>";

/* The machine that rendering makes of that one. */
static const char plain_xml[] =
    "<domain type='qemu'><name>bench</name><memory unit='MiB'>128</memory>"
    "<os><type arch='x86_64' machine='q35'>hvm</type><loader type='rom' readonly='yes'>/usr/share/ovmf/OVMF.fd</loader></os>"
    "<devices><memballoon model='none'/></devices></domain>";

/* The command must succeed. `ret_ms` may be NULL. */
static int run_command(const char *const *argv, double *ret_ms, Error *error) {
    posix_spawn_file_actions_t actions;
    int status = 0;
    pid_t pid;

    int r = -posix_spawn_file_actions_init(&actions);
    if (r != 0)
        return r;
    r = -posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, XML_PATH, O_RDONLY, 0);
    if (r == 0)
        r = -posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

    double begun = now_ms();
    if (r == 0)
        r = -posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    if (r == 0 && waitpid(pid, &status, 0) < 0)
        r = -errno;
    if (ret_ms)
        *ret_ms = now_ms() - begun;
    posix_spawn_file_actions_destroy(&actions);
    return r != 0 || status != 0 ? fault(error, r, "'%s %s' failed", argv[0], argv[1]) : 0;
}

static int write_guest(Error *error) {
    int r = file_replace(XML_PATH, guest_xml);

    return r < 0 ? fault(error, r, "cannot write " XML_PATH) : 0;
}

/* The calls that libvirt makes in one guest's life. */
static int time_hook(const char *program, double *ret_ms, Error *error) {
    static const char *const operations[] = {"prepare", "start", "started", "stopped", "release"};
    int r = 0;

    *ret_ms = 0;
    for (size_t i = 0; r == 0 && i < ELEMENTSOF(operations); i++) {
        double ms = 0;

        r = run_command(COMMAND(program, "bench", operations[i], "begin", "-"), &ms, error);
        *ret_ms += ms;
    }
    return r;
}

int measure_hook(Error *error) {
    double hook[HOOK_SAMPLES], empty[HOOK_SAMPLES];

    int r = write_guest(error);
    if (r == 0) /* libvirt's own form of it, which is many times longer */
        r = run_command(COMMAND("sh", "-c", "virsh define " XML_PATH " && virsh dumpxml bench >" XML_PATH),
                        NULL, error);
    for (size_t i = 0; r == 0 && i < HOOK_SAMPLES; i++) {
        r = time_hook("./nsev-hook", &hook[i], error);
        if (r == 0)
            r = time_hook("tests/bench/empty", &empty[i], error);
    }
    if (r == 0)
        print_row((Row){"The hook for a guest that is not nsev's, against an empty program", "ms",
                        percentile(hook, HOOK_SAMPLES, 50), percentile(empty, HOOK_SAMPLES, 50),
                        "2x at most"});
    return r;
}

/* libvirtd looks for hooks when it starts. The baseline has no filter or nsevd either. */
static int restart_host(bool with_nsev, Error *error) {
    int r = run_command(COMMAND("sandboxctl", "kill", "nsevd"), NULL, error);
    if (r == 0)
        r = run_command(COMMAND("sandboxctl", "kill", "libvirtd"), NULL, error);
    if (r == 0)
        r = run_command(with_nsev ? COMMAND("ln", "-sfr", "nsev-hook", HOOK_LINK) : COMMAND("rm", HOOK_LINK),
                        NULL, error);
    if (r == 0)
        r = run_command(with_nsev ? COMMAND("sandboxctl", "start", "libvirtd")
                                  : COMMAND("env", "NSEV_FILTER=", "sandboxctl", "start", "libvirtd"),
                        NULL, error);
    return r != 0 || !with_nsev ? r : run_command(COMMAND("sandboxctl", "start", "nsevd"), NULL, error);
}

static int start_and_destroy(double *ret_ms, Error *error) {
    int r = run_command(COMMAND("virsh", "start", "bench"), ret_ms, error);

    return r != 0 ? r : run_command(COMMAND("virsh", "destroy", "bench"), NULL, error);
}

static int time_starts(bool with_nsev, double *samples, Error *error) {
    int r = restart_host(with_nsev, error);
    if (r == 0) /* only to warm up */
        r = start_and_destroy(NULL, error);
    for (size_t i = 0; r == 0 && i < STARTS_PER_ROUND; i++)
        r = start_and_destroy(&samples[i], error);
    return r;
}

int measure_start(Error *error) {
    double hooked[START_SAMPLES], plain[START_SAMPLES];

    int r = write_guest(error);
    if (r == 0)
        r = run_command(COMMAND("nsevctl", "define", "--json", XML_PATH), NULL, error);
    for (size_t done = 0; r == 0 && done < START_SAMPLES; done += STARTS_PER_ROUND) {
        r = time_starts(false, plain + done, error);
        if (r == 0)
            r = time_starts(true, hooked + done, error);
    }
    if (r == 0)
        print_row((Row){"`virsh start`, against no nsev", "ms", percentile(hooked, START_SAMPLES, 50),
                        percentile(plain, START_SAMPLES, 50), "1.05x at most"});
    return r;
}

DEFINE_CLEANUP(virConnectPtr, virConnectClose)
DEFINE_CLEANUP(virDomainPtr, virDomainFree)

static int time_define(virConnectPtr connection, const char *xml, bool start, double *ret_ms, Error *error) {
    double begun = now_ms();
    _cleanup_(virDomainFreep) virDomainPtr domain = virDomainDefineXML(connection, xml);
    bool done = domain && (!start || virDomainCreate(domain) == 0);

    *ret_ms = now_ms() - begun;
    if (!done || (start && virDomainDestroy(domain) < 0) || virDomainUndefine(domain) < 0)
        return virt_failure(connection, error);
    return 0;
}

static int time_defines(bool with_nsev, double *launches, double *defines, Error *error) {
    const char *xml = with_nsev ? requesting_xml : plain_xml;

    int r = restart_host(with_nsev, error);
    if (r != 0)
        return r;

    _cleanup_(virConnectClosep) virConnectPtr connection = virConnectOpen(NULL);
    /* The first is only to warm up. */
    r = connection ? time_define(connection, xml, true, launches, error) : virt_failure(NULL, error);
    for (size_t i = 0; r == 0 && i < STARTS_PER_ROUND; i++)
        r = time_define(connection, xml, true, &launches[i], error);
    for (size_t i = 0; r == 0 && i < DEFINES_PER_ROUND; i++)
        r = time_define(connection, plain_xml, false, &defines[i], error);
    return r;
}

int measure_define(Error *error) {
    double launches[2][LAUNCH_SAMPLES], defines[2][DEFINE_SAMPLES];

    int r = write_guest(error);
    for (size_t turn = 0; r == 0 && turn < 2 * (size_t)DEFINE_ROUNDS; turn++)
        r = time_defines(turn % 2, launches[turn % 2] + turn / 2 * STARTS_PER_ROUND,
                         defines[turn % 2] + turn / 2 * DEFINES_PER_ROUND, error);
    if (r != 0)
        return r;
    print_row((Row){"Define and start, against a plain guest and no nsev", "ms",
                    percentile(launches[true], LAUNCH_SAMPLES, 50),
                    percentile(launches[false], LAUNCH_SAMPLES, 50), "1.05x at most"});
    print_row((Row){"Define of a guest that is not nsev's, against no nsev", "ms",
                    percentile(defines[true], DEFINE_SAMPLES, 50),
                    percentile(defines[false], DEFINE_SAMPLES, 50), "1.05x at most"});
    return 0;
}
