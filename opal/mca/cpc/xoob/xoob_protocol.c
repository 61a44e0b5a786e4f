/*
 * A node is the ranks that share an XRC domain. A link runs one way: from our send QP for the node,
 * through a receive QP that every contacted rank there holds open, into one rank's SRQs.
 *
 *   node        event                          then
 *   closed      a link starts                  it founds the send QP: REQUEST; connecting
 *   connecting  a link starts                  it waits
 *   connecting  RESPONSE                       connected; the waiting links start again
 *   connecting  the founder ends               closed; the waiting links start again
 *   connected   a link starts                  it shares the send QP: XRC_REQUEST
 *   connected   XRC_RESPONSE                   that link is ready
 *   connected   NOT_READY                      closed; that link starts again
 *   connected   its last link ends             closed
 *
 * A closed node is simply absent from the table. One closed by NOT_READY lives on outside it until
 * its other links have left, so that a late answer about it cannot disturb its successor.
 */
#include "opal/mca/cpc/xoob/xoob.h"

#include <stdlib.h>

enum {
    MAX_RESTARTS = 8
};

struct node {
    uint64_t domain;
    bool listed;
    bool connected;
    uint32_t recv_qpn;
    struct kit_list members; /* links on the send QP; while connecting, only the founder */
    struct kit_list waiting;
};

struct xoob_handshake {
    struct cpc_handshake base;
    struct node *node; /* of which it is a member */
    struct kit_list membership;
    unsigned restarts;
};

static struct xoob_handshake *xoob_of(struct cpc_handshake *handshake)
{
    return kit_container_of(handshake, struct xoob_handshake, base);
}

static void restart_waiting(struct node *node)
{
    struct kit_list *turn;
    while ((turn = kit_list_pop_front(&node->waiting))) {
        cpc_handshake_restart(kit_container_of(turn, struct cpc_handshake, turn));
    }
}

static void close_node(struct cpc_exchange *exchange, struct node *node)
{
    if (node->listed) {
        node->listed = false;
        kit_hash_remove(&exchange->shared, &node->domain, sizeof(node->domain));
        restart_waiting(node);
    }
}

static void enter(struct node *node, struct cpc_handshake *handshake)
{
    xoob_of(handshake)->node = node;
    kit_list_push_back(&node->members, &xoob_of(handshake)->membership);
}

static void leave(struct cpc_handshake *handshake)
{
    struct node *node = xoob_of(handshake)->node;
    if (!node) {
        return;
    }

    xoob_of(handshake)->node = NULL;
    kit_list_remove(&xoob_of(handshake)->membership);
    if (kit_list_empty(&node->members)) {
        close_node(handshake->exchange, node);
        free(node);
    }
}

static void found_node(struct cpc_handshake *handshake)
{
    struct cpc_exchange *exchange = handshake->exchange;
    struct node *node = malloc(sizeof(*node));

    if (!node || kit_hash_put(&exchange->shared, &handshake->xrc_domain,
                              sizeof(handshake->xrc_domain), node) != 0) {
        free(node);
        cpc_handshake_fail(handshake, "out of memory");
        return;
    }
    *node = (struct node){.domain = handshake->xrc_domain, .listed = true};
    kit_list_init(&node->members);
    kit_list_init(&node->waiting);
    enter(node, handshake);

    int status = exchange->host->xrc_create_send(handshake->link);
    if (status != 0) {
        cpc_handshake_fail(handshake, "could not create an XRC send QP on %s: %s",
                           exchange->port->name, strerror(-status));
        return;
    }
    cpc_handshake_ask(handshake);
}

static void join_node(struct cpc_handshake *handshake, struct node *node)
{
    struct cpc_exchange *exchange = handshake->exchange;
    struct xoob_handshake *member =
        kit_container_of(node->members.next, struct xoob_handshake, membership);

    if (exchange->host->xrc_share_send(handshake->link, member->base.link) != 0) {
        /* The send QP has broken, and the transport is about to close its links. */
        close_node(exchange, node);
        found_node(handshake);
        return;
    }
    enter(node, handshake);
    cpc_handshake_send(handshake, &(struct cpc_message){.type = CPC_XRC_REQUEST,
                                                        .passive_qpn = node->recv_qpn,
                                                        .active_qpn = handshake->link->qp->qp_num,
                                                        .active_port = exchange->address.port});
}

static void start(struct cpc_handshake *handshake)
{
    struct node *node = kit_hash_get(&handshake->exchange->shared, &handshake->xrc_domain,
                                     sizeof(handshake->xrc_domain));
    if (!node) {
        found_node(handshake);
    } else if (node->connected) {
        join_node(handshake, node);
    } else {
        kit_list_push_back(&node->waiting, &handshake->turn);
        cpc_handshake_wait(handshake);
    }
}

static void take_not_ready(struct cpc_handshake *handshake, struct node *node)
{
    struct cpc_exchange *exchange = handshake->exchange;

    exchange->host->log(
        CPC_LOG_UNUSUAL,
        "xoob on %s: NOT_READY from rank %u: receive QP %#x is gone; starting again",
        exchange->port->name, handshake->link->peer_vpid, node->recv_qpn);
    close_node(exchange, node);
    leave(handshake);
    if (++xoob_of(handshake)->restarts > MAX_RESTARTS) {
        cpc_handshake_fail(handshake, "the peer could open none of %d XRC receive QPs of its node",
                           MAX_RESTARTS + 1);
    } else {
        cpc_handshake_restart(handshake);
    }
}

static void answered(struct cpc_handshake *handshake, const struct cpc_message *message)
{
    struct node *node = xoob_of(handshake)->node;

    if (node->connected == (message->type == CPC_RESPONSE)) {
        cpc_handshake_unexpected(handshake, message);
    } else if (message->type == CPC_XRC_RESPONSE) {
        cpc_handshake_ready(handshake, message);
    } else if (message->type == CPC_NOT_READY) {
        take_not_ready(handshake, node);
    } else if (cpc_handshake_complete(handshake, message)) {
        node->connected = true;
        node->recv_qpn = message->passive_qpn;
        restart_waiting(node);
    }
}

/* A QP is opened by its number alone, which may since have gone to one for another sender. */
static bool receives_from(struct ibv_qp *qp, const struct cpc_message *request)
{
    const struct hca_address *sender = &request->active_port;
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr = {0};

    if (ibv_query_qp(qp, &attr, IBV_QP_STATE | IBV_QP_DEST_QPN | IBV_QP_AV, &init) != 0 ||
        (attr.qp_state != IBV_QPS_RTR && attr.qp_state != IBV_QPS_RTS) ||
        attr.dest_qp_num != request->active_qpn) {
        return false;
    }
    if (attr.ah_attr.is_global) {
        return memcmp(&attr.ah_attr.grh.dgid, &sender->gid, sizeof(sender->gid)) == 0;
    }
    /* Older kernels' mlx4 and mlx5 report no path for an XRC QP. */
    return attr.ah_attr.dlid == sender->lid || attr.ah_attr.dlid == 0;
}

static void open_receiver(struct cpc_handshake *handshake, const struct cpc_message *request)
{
    if (handshake->exchange->host->xrc_open_recv(handshake->link, request->passive_qpn) == 0 &&
        receives_from(handshake->link->qp, request)) {
        if (cpc_handshake_send(handshake, &(struct cpc_message){.type = CPC_XRC_RESPONSE})) {
            cpc_handshake_ready(handshake, NULL);
        }
    } else if (cpc_handshake_send(handshake, &(struct cpc_message){.type = CPC_NOT_READY})) {
        /* The link stays, since the transport must not be offered the same request twice. */
        cpc_handshake_wait(handshake);
    }
}

static void requested(struct cpc_handshake *handshake, const struct cpc_message *message)
{
    if (message->type == CPC_XRC_REQUEST) {
        open_receiver(handshake, message);
        return;
    }
    int status = handshake->exchange->host->xrc_create_recv(handshake->link);
    if (status != 0) {
        cpc_handshake_fail(handshake, "could not create an XRC receive QP on %s: %s",
                           handshake->exchange->port->name, strerror(-status));
        return;
    }
    cpc_handshake_accept(handshake, message);
}

const struct cpc_protocol xoob_protocol = {
    .name = "xoob",
    .handshake_size = sizeof(struct xoob_handshake),
    .start = start,
    .requested = requested,
    .answered = answered,
    .ended = leave,
};
