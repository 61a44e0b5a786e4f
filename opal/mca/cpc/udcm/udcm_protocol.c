#include "opal/mca/cpc/udcm/udcm.h"

static void start(struct cpc_handshake *handshake)
{
    cpc_handshake_ask(handshake);
}

static void requested(struct cpc_handshake *handshake, const struct cpc_message *message)
{
    if (message->type == CPC_REQUEST) {
        cpc_handshake_accept(handshake, message);
    } else {
        cpc_handshake_unexpected(handshake, message);
    }
}

static void answered(struct cpc_handshake *handshake, const struct cpc_message *message)
{
    if (message->type == CPC_RESPONSE) {
        cpc_handshake_complete(handshake, message);
    } else {
        cpc_handshake_unexpected(handshake, message);
    }
}

const struct cpc_protocol udcm_protocol = {
    .name = "udcm",
    .handshake_size = sizeof(struct cpc_handshake),
    .start = start,
    .requested = requested,
    .answered = answered,
};
