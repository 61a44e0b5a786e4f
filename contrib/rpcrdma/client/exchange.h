/* One call on a link: choosing its chunks, opening that memory to the server, and closing it again
 * before anything looks at the reply. These functions take the loop's lock themselves. */
#ifndef RPCRDMA_EXCHANGE_H
#define RPCRDMA_EXCHANGE_H

#include "contrib/rpcrdma/client/link.h"

struct exchange {
    struct link *link;
    uint32_t xid;
    uint64_t deadline_us;
    const struct buffer *call;
    const void *argument; /* bytes left out of `call`, or NULL */
    struct item argument_place;
    void *result; /* memory to offer as a Write chunk, or NULL */
    size_t result_size;
    size_t reply_room; /* how long the rest of the reply may be */
    bool one_way;      /* the reply is of no interest */
    bool holds_credit; /* while the server keeps a reply that did not fit */

    /* The outcome. */
    struct buffer *reply; /* for the caller to put */
    size_t result_length;
    bool spoils_link; /* it must take no more calls */
};

/* Returns RPC_SUCCESS, RPC_CANTSEND, RPC_CANTRECV or RPC_TIMEDOUT. */
enum clnt_stat exchange_run(struct exchange *exchange, struct problem *problem);

#endif
