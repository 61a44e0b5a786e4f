#include "contrib/acm/sa.h"

#include "contrib/acm/wire.h"

enum {
    PATH_DGID = 1 << 2,
    PATH_SGID = 1 << 3,
    PATH_DLID = 1 << 4,
    PATH_REVERSIBLE = 1 << 11,
    PATH_COUNT = 1 << 12,
    PATH_PKEY = 1 << 13
};

#define JOIN_MASK                                                                                  \
    (UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID | UMAD_SA_MCM_COMP_MASK_QKEY |    \
     UMAD_SA_MCM_COMP_MASK_MTU_SEL | UMAD_SA_MCM_COMP_MASK_MTU | UMAD_SA_MCM_COMP_MASK_TCLASS |    \
     UMAD_SA_MCM_COMP_MASK_PKEY | UMAD_SA_MCM_COMP_MASK_RATE_SEL | UMAD_SA_MCM_COMP_MASK_RATE |    \
     UMAD_SA_MCM_COMP_MASK_SL | UMAD_SA_MCM_COMP_MASK_FLOW_LABEL | UMAD_SA_MCM_COMP_MASK_SCOPE |   \
     UMAD_SA_MCM_COMP_MASK_JOIN_STATE)

static struct umad_sa_packet request(uint8_t method, uint16_t attribute, uint32_t tid,
                                     uint64_t mask)
{
    return (struct umad_sa_packet){
        .mad_hdr = {.base_version = UMAD_BASE_VERSION,
                    .mgmt_class = UMAD_CLASS_SUBN_ADM,
                    .class_version = UMAD_SA_CLASS_VERSION,
                    .method = method,
                    .tid = htobe64(tid),
                    .attr_id = htobe16(attribute)},
        .comp_mask = htobe64(mask),
    };
}

void sa_path_query(struct umad_sa_packet *mad, uint32_t tid, const struct ibv_path_record *wanted,
                   uint64_t mask)
{
    *mad = request(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC, tid, mask);
    memcpy(mad->data, wanted, sizeof(*wanted));
}

uint64_t sa_describe_route(struct ibv_path_record *wanted, const union ibv_gid *source,
                           uint16_t pkey, const struct address *destination)
{
    uint64_t mask = PATH_SGID | PATH_REVERSIBLE | PATH_COUNT | PATH_PKEY;
    *wanted = (struct ibv_path_record){
        .sgid = *source,
        .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1,
        .pkey = htobe16(pkey),
    };
    if (destination->type == ADDRESS_LID) {
        memcpy(&wanted->dlid, destination->bytes, sizeof(wanted->dlid));
        return mask | PATH_DLID;
    }
    memcpy(wanted->dgid.raw, destination->bytes, sizeof(wanted->dgid.raw));
    return mask | PATH_DGID;
}

void sa_join(struct umad_sa_packet *mad, uint32_t tid, const union ibv_gid *port, uint16_t pkey,
             enum ibv_rate rate, enum ibv_mtu mtu)
{
    union ibv_gid mgid = wire_mgid(pkey, rate, mtu);
    struct umad_sa_mcmember_record record = {
        .qkey = htobe32(WIRE_QKEY),
        .mtu = sa_exactly(mtu),
        .pkey = htobe16(pkey | PKEY_FULL_MEMBER),
        .rate = sa_exactly(rate),
        .scope_state = umad_sa_mcm_set_scope_state(UMAD_SA_MCM_ADDR_SCOPE_SITE_LOCAL,
                                                   UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER),
    };
    memcpy(record.mgid, mgid.raw, sizeof(record.mgid));
    memcpy(record.portgid, port->raw, sizeof(record.portgid));
    *mad = request(UMAD_METHOD_SET, UMAD_SA_ATTR_MCMEMBER_REC, tid, JOIN_MASK);
    memcpy(mad->data, &record, sizeof(record));
}

/* The SA's own codes are in the high byte, and clients expect them unchanged. */
static uint8_t client_status(uint16_t mad_status)
{
    if (mad_status >> 8) {
        return mad_status >> 8;
    }
    return mad_status ? ACM_STATUS_EINVAL : ACM_STATUS_SUCCESS;
}

static bool decode_record(struct sa_reply *reply, const uint8_t *record, size_t size)
{
    size_t needed = reply->is_join ? sizeof(reply->group) : sizeof(reply->path);
    if (size < needed) {
        return false;
    }
    if (reply->is_join) {
        memcpy(&reply->group, record, needed);
        return be16toh(reply->group.mlid) >= LID_FIRST_MULTICAST;
    }
    memcpy(&reply->path, record, needed);
    return reply->path.dlid && !gid_is_zero(&reply->path.dgid);
}

bool sa_decode(struct sa_reply *reply, const void *packet, size_t size)
{
    const size_t record_offset = offsetof(struct umad_sa_packet, data);
    struct umad_hdr header;
    if (size < record_offset) {
        return false;
    }
    memcpy(&header, packet, sizeof(header));
    uint16_t attribute = be16toh(header.attr_id);
    *reply = (struct sa_reply){
        .tid = (uint32_t) be64toh(header.tid), /* the kernel owns the upper half */
        .is_join = attribute == UMAD_SA_ATTR_MCMEMBER_REC,
        .mad_status = be16toh(header.status),
        .status = client_status(be16toh(header.status)),
    };
    if (header.mgmt_class != UMAD_CLASS_SUBN_ADM || header.method != UMAD_METHOD_GET_RESP ||
        (!reply->is_join && attribute != UMAD_SA_ATTR_PATH_REC) ||
        (reply->mad_status & UMAD_STATUS_BUSY)) {
        return false;
    }
    return reply->status != ACM_STATUS_SUCCESS ||
           decode_record(reply, (const uint8_t *) packet + record_offset, size - record_offset);
}
