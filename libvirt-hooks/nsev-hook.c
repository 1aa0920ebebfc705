/* SPDX-License-Identifier: LGPL-2.1-or-later */

/*
 * libvirt runs this for every QEMU or Xen domain, with the domain locked, so it calls no libvirt and leaves
 * no child. Only "prepare" may fail: a failure at "reconnect" would kill a running guest.
 */

#include <limits.h>
#include <stdio.h>

#include "lib/base/file.h"
#include "lib/base/pattern.h"
#include "libvirt-hooks/classify.h"
#include "libvirt-hooks/client.h"

/* Well above what libvirt can hand over, so that the limit never decides whose guest it is. */
#define XML_SIZE_MAX (256 * MIB)

/* A restore launches the XML that was saved, which may be older than the definition's request. */
static bool definition_has_request(const char *name, const DomainClass *class) {
    _cleanup_free_ char *xml = NULL;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s.xml", class->xen ? XEN_DEFINITIONS_DIR : QEMU_DEFINITIONS_DIR, name);
    if (file_read_all(path, XML_SIZE_MAX, &xml) < 0)
        return false;

    DomainClass stored = classify_domain(xml);
    return stored.managed && uuid_equal(&stored.uuid, &class->uuid);
}

/* libvirt shows our standard error after a long prefix, so a veto begins on a line of its own. */
static int prepare(const char *name, const DomainClass *class, const char *xml) {
    _cleanup_free_ char *answer = NULL;

    if (!class->managed && default_names_include(name)) {
        fputs(
            "\n\nnsev: the host's policy gives a guest of this name a default request, and this XML lacks it.\n"
            "Add it with 'virsh dumpxml --inactive --security-info NAME | virsh define /dev/stdin'.\n"
            "If that adds nothing, see 'nsevctl doctor'.\n",
            stderr);
        return EXIT_FAILURE;
    }
    if (!class->managed && definition_has_request(name, class)) {
        fputs(
            "\n\nnsev: this guest's definition asks for protection, but the XML that is being launched does not.\n"
            "If that is a saved state, discard it with 'virsh managedsave-remove', or keep it with 'nsevctl disown'.\n",
            stderr);
        return EXIT_FAILURE;
    }
    if (!class->managed && !class->encrypted)
        return EXIT_SUCCESS;

    int r = hook_ask(HOOK_PREPARE, &class->uuid, xml, &answer);
    int verdict = r == 0 ? answer[0] : HOOK_VERDICT_FAULT;
    if (verdict == HOOK_VERDICT_ALLOW || (verdict != HOOK_VERDICT_VETO && !class->managed))
        return EXIT_SUCCESS;

    if (r == 0)
        fprintf(stderr, "\n\n%s\n", answer + 1);
    else
        fprintf(stderr,
                "\n\nnsev: this guest asks for protection, so it does not start without nsevd, which %s.\n"
                "Check 'systemctl status nsevd', then start again.\n",
                hook_describe_silence(r));
    return EXIT_FAILURE;
}

int main(int argc, char *argv[]) {
    _cleanup_free_ char *xml = NULL;
    size_t size;

    if (argc < 3) {
        fputs("usage: nsev-hook NAME OPERATION ... <DOMAIN-XML\n"
              "libvirt runs this from /etc/libvirt/hooks; it is not a command for people.\n",
              stderr);
        return 2;
    }

    bool preparing = streq(argv[2], "prepare"), releasing = streq(argv[2], "release");
    if (!preparing && !releasing && !streq(argv[2], "started"))
        return EXIT_SUCCESS;

    int r = fd_read_all(STDIN_FILENO, XML_SIZE_MAX, &xml, &size);
    if (r < 0) {
        fprintf(stderr, "\n\nnsev: cannot read the domain's XML: %s\n", strerror(-r));
        return preparing ? EXIT_FAILURE : EXIT_SUCCESS;
    }

    DomainClass class = classify_domain(xml);
    if (preparing)
        return prepare(argv[1], &class, xml);
    /* Metadata can be edited while a guest runs, so a release goes by UUID, for every domain. */
    if (releasing || class.managed || class.encrypted)
        hook_tell(releasing ? HOOK_RELEASE : HOOK_STARTED, &class.uuid);
    return EXIT_SUCCESS;
}
