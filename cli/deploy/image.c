/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "cli/deploy/image.h"

#include "lib/attest/digest.h"
#include "lib/attest/unlock.h"
#include "lib/base/file.h"

#define MANIFEST "manifest.json"

/* Each of these would otherwise take something from the host: a credential, a disk, a memory image or a
 * login. */
#define DISTRUST                                                                                 \
    "systemd.import_credentials=no systemd.gpt_auto=no systemd.ssh_auto=no cloud-init=disabled " \
    "nohibernate sysctl.kernel.sysrq=0"

void image_done(Image *image) {
    json_decref(image->manifest);
    closep(&image->lock);
    *image = (Image)NO_IMAGE;
}

int image_lock(const char *name, Image *ret, Error *error) {
    Path images;

    int r = store_check_name(name, error);
    if (r != 0 || (r = store_open(STORE_IMAGES, &images, error)) != 0)
        return r;
    ret->directory = path_in(&images, name);
    return store_lock(&images, name, &ret->lock, error);
}

int image_open(const char *name, Image *ret, Error *error) {
    int r = image_lock(name, ret, error);

    if (r == 0 && file_is_absent(ret->directory.text))
        return refuse(error, REFUSAL_NOT_FOUND,
                      "there is no image %s; make it with 'nsevctl image build %s', or give --image", name,
                      name);
    return r != 0 ? r : store_read_json(path_in(&ret->directory, MANIFEST).text, &ret->manifest, error);
}

static int measure(const Path *directory, const char *cmdline, Digest *ret, Error *error) {
    _cleanup_(launch_plan_done) LaunchPlan plan = {0};
    _cleanup_(launch_image_done) LaunchImage image = {0};

    launch_plan_init(&plan, VARIANT_SNP);
    launch_plan_set_vcpu_type(&plan, DEFAULT_GUEST_CPU);
    plan.vcpus = DEFAULT_VCPUS;
    plan.kernel_hashes = true;

    int r = launch_plan_set(&plan.cmdline, cmdline);
    keep_first(&r, launch_plan_set(&plan.firmware, path_in(directory, "firmware").text));
    keep_first(&r, launch_plan_set(&plan.kernel, path_in(directory, "kernel").text));
    keep_first(&r, launch_plan_set(&plan.initrd, path_in(directory, "initrd").text));
    if (r == 0)
        r = launch_image_load(&plan, &image, error);
    return r != 0 ? r : launch_digest(&plan, &image, ret, error);
}

int image_write_manifest(const Path *directory, bool l1, bool console, const char *append, json_t **ret,
                         Error *error) {
    _cleanup_free_ char *verity = NULL;
    Digest digest;

    int r = file_read_all(path_in(directory, "verity").text, MIB, &verity);
    if (r < 0)
        return fault(error, r, "the build has left no root hash");

    /* With no console named, Linux would write to any that the host plugs in. */
    _cleanup_free_ char *cmdline =
        text_format(ROOT_PARAMETER "%s console=%s net.ifnames=0 panic=30 " DISTRUST "%s%s", text_trim(verity),
                    console ? "ttyS0" : "null", *append ? " " : "", append);
    if ((r = cmdline ? measure(directory, cmdline, &digest, error) : -ENOMEM) != 0)
        return r;

    *ret = json_pack("{s:i, s:b, s:b, s:s#, s:s, s:i, s:s, s:s*}", "format", 1, "l1", l1, "console", console,
                     "root_hash", verity, 2 * SHA256_SIZE, "cmdline", cmdline, "vcpus", DEFAULT_VCPUS,
                     "vcpu_type", DEFAULT_GUEST_CPU, "measurement", l1 ? NULL : HEX_OF(digest.bytes));
    return store_write_json(path_in(directory, MANIFEST).text, *ret, error);
}
