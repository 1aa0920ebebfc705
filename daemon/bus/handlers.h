/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "daemon/bus/request.h"
#include "daemon/core/job.h"

/* The handlers in the table of methods, by the file that has them. */

/* guests.c */
HandlerFunction method_plan, method_create, method_reserve, method_renew, method_start, method_stop,
    method_delete, method_set_autostart, method_reboot, method_open_console, method_set_request, method_adopt;

/* launches.c */
HandlerFunction method_get_platform, method_get_launch, method_get_evidence, method_inject_secret,
    method_resume, method_ask_guest;
/* files.c */
HandlerFunction method_list_files, method_upload, method_create_file, method_remove_file;
/* Runs an operation on the files of the request's tenant, and if that succeeds, `next` with its result. */
typedef int FilesHandler(BusRequest *request, json_t *result);
int request_use_files(BusRequest *request, UploadOperation *operation, FilesHandler *next);

/* listing.c */
HandlerFunction method_list, method_list_page, method_count_guests;

/* status.c */
HandlerFunction method_show, method_get_guest, method_explain, method_capacity, method_events, method_get_job;

/* tenants.c */
HandlerFunction method_get_usage;
/* Writes the members of Capacity that say what each tenant and each guarantee has in use. */
int put_shares(BusRequest *request);

/* host.c */
HandlerFunction method_cordon, method_drain, method_undrain, method_reload, method_reconcile, method_forecast,
    method_try_policy, method_list_domains;

/* Describes a job for the request's guest. Unless the method is QUEUED, the job's end sends the answer. */
JobOrder order_for(BusRequest *request);

/* Writes the members that describe a guest, as its caller may see them. */
int put_guest(BusRequest *request, const Guest *guest);
/* Like put_guest(). If the guest is gone, as a transient one is once stopped, writes only its UUID. */
int put_guest_or_uuid(BusRequest *request, const Uuid *uuid);

/* Every method, by interface. Each list ends with a zeroed row. */
extern const Method manager_methods[];
extern const Method guest_methods[];
