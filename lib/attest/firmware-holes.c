/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/firmware-holes.h"

#include <lzma.h>

#include "lib/base/bytes.h"

/* OVMF's volumes come to 16 MiB. */
#define VOLUMES_SIZE_MAX (64 * MIB)
#define DECODER_MEMORY_MAX (128 * MIB)
/* A section's GUID is followed by the offset of its data, and by its attributes. */
#define SECTION_TAIL_SIZE (GUID_SIZE + 4)

/* This text marks edk2's loader from 2025.02 on, which would boot an unmeasured "shim" file. */
static const char named_files[] = "etc/boot/";
#define LZMA_GUID guid_uefi("ee4e5898-3914-4259-9d6e-dc7bd79403cf")

/* All of OVMF but its first stage is in one compressed section. Gives as much of that as can be decoded. */
static int unpack_volumes(const Blob *image, Blob *ret) {
    const uint8_t *guid = memmem(image->bytes, image->size, LZMA_GUID.bytes, GUID_SIZE);
    size_t left = guid ? (size_t)(image->bytes + image->size - guid) : 0;

    if (left < SECTION_TAIL_SIZE)
        return 0;
    if (!(ret->bytes = malloc(VOLUMES_SIZE_MAX)))
        return -ENOMEM;

    _cleanup_(lzma_end) lzma_stream stream = {
        .next_in = guid + SECTION_TAIL_SIZE,
        .avail_in = left - SECTION_TAIL_SIZE,
        .next_out = ret->bytes,
        .avail_out = VOLUMES_SIZE_MAX,
    };
    if (lzma_alone_decoder(&stream, DECODER_MEMORY_MAX) != LZMA_OK ||
        lzma_code(&stream, LZMA_FINISH) == LZMA_MEM_ERROR)
        return -ENOMEM;
    ret->size = stream.total_out;
    return 0;
}

int firmware_refuse_known_holes(const char *source, const Blob *image, Error *error) {
    _cleanup_blob_ Blob volumes = {0};

    int r = unpack_volumes(image, &volumes);
    if (r == 0 && volumes.size > 0 && memmem(volumes.bytes, volumes.size, named_files, strlen(named_files)))
        return refuse(
            error, REFUSAL_UNFIT,
            "%s: this firmware boots a \"shim\" from the host in place of the measured kernel, so its "
            "digest proves nothing; have the host launch OVMF.amdsev.fd from the current nsev-ovmf",
            source);
    return r;
}
