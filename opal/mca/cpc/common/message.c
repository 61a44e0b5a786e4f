#include "opal/mca/cpc/common/message.h"

enum {
    WIRE_VERSION = 1,
    QPN_MAX = 0xffffff
};

/* In the order in which they are written. */
enum field {
    REQUEST = 1 << 0,
    REPLY = 1 << 1,
    QP_INFO = 1 << 2,
    PASSIVE_QP = 1 << 3,
    ACTIVE_QP = 1 << 4,
    TEXT = 1 << 5
};

static const unsigned fields_of[CPC_CLOSE + 1] = {
    [CPC_REQUEST] = REQUEST | QP_INFO,
    [CPC_XRC_REQUEST] = REQUEST | PASSIVE_QP | ACTIVE_QP,
    [CPC_RESPONSE] = REPLY | QP_INFO | PASSIVE_QP,
    [CPC_XRC_RESPONSE] = REPLY,
    [CPC_REFUSAL] = REPLY,
    [CPC_FAILURE] = TEXT,
};

static void put_preamble(struct kit_writer *out, const char *name)
{
    kit_put_bytes(out, name, CPC_NAME_SIZE);
    kit_put_u8(out, WIRE_VERSION);
}

static bool get_preamble(struct kit_reader *in, const char *name)
{
    const uint8_t *magic = kit_get_view(in, CPC_NAME_SIZE);
    return magic && memcmp(magic, name, CPC_NAME_SIZE) == 0 && kit_get_u8(in) == WIRE_VERSION;
}

static bool read_exactly(const struct kit_reader *in)
{
    return !in->overflow && kit_reader_left(in) == 0;
}

size_t cpc_message_encode(const char *name, const struct cpc_message *message,
                          uint8_t bytes[CPC_MESSAGE_MAX])
{
    struct kit_writer out = kit_writer_on(bytes, CPC_MESSAGE_MAX);
    unsigned fields = fields_of[message->type];

    put_preamble(&out, name);
    kit_put_u8(&out, message->type);
    kit_put_u32(&out, message->link_number);
    kit_put_bytes(&out, message->request, fields & REQUEST ? MCA_CPC_REQUEST_SIZE : 0);
    kit_put_bytes(&out, message->reply, fields & REPLY ? MCA_CPC_REPLY_SIZE : 0);
    kit_put_bytes(&out, message->qp_info, fields & QP_INFO ? MCA_CPC_QP_INFO_SIZE : 0);
    if (fields & PASSIVE_QP) {
        kit_put_u32(&out, message->passive_qpn);
    }
    if (fields & ACTIVE_QP) {
        kit_put_u32(&out, message->active_qpn);
        hca_address_encode(&out, &message->active_port);
    }
    kit_put_bytes(&out, message->text, fields & TEXT ? CPC_TEXT_SIZE - 1 : 0);
    return out.used;
}

static void make_printable(char *text)
{
    for (; *text; text++) {
        if (*text < ' ' || *text > '~') {
            *text = '?';
        }
    }
}

bool cpc_message_decode(const char *name, const void *bytes, size_t length,
                        struct cpc_message *message)
{
    struct kit_reader in = kit_reader_on(bytes, length);
    if (!get_preamble(&in, name)) {
        return false;
    }
    *message = (struct cpc_message){.type = kit_get_u8(&in)};
    if (message->type < CPC_REQUEST || message->type > CPC_CLOSE) {
        return false;
    }

    unsigned fields = fields_of[message->type];
    message->link_number = kit_get_u32(&in);
    kit_get_bytes(&in, message->request, fields & REQUEST ? MCA_CPC_REQUEST_SIZE : 0);
    kit_get_bytes(&in, message->reply, fields & REPLY ? MCA_CPC_REPLY_SIZE : 0);
    kit_get_bytes(&in, message->qp_info, fields & QP_INFO ? MCA_CPC_QP_INFO_SIZE : 0);
    if (fields & PASSIVE_QP) {
        message->passive_qpn = kit_get_u32(&in);
    }
    if (fields & ACTIVE_QP) {
        message->active_qpn = kit_get_u32(&in);
        if (hca_address_decode(&in, &message->active_port) != 0) {
            return false;
        }
    }
    kit_get_bytes(&in, message->text, fields & TEXT ? CPC_TEXT_SIZE - 1 : 0);
    make_printable(message->text);
    return read_exactly(&in) && message->passive_qpn <= QPN_MAX && message->active_qpn <= QPN_MAX;
}

size_t cpc_contact_encode(const char *name, const struct cpc_contact *contact,
                          uint8_t blob[MCA_CPC_BLOB_MAX])
{
    struct kit_writer out = kit_writer_on(blob, MCA_CPC_BLOB_MAX);

    put_preamble(&out, name);
    kit_put_u64(&out, contact->token);
    hca_address_encode(&out, &contact->address.port);
    kit_put_u32(&out, contact->address.qpn);
    kit_put_u64(&out, contact->xrc_domain);
    return out.used;
}

bool cpc_contact_decode(const char *name, const void *blob, size_t length,
                        struct cpc_contact *contact)
{
    struct kit_reader in = kit_reader_on(blob, length);
    if (!get_preamble(&in, name)) {
        return false;
    }

    contact->token = kit_get_u64(&in);
    int status = hca_address_decode(&in, &contact->address.port);
    contact->address.qpn = kit_get_u32(&in);
    contact->xrc_domain = kit_get_u64(&in);
    return status == 0 && read_exactly(&in) && contact->address.qpn <= QPN_MAX;
}
