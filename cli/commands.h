/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/arguments.h"
#include "lib/base/json-file.h"

/*
 * A command runs to a JSON result, which --json prints as it is and its printer shows to people. A command
 * may give a result along with a refusal.
 */
typedef int (*CommandRun)(const Arguments *arguments, json_t **ret, Error *error);
typedef void (*CommandPrint)(json_t *result);

/* command-plan.c */
int command_plan(const Arguments *arguments, json_t **ret, Error *error);
int command_render(const Arguments *arguments, json_t **ret, Error *error);
void print_plan(json_t *result);
void print_rendering(json_t *result);

/* command-guest.c */
int command_define(const Arguments *arguments, json_t **ret, Error *error);
int command_create(const Arguments *arguments, json_t **ret, Error *error);
int command_start(const Arguments *arguments, json_t **ret, Error *error);
int command_stop(const Arguments *arguments, json_t **ret, Error *error);
int command_delete(const Arguments *arguments, json_t **ret, Error *error);
void print_outcome(json_t *result);

/* command-status.c */
int command_list(const Arguments *arguments, json_t **ret, Error *error);
int command_show(const Arguments *arguments, json_t **ret, Error *error);
void print_list(json_t *result);
void print_guest(json_t *result);

/* command-capacity.c */
int command_capacity(const Arguments *arguments, json_t **ret, Error *error);
void print_capacity(json_t *result);

/* command-policy.c */
int command_policy_check(const Arguments *arguments, json_t **ret, Error *error);
void print_policy(json_t *result);
