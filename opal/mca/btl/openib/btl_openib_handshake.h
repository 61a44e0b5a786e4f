/* The messages that set a link up, and the rule that settles crossed connects. */
#ifndef BTL_OPENIB_HANDSHAKE_H
#define BTL_OPENIB_HANDSHAKE_H

#include "opal/mca/common/hca/address.h"

/* A request has room for no more. */
#define OPENIB_TOKEN_MASK UINT64_C(0xffffffffffff)

struct openib_name {
    uint32_t jobid;
    uint32_t vpid;
};

struct openib_request {
    uint64_t token; /* the target's */
    struct openib_name from;
    uint8_t from_port;
    uint8_t lane;
    uint16_t generation;
};

/* How to send to one end of a link. */
struct openib_link_info {
    uint32_t id;
    uint16_t credit;
    uint64_t status_address;
    uint32_t status_key;
    uint32_t srq_number; /* XRC */
};

enum openib_verdict {
    OPENIB_ACCEPTED,
    OPENIB_REFUSED_CROSSED, /* the target's own request is on its way, and wins */
    OPENIB_REFUSED_STALE,   /* the target has a link of a later generation */
    OPENIB_REFUSED_TOKEN,
    OPENIB_REFUSED_MALFORMED,
    OPENIB_REFUSED_RESOURCES,
    OPENIB_REFUSED_LEAVING,
};

struct openib_reply {
    enum openib_verdict verdict;
    uint16_t generation;
    struct openib_link_info link;
};

struct openib_qp_info {
    struct hca_address address;
    uint32_t number;
    uint32_t psn;
    uint8_t initiator_depth;
    uint8_t responder_resources;
};

/* Each reader returns false for what is cut short, foreign or impossible. */
void openib_request_put(struct kit_writer *writer, const struct openib_request *request);
bool openib_request_get(struct kit_reader *reader, struct openib_request *request);
void openib_reply_put(struct kit_writer *writer, const struct openib_reply *reply);
bool openib_reply_get(struct kit_reader *reader, struct openib_reply *reply);
void openib_link_info_put(struct kit_writer *writer, const struct openib_link_info *info);
bool openib_link_info_get(struct kit_reader *reader, struct openib_link_info *info);
void openib_qp_info_put(struct kit_writer *writer, const struct openib_qp_info *info);
bool openib_qp_info_get(struct kit_reader *reader, struct openib_qp_info *info);

/* Says why, to follow "the peer ". */
const char *openib_verdict_text(enum openib_verdict verdict);

static inline bool openib_name_lower(struct openib_name a, struct openib_name b)
{
    return a.jobid != b.jobid ? a.jobid < b.jobid : a.vpid < b.vpid;
}

static inline uint16_t openib_generation_later(uint16_t a, uint16_t b)
{
    return (int16_t) (a - b) > 0 ? a : b;
}

/* Judges a request against the link that already holds its path. Each attempt takes a generation
 * above any that its maker has seen, so a later one means that the asker has given the old link up.
 * Equal ones crossed, and the lower name's request wins. */
enum openib_verdict openib_judge_request(uint16_t asked, uint16_t held, bool held_is_ours,
                                         bool asker_is_lower);

#endif
