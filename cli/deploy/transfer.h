/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/deploy/domain.h"

/*
 * A deployment's files on the host. Each but the data disk is named after its content, so one that is there
 * need not be sent again, and a new image's never replace those of the guest that is running.
 */

/* What all their names begin with. The UUID keeps them apart from those of another computer's deployment. */
ShortText transfer_prefix(const Deployment *deployment);
int transfer_list(json_t **ret, Error *error);

/* Sets the record's "files", and takes copies of those that are measured, since the image may be rebuilt. */
int transfer_choose_files(Deployment *deployment, const Image *image, const Shape *shape, Error *error);
bool transfer_has_disk(const Deployment *deployment, json_t *listing);
/* Refuses a host whose data disk is missing, or has another size. */
int transfer_check_disk(const Deployment *deployment, const Shape *shape, json_t *listing, Error *error);
int transfer_send(const Deployment *deployment, const Image *image, const Shape *shape, json_t *listing,
                  Error *error);

/* Removes, there and here, those that neither `files` nor `more_files` has. Either may be NULL. */
int transfer_tidy(const Deployment *deployment, json_t *files, json_t *more_files, Error *error);
int transfer_remove_disk(const Deployment *deployment, Error *error);
