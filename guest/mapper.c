/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "guest/mapper.h"

#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "lib/base/text.h"

typedef struct Request {
    struct dm_ioctl header;
    struct dm_target_spec target;
    char text[sizeof(((Mapping *)NULL)->parameters)];
} Request;

static Request request_for(const Mapping *mapping) {
    Request request = {
        .header = {.version = {DM_VERSION_MAJOR},
                   .data_size = sizeof(Request),
                   .data_start = offsetof(Request, target),
                   .flags = DM_SECURE_DATA_FLAG | (mapping->read_only ? DM_READONLY_FLAG : 0)}};

    TEXT_COPY(request.header.name, mapping->name);
    return request;
}

static int submit(unsigned long command, Request *request) {
    _cleanup_close_ int control = open("/dev/mapper/control", O_RDWR | O_CLOEXEC);

    return control < 0 || ioctl(control, command, request) < 0 ? -errno : 0;
}

static int create(Mapping *mapping) {
    Request request = request_for(mapping);

    TEXT_COPY(request.header.uuid, mapping->uuid ? mapping->uuid : "");

    int r = submit(DM_DEV_CREATE, &request);
    snprintf(mapping->node, sizeof(mapping->node), "/dev/dm-%u", minor(request.header.dev));
    return r;
}

int mapping_load(Mapping *mapping, Error *error) {
    Request table = request_for(mapping), resume = table;

    table.header.target_count = 1;
    table.target.length = mapping->sectors;
    TEXT_COPY(table.target.target_type, mapping->target);
    TEXT_COPY(table.text, mapping->parameters);

    int r = *mapping->node ? 0 : create(mapping);
    if (r == 0)
        r = submit(DM_TABLE_LOAD, &table);
    explicit_bzero(&table, sizeof(table));
    explicit_bzero(mapping->parameters, sizeof(mapping->parameters));
    /* Without its flag, this request resumes the device. */
    if (r == 0)
        r = submit(DM_DEV_SUSPEND, &resume);
    return r < 0 ? fault(error, r, "the kernel refuses the disk for %s", mapping->name) : 0;
}

int mapping_read_status(const Mapping *mapping, char *ret, size_t size, Error *error) {
    Request request = request_for(mapping);

    int r = submit(DM_TABLE_STATUS, &request);
    if (r < 0)
        return fault(error, r, "cannot get the status of %s", mapping->name);
    text_copy(ret, size, request.text);
    return 0;
}
