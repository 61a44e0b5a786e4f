/* What a destination can be called: a name, an IP address, a GID or a LID. */
#ifndef ACM_ADDRESS_H
#define ACM_ADDRESS_H

#include <infiniband/acm.h>
#include <stdbool.h>

#include "opal/mca/common/kit/hash.h"

/* These numbers are on the wire. The first three are also those of the daemon's clients. */
enum address_type {
    ADDRESS_NAME = 1,
    ADDRESS_IPV4 = 2,
    ADDRESS_IPV6 = 3,
    ADDRESS_GID = 4,
    ADDRESS_LID = 5
};

/* Bytes past `length` are zero. */
struct address {
    uint8_t type;
    uint8_t length;
    uint8_t bytes[ACM_MAX_ADDRESS];
};

/* Equal for all spellings of one address: the type, then the bytes, with names in lower case. */
struct address_key {
    uint8_t size;
    uint8_t bytes[1 + ACM_MAX_ADDRESS];
};

struct address_text {
    char text[ACM_MAX_ADDRESS + 1];
};

/* Reads a padded field of `size` bytes. False for an unknown type, a short field or no name. */
bool address_from_field(struct address *address, unsigned type, const uint8_t *field, size_t size);

/* Reads an IPv4 address, an IPv6 address or a name. Returns NULL, or what is wrong with it. */
const char *address_parse(struct address *address, const char *text);

struct address address_of_gid(const union ibv_gid *gid);
struct address address_of_lid(uint16_t lid);

/* The destination of a path: its LID if it has one, or else its GID. */
struct address address_of_path(const struct ibv_path_record *path);

struct address_key address_key(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);

/* A kit_hash whose keys are addresses. */
void *address_table_get(const struct kit_hash *table, const struct address *address);
int address_table_put(struct kit_hash *table, const struct address *address, void *value);
void *address_table_remove(struct kit_hash *table, const struct address *address);
void address_table_free(struct kit_hash *table); /* and its values */

/* Safe to log, wherever the address came from. */
struct address_text address_text(const struct address *address);
struct address_text gid_text(const union ibv_gid *gid);

static inline bool gid_equal(const union ibv_gid *a, const union ibv_gid *b)
{
    return memcmp(a->raw, b->raw, sizeof(a->raw)) == 0;
}

static inline bool gid_is_zero(const union ibv_gid *gid)
{
    return !gid->global.subnet_prefix && !gid->global.interface_id;
}

#define LID_FIRST_MULTICAST 0xc000

static inline bool lid_is_unicast(uint64_t lid)
{
    return lid > 0 && lid < LID_FIRST_MULTICAST;
}

/* The first of the 2^lmc LIDs of a port. */
static inline uint16_t lid_base(uint16_t lid, uint8_t lmc)
{
    return lid >> lmc << lmc;
}

#endif
