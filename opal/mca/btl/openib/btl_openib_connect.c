#include "opal/mca/btl/openib/btl_openib_connect.h"

#include "opal/mca/btl/openib/btl_openib_route.h"
#include "opal/mca/btl/openib/btl_openib_trouble.h"

/* Time for the request that won a crossing to reach us. */
#define CROSSING_PATIENCE OPENIB_SECOND

static struct openib_link *link_of(mca_cpc_link_t *link)
{
    return kit_container_of(link, struct openib_link, cpc);
}

static struct openib_link *create_link(openib_peer_t *peer, struct openib_path *path, bool active,
                                       unsigned cpc_index)
{
    char problem[OPENIB_CAUSE_MAX];
    struct openib_link *link = openib_link_create(peer, path, active, problem, sizeof(problem));
    if (!link) {
        openib_trouble_shortage(peer, path, problem);
        return NULL;
    }
    link->cpc_index = cpc_index;
    link->module = link->port->offers[cpc_index].module;
    return link;
}

bool openib_connect(openib_peer_t *peer, const struct openib_rail *rail, struct openib_path *path)
{
    struct openib_link *link = create_link(peer, path, true, rail->local_cpc);
    if (!link) {
        return false;
    }
    link->generation = ++path->generation;
    struct openib_request request = {
        .token = peer->card->token & OPENIB_TOKEN_MASK,
        .from = openib.name,
        .from_port = path->local,
        .lane = path->lane,
        .generation = link->generation,
    };
    struct kit_writer writer = kit_writer_on(link->cpc.request, sizeof(link->cpc.request));
    openib_request_put(&writer, &request);

    const struct openib_card_port *remote = &peer->card->ports[rail->remote];
    link->cpc.peer_blob = remote->cpcs[rail->remote_cpc].blob;
    link->cpc.peer_blob_size = remote->cpcs[rail->remote_cpc].blob_size;
    openib_log(20, "link %u connects %s to %s of rank %u by %s", link->id, link->port->hca.name,
               remote->name, peer->name.vpid, link->port->offers[link->cpc_index].name);
    link->module->connect(link->module, &link->cpc);
    return true;
}

static struct openib_port *port_of(const mca_cpc_module_t *module, unsigned *cpc_index)
{
    for (unsigned i = 0; i < openib.port_count; i++) {
        for (*cpc_index = 0; *cpc_index < openib.ports[i]->offer_count; ++*cpc_index) {
            if (openib.ports[i]->offers[*cpc_index].module == module) {
                return openib.ports[i];
            }
        }
    }
    return NULL;
}

/* Ends the link that holds the path, if the request beats it. */
static enum openib_verdict make_way(openib_peer_t *peer, struct openib_path *path, uint16_t asked)
{
    struct openib_link *held = path->link;
    path->generation = openib_generation_later(asked, path->generation);
    if (!held) {
        return OPENIB_ACCEPTED;
    }
    enum openib_verdict verdict = openib_judge_request(asked, held->generation, held->cpc.active,
                                                       openib_name_lower(peer->name, openib.name));
    if (verdict == OPENIB_ACCEPTED) {
        openib_link_end(held,
                        held->state == OPENIB_LINK_READY ? "it broke at the peer's end" : NULL);
    }
    return verdict;
}

static struct openib_link *consider(const mca_cpc_module_t *module, struct kit_reader *bytes,
                                    struct openib_reply *reply)
{
    struct openib_request request;
    unsigned cpc_index;
    struct openib_port *port = port_of(module, &cpc_index);
    if (!port || !openib_request_get(bytes, &request) || request.lane >= openib.layout.count) {
        reply->verdict = OPENIB_REFUSED_MALFORMED;
        return NULL;
    }
    if (request.token != (openib.card.token & OPENIB_TOKEN_MASK)) {
        reply->verdict = OPENIB_REFUSED_TOKEN;
        return NULL;
    }
    if (openib.leaving) {
        reply->verdict = OPENIB_REFUSED_LEAVING;
        return NULL;
    }
    openib_peer_t *peer = openib_peer_get(request.from);
    struct openib_path *path = peer ? openib_path_get(peer, port->index, request.from_port,
                                                      request.lane, !openib_peer_duplex(peer))
                                    : NULL;
    if (!path) {
        reply->verdict = OPENIB_REFUSED_RESOURCES;
        return NULL;
    }
    reply->verdict = make_way(peer, path, request.generation);
    reply->generation = path->generation;
    if (reply->verdict != OPENIB_ACCEPTED) {
        return NULL;
    }
    struct openib_link *link = create_link(peer, path, false, cpc_index);
    if (!link) {
        reply->verdict = OPENIB_REFUSED_RESOURCES;
        return NULL;
    }
    link->generation = request.generation;
    reply->link = openib_link_describe(link);
    return link;
}

static mca_cpc_link_t *offer(mca_cpc_module_t *module, const uint8_t request[MCA_CPC_REQUEST_SIZE],
                             uint8_t reply_bytes[MCA_CPC_REPLY_SIZE])
{
    struct kit_reader reader = kit_reader_on(request, MCA_CPC_REQUEST_SIZE);
    struct openib_reply reply = {0};
    struct openib_link *link = consider(module, &reader, &reply);
    openib_log(20, "this rank %s", openib_verdict_text(reply.verdict));

    memset(reply_bytes, 0, MCA_CPC_REPLY_SIZE);
    struct kit_writer writer = kit_writer_on(reply_bytes, MCA_CPC_REPLY_SIZE);
    openib_reply_put(&writer, &reply);
    return link ? &link->cpc : NULL;
}

static bool read_reply(struct openib_link *link, const uint8_t *bytes, struct openib_reply *reply)
{
    struct kit_reader reader = kit_reader_on(bytes, bytes ? MCA_CPC_REPLY_SIZE : 0);
    bool valid = openib_reply_get(&reader, reply);
    if (!valid) {
        openib_link_end(link, "the answer to our connect request was not Verbena's");
    }
    return valid && link->state == OPENIB_LINK_CONNECTING;
}

static void ready(mca_cpc_link_t *cpc_link, const uint8_t reply_bytes[MCA_CPC_REPLY_SIZE])
{
    struct openib_link *link = link_of(cpc_link);
    struct openib_reply reply;
    if (!link->qp) {
        openib_link_end(link, "the connection manager reported it ready without a QP");
    } else if (cpc_link->active && read_reply(link, reply_bytes, &reply)) {
        openib_link_greet(link, &reply.link);
    }
    openib_link_establish(link);
}

static void refused(mca_cpc_link_t *cpc_link, const uint8_t reply_bytes[MCA_CPC_REPLY_SIZE])
{
    struct openib_link *link = link_of(cpc_link);
    struct openib_reply reply;
    if (!read_reply(link, reply_bytes, &reply)) {
        return;
    }
    if (reply.verdict == OPENIB_REFUSED_CROSSED) {
        openib_route_hold_off(link->path, CROSSING_PATIENCE);
        openib_link_end(link, NULL);
        return;
    }
    if (reply.verdict == OPENIB_REFUSED_STALE) {
        /* The peer's later request may be on its way too. */
        link->path->generation = openib_generation_later(reply.generation, link->path->generation);
        openib_route_hold_off(link->path, CROSSING_PATIENCE / 4);
    }
    char cause[OPENIB_CAUSE_MAX];
    snprintf(cause, sizeof(cause), "the peer %s", openib_verdict_text(reply.verdict));
    openib_link_end(link, cause);
}

static void failed(mca_cpc_link_t *cpc_link, const char *reason)
{
    struct openib_link *link = link_of(cpc_link);
    char cause[OPENIB_CAUSE_MAX];
    snprintf(cause, sizeof(cause), "%s: %s", link->port->offers[link->cpc_index].name, reason);
    openib_link_end(link, cause);
}

static void closed(mca_cpc_link_t *link)
{
    openib_link_end_by_peer(link_of(link));
}

static void describe_qp(mca_cpc_link_t *link, uint8_t bytes[MCA_CPC_QP_INFO_SIZE])
{
    struct openib_qp_info info;
    openib_qp_describe(link_of(link)->qp, &info);
    memset(bytes, 0, MCA_CPC_QP_INFO_SIZE);
    struct kit_writer writer = kit_writer_on(bytes, MCA_CPC_QP_INFO_SIZE);
    openib_qp_info_put(&writer, &info);
}

static int connect_qp(mca_cpc_link_t *link, const uint8_t bytes[MCA_CPC_QP_INFO_SIZE])
{
    struct openib_qp_info info;
    struct kit_reader reader = kit_reader_on(bytes, MCA_CPC_QP_INFO_SIZE);
    return openib_qp_info_get(&reader, &info) ? openib_qp_connect(link_of(link)->qp, &info)
                                              : -EBADMSG;
}

static int create_xrc(mca_cpc_link_t *cpc_link, enum ibv_qp_type type)
{
    struct openib_link *link = link_of(cpc_link);
    openib_qp_leave(link);
    int error = openib_qp_create(link, type);
    if (error) {
        char cause[OPENIB_CAUSE_MAX];
        snprintf(cause, sizeof(cause), "creating an XRC QP on %s: %s", link->port->hca.name,
                 strerror(-error));
        openib_trouble_shortage(link->peer, link->path, cause);
    }
    return error;
}

static int xrc_create_send(mca_cpc_link_t *link)
{
    return create_xrc(link, IBV_QPT_XRC_SEND);
}

static int xrc_create_recv(mca_cpc_link_t *link)
{
    return create_xrc(link, IBV_QPT_XRC_RECV);
}

static int xrc_share_send(mca_cpc_link_t *link, mca_cpc_link_t *with)
{
    struct openib_qp *qp = link_of(with)->qp;
    if (!qp || qp->broken) {
        return -ECONNRESET;
    }
    if (link_of(link)->qp != qp) {
        openib_qp_leave(link_of(link));
        openib_qp_share(link_of(link), qp);
    }
    return 0;
}

static int xrc_open_recv(mca_cpc_link_t *link, uint32_t number)
{
    openib_qp_leave(link_of(link));
    return openib_qp_open(link_of(link), number);
}

const mca_cpc_host_t openib_cpc_host = {
    .offer = offer,
    .ready = ready,
    .refused = refused,
    .failed = failed,
    .closed = closed,
    .describe_qp = describe_qp,
    .connect_qp = connect_qp,
    .xrc_create_send = xrc_create_send,
    .xrc_share_send = xrc_share_send,
    .xrc_create_recv = xrc_create_recv,
    .xrc_open_recv = xrc_open_recv,
    .log = openib_log,
};
