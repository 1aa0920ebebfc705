/* SPDX-License-Identifier: LGPL-2.1-or-later */

#include "lib/attest/id-block.h"

#include "lib/base/blob.h"
#include "lib/base/bytes.h"
#include "lib/domain/qemu-arguments.h"

/* From AMD's SNP firmware ABI. */
#define BLOCK_FAMILY 0x30
#define BLOCK_IMAGE 0x40
#define BLOCK_SVN 0x54
#define AUTH_ID_KEY 0x240
#define AUTH_AUTHOR_KEY 0x880
#define PUBLIC_KEY_SIZE 0x404

/* Leaves `ret` empty if the domain has no such field. */
static int read_field(const Domain *domain, xmlNode *security, const char *element, const char *property,
                      Blob *ret, Error *error) {
    const char *value = security ? xml_text(launch_security_field(security, element))
                                 : qemu_arguments_snp_property(domain->root, property);
    _cleanup_free_ char *text = value ? strndup(value, strcspn(value, ",")) : NULL;

    if (!text)
        return value ? -ENOMEM : 0;
    return blob_from_base64(security ? element : property, text, ret, error);
}

int id_fields_from_domain(const Domain *domain, xmlNode *security, IdFields *ret, Error *error) {
    _cleanup_blob_ Blob block = {0}, auth = {0};
    uint8_t page[LAUNCH_BLOB_SIZE_MAX] = {0};

    int r = read_field(domain, security, "idBlock", "id-block", &block, error);
    keep_first(&r, read_field(domain, security, "idAuth", "id-auth", &auth, error));
    if (r != 0 || (block.size == 0 && auth.size == 0))
        return r;
    if (block.size != ID_BLOCK_SIZE || auth.size < AUTH_ID_KEY + PUBLIC_KEY_SIZE || auth.size > sizeof(page))
        return refuse(error, REFUSAL_INVALID,
                      "the domain's ID block has %zu bytes and its authentication %zu; give them %d and %zu",
                      block.size, auth.size, ID_BLOCK_SIZE, sizeof(page));

    uint64_t svn = read_le32(block.bytes + BLOCK_SVN);
    *ret = (IdFields){true, true, true, true, .has_svn = true, .svn_min = svn, .svn_max = svn};
    memcpy(ret->family, block.bytes + BLOCK_FAMILY, ID_SIZE);
    memcpy(ret->image, block.bytes + BLOCK_IMAGE, ID_SIZE);
    memcpy(page, auth.bytes, auth.size);

    /* Unless the launch turns the author key on, its digest is reported as zeros. */
    if (security ? xml_attribute_is(security, "authorKey", "yes")
                 : qemu_property_is_on(qemu_arguments_snp_property(domain->root, "author-key-enabled")))
        r = sha384(page + AUTH_AUTHOR_KEY, PUBLIC_KEY_SIZE, ret->author_key, error);
    return r != 0 ? r : sha384(page + AUTH_ID_KEY, PUBLIC_KEY_SIZE, ret->id_key, error);
}
