/*
 * Handshakes over rdgram: all that udcm and xoob have in common. It matches messages to links,
 * keeps the deadlines, and deals with refusals, failures and closing. A protocol decides only what
 * to ask and how to answer. Nothing here reads a clock or touches a device.
 *
 * rdgram loses and repeats nothing short of giving a stream up, so no message is ever sent twice: a
 * handshake whose stream is given up fails, and the transport starts another.
 */
#ifndef CPC_COMMON_EXCHANGE_H
#define CPC_COMMON_EXCHANGE_H

#include "opal/mca/common/kit/hash.h"
#include "opal/mca/common/kit/list.h"
#include "opal/mca/common/kit/timers.h"
#include "opal/mca/cpc/common/message.h"

/* Levels of btl_base_verbose. */
enum {
    CPC_LOG_UNUSUAL = 10,
    CPC_LOG_TRACE = 50
};

enum cpc_handshake_state {
    CPC_HANDSHAKE_WAITING, /* active: for its turn to ask; passive: for a request it can meet */
    CPC_HANDSHAKE_ASKED,
    CPC_HANDSHAKE_READY,
    CPC_HANDSHAKE_ENDED /* the transport has been told, and will close the link */
};

/* One for each link. A protocol may embed it at the start of something larger. */
struct cpc_handshake {
    struct cpc_exchange *exchange;
    mca_cpc_link_t *link;
    struct rdgram_peer *peer;
    uint32_t number;
    enum cpc_handshake_state state;
    bool peer_has_link;
    struct kit_list turn; /* in the exchange's "starting" list, or in a list of the protocol's */
    struct kit_timer timer;
    uint64_t xrc_domain;               /* active: the peer's */
    uint8_t reply[MCA_CPC_REPLY_SIZE]; /* passive: the transport's */
};

struct cpc_protocol {
    const char *name; /* CPC_NAME_SIZE letters */
    size_t handshake_size;
    /* An active handshake that is WAITING has its turn. */
    void (*start)(struct cpc_handshake *handshake);
    /* A REQUEST or XRC_REQUEST for a passive one that is WAITING. */
    void (*requested)(struct cpc_handshake *handshake, const struct cpc_message *message);
    /* A RESPONSE, XRC_RESPONSE or NOT_READY for one that is ASKED. */
    void (*answered)(struct cpc_handshake *handshake, const struct cpc_message *message);
    /* Optional. The handshake has ended or is being closed; runs once. */
    void (*ended)(struct cpc_handshake *handshake);
};

struct cpc_exchange {
    mca_cpc_module_t module; /* first, so that the two convert */
    const struct cpc_protocol *protocol;
    const mca_cpc_port_t *port;
    const mca_cpc_host_t *host;
    struct rdgram *rdgram;
    struct rdgram_link *link;
    struct rdgram_address address;
    uint64_t token;
    uint64_t patience_us;

    uint64_t now; /* the owner sets it before rdgram_input() */
    uint32_t last_number;
    struct kit_hash handshakes;
    struct kit_list starting;
    struct kit_timers timers;
    struct kit_hash shared; /* the protocol's own; empty once every link is closed */
    uint64_t dropped_messages;
};

struct cpc_timing {
    uint64_t resend_us; /* the longest interval */
    unsigned max_retry;
};

/*
 * Sets the module's connect and close. "token" is random; the process's own would not do, since
 * rdgram must tell a peer's ports apart. Returns 0 or a negative errno.
 */
int cpc_exchange_init(struct cpc_exchange *exchange, const struct cpc_protocol *protocol,
                      const mca_cpc_port_t *port, const mca_cpc_host_t *host,
                      const struct cpc_timing *timing, uint64_t token);
/* Fills the module's blob: packets leave through "link", and peers should send to "address". */
void cpc_exchange_attach(struct cpc_exchange *exchange, struct rdgram_link *link,
                         const struct rdgram_address *address);
/* Returns the next deadline, in microseconds. */
uint64_t cpc_exchange_step(struct cpc_exchange *exchange, uint64_t now_us);
void cpc_exchange_destroy(struct cpc_exchange *exchange);

/* The rest is for protocols. What returns false has ended the handshake. */

/* Fills in the link's number, and the transport's request or reply. */
bool cpc_handshake_send(struct cpc_handshake *handshake, struct cpc_message *message);
/* Sends a REQUEST that describes the link's QP. */
bool cpc_handshake_ask(struct cpc_handshake *handshake);
/* Joins the link's QP to that of a REQUEST, and sends the RESPONSE. */
bool cpc_handshake_accept(struct cpc_handshake *handshake, const struct cpc_message *request);
/* Joins the link's QP to that of a RESPONSE. */
bool cpc_handshake_complete(struct cpc_handshake *handshake, const struct cpc_message *response);
/* "answer" is NULL on the passive side. */
void cpc_handshake_ready(struct cpc_handshake *handshake, const struct cpc_message *answer);
/* Has "start" run for it again. */
void cpc_handshake_restart(struct cpc_handshake *handshake);
/* Starts the clock, unless it is running, on a wait for something other than an answer. */
void cpc_handshake_wait(struct cpc_handshake *handshake);
/* Tells the transport, and an active peer too. */
void cpc_handshake_fail(struct cpc_handshake *handshake, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* For a message that this protocol never sends at this point. */
void cpc_handshake_unexpected(struct cpc_handshake *handshake, const struct cpc_message *message);

#endif
