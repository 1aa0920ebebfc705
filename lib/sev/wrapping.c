/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/sev/wrapping.h"

#include "lib/sev/bundle.h"

/* Azure's header is as long as the firmware's. Neither can be taken for a report's version. */
static bool has_header(const Blob *file) {
    const ReportMessage *message = (const ReportMessage *)file->bytes;

    return file->size >= sizeof(ReportMessage) &&
           (memcmp(file->bytes, "HCLA", 4) == 0 ||
            (read_le32(message->status) == 0 && read_le32(message->size) == REPORT_SIZE));
}

Unwrapped report_unwrap(const Blob *file) {
    if (has_header(file))
        return (Unwrapped){.report = {file->bytes + offsetof(ReportMessage, report), REPORT_SIZE}};
    if (file->size > REPORT_SIZE) {
        Blob rest = {file->bytes + REPORT_SIZE, file->size - REPORT_SIZE};

        if (blob_is_certificate_table(&rest))
            return (Unwrapped){{file->bytes, REPORT_SIZE}, rest};
    }
    return (Unwrapped){.report = *file};
}
