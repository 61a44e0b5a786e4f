/* One reliable connection, at either end: its queue pair, receives, liveness and teardown. The
 * owner embeds it. Every function needs the loop's lock. */
#ifndef RPCRDMA_CONN_H
#define RPCRDMA_CONN_H

#include "contrib/rpcrdma/include/verbena/rpc_rdma.h"
#include "contrib/rpcrdma/protocol/greeting.h"
#include "contrib/rpcrdma/transport/hub.h"
#include "contrib/rpcrdma/transport/transfer.h"

struct conn;

struct conn_ops {
    /* Every event but those that end an open connection. */
    void (*event)(struct conn *conn, const struct rdma_cm_event *event);
    /* The message is valid only during the call. */
    void (*received)(struct conn *conn, const uint8_t *message, size_t length);
    /* The last word: the queue pair is gone, and the owner may free the connection. */
    void (*closed)(struct conn *conn);
};

enum conn_state {
    CONN_OPENING,
    CONN_OPEN,
    CONN_CLOSING, /* nothing more is sent or delivered; the loop will finish closing it */
    CONN_CLOSED
};

struct conn {
    struct loop *loop;
    const struct conn_ops *ops;
    const struct rpc_rdma_options *options;
    enum conn_state state;
    struct problem ending; /* an `error` of 0 means that it ended in the ordinary way */
    struct greeting agreed;
    struct rpc_rdma_stats stats;

    struct rdma_cm_id *id;
    struct cm_handler handler;
    struct port port;
    struct ring receives;
    struct send_queue sends;

    struct kit_timer timer; /* by state: the time limit on opening, the watchdog, the teardown */
    uint64_t posted_at_tick;
    uint64_t received_at_tick;
};

/* Takes over `id`, which must report to the loop's channel before the loop next runs. */
void conn_init(struct conn *conn, struct loop *loop, struct rdma_cm_id *id,
               const struct conn_ops *ops, const struct rpc_rdma_options *options);

/* Once the id has a device: creates the queue pair, and then posts `recv_depth` receives. The
 * second step may be repeated after -ENOMEM. */
int conn_create_queues(struct conn *conn, unsigned recv_depth, struct problem *problem);
int conn_post_receives(struct conn *conn, struct problem *problem);

/* What this end offers, before the peer has spoken. */
struct greeting conn_greeting(const struct conn *conn);
void conn_agree(struct conn *conn, const struct greeting *ours, const struct greeting *theirs);

/* On ESTABLISHED. */
void conn_opened(struct conn *conn);

/* Safe anywhere, and any number of times: only the first reason counts. */
void conn_close(struct conn *conn, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Finishes a close at once instead of leaving it to the loop. Not from a completion handler. */
void conn_reap(struct conn *conn);

static inline struct device *conn_device(const struct conn *conn)
{
    return conn->port.hub->device;
}

static inline struct pool *conn_pool(const struct conn *conn)
{
    return &conn_device(conn)->pool;
}

static inline bool conn_is_closing(const struct conn *conn)
{
    return conn->state >= CONN_CLOSING;
}

#endif
