/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "lib/base/xml.h"

/* What libvirt's virDomainSetMetadata() is given, as by 'virsh metadata --set'. */
typedef struct MetadataEdit {
    const char *element; /* its elements get the namespace, unless they have one */
    const char *prefix;
    const char *uri;
} MetadataEdit;

/* Tells whether the element is a request, and refuses one that is malformed or a near miss. */
int metadata_edit_check(const MetadataEdit *edit, bool *ret_is_request, Error *error);

/* Replaces the request in a domain's XML. <nsev:rendered> stays, as it describes the rest of the XML. */
int metadata_edit_apply(const MetadataEdit *edit, const char *domain_xml, char **ret_xml, Error *error);

/* The request of a domain that has one, with <nsev:rendered> and without the namespace. */
int metadata_extract_request(const char *domain_xml, char **ret_element, Error *error);

/* Whether the XML was rendered for a guest that has L1's key. */
int metadata_is_passthrough(const char *domain_xml, bool *ret, Error *error);

/* Refuses to take the request away from XML that cannot run without nsevd. */
int metadata_check_removal(const char *domain_xml, Error *error);
/* The same, for a domain that has lost its request already but still reads nsevd's address ranges. */
int metadata_check_leftovers(xmlNode *root, Error *error);

/* Refuses to go back to a snapshot that has another request, or none. */
int metadata_check_revert(const char *domain_xml, const char *snapshot_xml, Error *error);
