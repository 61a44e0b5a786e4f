#include "opal/mca/btl/openib/btl_openib_handshake.h"

#include "opal/mca/btl/openib/btl_openib_limits.h"
#include "opal/mca/btl/openib/btl_openib_wire.h"
#include "opal/mca/common/hca/qp.h"

#define HANDSHAKE_MAGIC 0x56 /* 'V' */
#define LINK_VERSION    1

static void put_preamble(struct kit_writer *writer)
{
    kit_put_u8(writer, HANDSHAKE_MAGIC);
    kit_put_u8(writer, LINK_VERSION);
}

static bool get_preamble(struct kit_reader *reader)
{
    return kit_get_u16(reader) == (HANDSHAKE_MAGIC << 8 | LINK_VERSION);
}

void openib_request_put(struct kit_writer *writer, const struct openib_request *request)
{
    put_preamble(writer);
    kit_put_u64(writer, request->token << 16 | request->generation);
    kit_put_u32(writer, request->from.jobid);
    kit_put_u32(writer, request->from.vpid);
    kit_put_u8(writer, request->from_port);
    kit_put_u8(writer, request->lane);
}

bool openib_request_get(struct kit_reader *reader, struct openib_request *request)
{
    bool ours = get_preamble(reader);
    uint64_t token_and_generation = kit_get_u64(reader);
    request->token = token_and_generation >> 16;
    request->generation = (uint16_t) token_and_generation;
    request->from.jobid = kit_get_u32(reader);
    request->from.vpid = kit_get_u32(reader);
    request->from_port = kit_get_u8(reader);
    request->lane = kit_get_u8(reader);
    return ours && !reader->overflow && request->from_port < OPENIB_MAX_PORTS &&
           request->lane < OPENIB_MAX_LANES;
}

void openib_link_info_put(struct kit_writer *writer, const struct openib_link_info *info)
{
    kit_put_u32(writer, info->id);
    kit_put_u16(writer, info->credit);
    kit_put_u64(writer, info->status_address);
    kit_put_u32(writer, info->status_key);
    kit_put_u32(writer, info->srq_number);
}

bool openib_link_info_get(struct kit_reader *reader, struct openib_link_info *info)
{
    info->id = kit_get_u32(reader);
    info->credit = kit_get_u16(reader);
    info->status_address = kit_get_u64(reader);
    info->status_key = kit_get_u32(reader);
    info->srq_number = kit_get_u32(reader);
    return !reader->overflow && info->id <= OPENIB_LINK_ID_MASK &&
           info->credit <= OPENIB_MAX_WINDOW;
}

void openib_reply_put(struct kit_writer *writer, const struct openib_reply *reply)
{
    put_preamble(writer);
    kit_put_u8(writer, (uint8_t) reply->verdict);
    kit_put_u16(writer, reply->generation);
    openib_link_info_put(writer, &reply->link);
}

bool openib_reply_get(struct kit_reader *reader, struct openib_reply *reply)
{
    bool ours = get_preamble(reader);
    reply->verdict = (enum openib_verdict) kit_get_u8(reader);
    reply->generation = kit_get_u16(reader);
    return openib_link_info_get(reader, &reply->link) && ours &&
           reply->verdict <= OPENIB_REFUSED_LEAVING &&
           (reply->verdict != OPENIB_ACCEPTED || reply->link.credit > 0);
}

void openib_qp_info_put(struct kit_writer *writer, const struct openib_qp_info *info)
{
    put_preamble(writer);
    hca_address_encode(writer, &info->address);
    kit_put_u32(writer, info->number);
    kit_put_u32(writer, info->psn);
    kit_put_u8(writer, info->initiator_depth);
    kit_put_u8(writer, info->responder_resources);
}

bool openib_qp_info_get(struct kit_reader *reader, struct openib_qp_info *info)
{
    if (!get_preamble(reader) || hca_address_decode(reader, &info->address) != 0) {
        return false;
    }
    info->number = kit_get_u32(reader);
    info->psn = kit_get_u32(reader);
    info->initiator_depth = kit_get_u8(reader);
    info->responder_resources = kit_get_u8(reader);
    return !reader->overflow && info->psn <= HCA_PSN_MASK;
}

const char *openib_verdict_text(enum openib_verdict verdict)
{
    static const char *const texts[] = {
        [OPENIB_ACCEPTED] = "accepted the request",
        [OPENIB_REFUSED_CROSSED] = "was connecting at the same moment",
        [OPENIB_REFUSED_STALE] = "has a newer connection",
        [OPENIB_REFUSED_TOKEN] = "refused the token, so it is another process than expected",
        [OPENIB_REFUSED_MALFORMED] = "could not read the request",
        [OPENIB_REFUSED_RESOURCES] = "is out of QPs or lockable memory",
        [OPENIB_REFUSED_LEAVING] = "has called MPI_Finalize",
    };
    return texts[verdict];
}

enum openib_verdict openib_judge_request(uint16_t asked, uint16_t held, bool held_is_ours,
                                         bool asker_is_lower)
{
    if (asked == held && held_is_ours) {
        return asker_is_lower ? OPENIB_ACCEPTED : OPENIB_REFUSED_CROSSED;
    }
    return (int16_t) (asked - held) > 0 ? OPENIB_ACCEPTED : OPENIB_REFUSED_STALE;
}
