/*
 * What udcm and xoob publish and send, big-endian. Each begins with the CPC's four-letter name and
 * a version byte.
 *
 * Modex blob:  rdgram token (8)   port address (20)   UD QP (4)   XRC domain (8)
 * Message:     type (1)   the active side's number for the link (4)   then, by type:
 */
#ifndef CPC_COMMON_MESSAGE_H
#define CPC_COMMON_MESSAGE_H

#include "opal/mca/common/rdgram/rdgram.h"
#include "opal/mca/cpc/cpc.h"

#define CPC_NAME_SIZE   4
#define CPC_TEXT_SIZE   160
#define CPC_MESSAGE_MAX 204 /* one packet of the smallest size */

enum cpc_message_type {
    /* From the active side. */
    CPC_REQUEST = 1,     /* request, QP description */
    CPC_XRC_REQUEST = 2, /* request, receive QP (4), send QP (4), the sender's port address */
    CPC_WITHDRAW = 3,    /* nothing: the active side has closed the link */

    /* From the passive side. */
    CPC_RESPONSE = 4,     /* reply, QP description, that QP's number (4) */
    CPC_XRC_RESPONSE = 5, /* reply */
    CPC_NOT_READY = 6,    /* nothing: that receive QP is gone */
    CPC_REFUSAL = 7,      /* reply */
    CPC_FAILURE = 8,      /* text, padded with zeros */
    CPC_CLOSE = 9         /* nothing: the passive side has closed the link */
};

struct cpc_message {
    enum cpc_message_type type;
    uint32_t link_number;
    uint8_t request[MCA_CPC_REQUEST_SIZE];
    uint8_t reply[MCA_CPC_REPLY_SIZE];
    uint8_t qp_info[MCA_CPC_QP_INFO_SIZE];
    uint32_t passive_qpn;
    uint32_t active_qpn;
    struct hca_address active_port;
    char text[CPC_TEXT_SIZE]; /* terminated; printable once decoded */
};

struct cpc_contact {
    uint64_t token;
    struct rdgram_address address;
    uint64_t xrc_domain;
};

static inline bool cpc_message_is_from_active(enum cpc_message_type type)
{
    return type < CPC_RESPONSE;
}

/* The encoders return the length. The decoders return false for anything but a whole, valid one. */
size_t cpc_message_encode(const char *name, const struct cpc_message *message,
                          uint8_t bytes[CPC_MESSAGE_MAX]);
bool cpc_message_decode(const char *name, const void *bytes, size_t length,
                        struct cpc_message *message);
size_t cpc_contact_encode(const char *name, const struct cpc_contact *contact,
                          uint8_t blob[MCA_CPC_BLOB_MAX]);
bool cpc_contact_decode(const char *name, const void *blob, size_t length,
                        struct cpc_contact *contact);

#endif
