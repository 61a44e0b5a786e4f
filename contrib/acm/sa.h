/* Requests to the subnet administrator (SA), and its replies. */
#ifndef ACM_SA_H
#define ACM_SA_H

#include <arpa/inet.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sa_mcm.h>

#include "contrib/acm/address.h"

struct sa_reply {
    uint32_t tid;
    bool is_join;
    uint16_t mad_status;
    uint8_t status; /* ACM_STATUS_*; the record is valid only on success */
    union {
        struct ibv_path_record path;
        struct umad_sa_mcmember_record group;
    };
};

/* Asks for one path that matches the fields of `wanted` named in `mask`. */
void sa_path_query(struct umad_sa_packet *mad, uint32_t tid, const struct ibv_path_record *wanted,
                   uint64_t mask);

/* Describes a reversible path to a GID or a LID for sa_path_query, and returns the mask. */
uint64_t sa_describe_route(struct ibv_path_record *wanted, const union ibv_gid *source,
                           uint16_t pkey, const struct address *destination);

/* Joins the providers' group for this partition, rate and MTU, and creates it if need be. */
void sa_join(struct umad_sa_packet *mad, uint32_t tid, const union ibv_gid *port, uint16_t pkey,
             enum ibv_rate rate, enum ibv_mtu mtu);

/* False for what is best treated as silence: not a reply, malformed, or "busy". */
bool sa_decode(struct sa_reply *reply, const void *packet, size_t size);

/* An MTU, rate or lifetime field that means this very value. */
static inline uint8_t sa_exactly(uint8_t value)
{
    return umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, value);
}

#endif
