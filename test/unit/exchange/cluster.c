#include "test/unit/exchange/cluster.h"

#include <errno.h>
#include <stdio.h>

enum {
    MAX_QPS = 256
};

struct cluster cluster;
static struct fake_qp qps[NODES][MAX_QPS];
static uint32_t last_serial;

static struct fake_link *fake_of(mca_cpc_link_t *link)
{
    return kit_container_of(link, struct fake_link, base);
}

static struct rank *rank_of(mca_cpc_link_t *link)
{
    return &cluster.ranks[fake_of(link)->rank];
}

static unsigned node_of(mca_cpc_link_t *link)
{
    return fake_of(link)->rank / RANKS_PER_NODE;
}

struct fake_qp *qp_of(const struct fake_link *link)
{
    return (struct fake_qp *) link->base.qp;
}

unsigned count_qps(unsigned node, enum ibv_qp_type type)
{
    unsigned count = 0;
    for (unsigned i = 0; i < MAX_QPS; i++) {
        count += qps[node][i].references > 0 && qps[node][i].verbs.qp_type == type;
    }
    return count;
}

static void set_qp(mca_cpc_link_t *link, struct fake_qp *qp)
{
    if (qp) {
        assert_int_equal(fake_of(link)->outcome, PENDING);
        qp->references++;
    }
    if (link->qp) {
        qp_of(fake_of(link))->references--;
    }
    link->qp = (struct ibv_qp *) qp;
}

static void create_qp(mca_cpc_link_t *link, enum ibv_qp_type type)
{
    unsigned node = node_of(link);
    unsigned number = 1;

    while (qps[node][number].references > 0) {
        assert_true(++number < MAX_QPS);
    }
    qps[node][number] = (struct fake_qp){
        .verbs = {.qp_num = number, .qp_type = type}, .node = node, .serial = ++last_serial};
    set_qp(link, &qps[node][number]);
}

/* Each node has one port, whose LID is its number plus one. */
int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                 struct ibv_qp_init_attr *init_attr)
{
    struct fake_qp *fake = (struct fake_qp *) qp;

    (void) attr_mask;
    (void) init_attr;
    *attr =
        (struct ibv_qp_attr){.qp_state = fake->connected ? IBV_QPS_RTR : IBV_QPS_INIT,
                             .dest_qp_num = fake->remote_qpn,
                             .ah_attr.dlid = cluster.query_omits_path ? 0 : fake->remote_node + 1};
    attr->qp_state = fake->broken ? IBV_QPS_ERR : attr->qp_state;
    return 0;
}

static struct fake_link *new_link(unsigned rank, bool active)
{
    assert_true(cluster.link_count < MAX_LINKS);
    struct fake_link *link = &cluster.links[cluster.link_count++];

    *link = (struct fake_link){.base = {.port = &cluster.ranks[rank].port, .active = active},
                               .rank = rank};
    if (!cluster.ranks[rank].port.xrc) {
        create_qp(&link->base, IBV_QPT_RC);
    }
    return link;
}

/* Requests and replies both name the active link. */
static struct fake_link *link_named(const uint8_t *bytes)
{
    unsigned index;
    memcpy(&index, bytes, sizeof(index));
    assert_true(index < cluster.link_count);
    return &cluster.links[index];
}

static mca_cpc_link_t *offer(mca_cpc_module_t *module, const uint8_t request[MCA_CPC_REQUEST_SIZE],
                             uint8_t reply[MCA_CPC_REPLY_SIZE])
{
    struct rank *rank = (struct rank *) module;
    struct fake_link *active = link_named(request);

    memset(reply, 0, MCA_CPC_REPLY_SIZE);
    memcpy(reply, request, MCA_CPC_REQUEST_SIZE);
    if (rank->refuses) {
        return NULL;
    }
    /* A request may come again only after NOT_READY, to a side that has since closed the link. */
    assert_true(!active->other || (rank->port.xrc && active->other->closed));
    active->other = new_link(rank - cluster.ranks, false);
    active->other->other = active;
    return &active->other->base;
}

static void ready(mca_cpc_link_t *base, const uint8_t reply[MCA_CPC_REPLY_SIZE])
{
    struct fake_link *link = fake_of(base);

    assert_int_equal(link->outcome, PENDING);
    assert_true(qp_of(link)->connected);
    link->outcome = READY;
    link->qp_serial = qp_of(link)->serial;
    link->remote_qp_serial = qp_of(link)->remote_serial;
    if (!base->active) {
        assert_null(reply);
        return;
    }
    assert_ptr_equal(link_named(reply), link);
    assert_int_equal(link->remote_qp_serial, link->other->qp_serial);
    assert_int_equal(link->other->remote_qp_serial, link->qp_serial);
}

static void end(mca_cpc_link_t *link, enum outcome outcome)
{
    assert_false(fake_of(link)->closed);
    assert_true(fake_of(link)->outcome <= READY);
    fake_of(link)->outcome = outcome;
}

static void refused(mca_cpc_link_t *link, const uint8_t reply[MCA_CPC_REPLY_SIZE])
{
    assert_ptr_equal(link_named(reply), link);
    end(link, REFUSED);
}

static void failed(mca_cpc_link_t *link, const char *reason)
{
    snprintf(fake_of(link)->reason, MCA_CPC_REASON_MAX, "%s", reason);
    end(link, FAILED);
}

static void closed(mca_cpc_link_t *link)
{
    end(link, CLOSED_BY_PEER);
}

static void describe_qp(mca_cpc_link_t *link, uint8_t info[MCA_CPC_QP_INFO_SIZE])
{
    struct fake_qp *qp = qp_of(fake_of(link));
    struct kit_writer out = kit_writer_on(info, MCA_CPC_QP_INFO_SIZE);

    kit_put_u32(&out, qp->node);
    kit_put_u32(&out, qp->verbs.qp_num);
    kit_put_u32(&out, qp->serial);
}

static int connect_qp(mca_cpc_link_t *link, const uint8_t peer_info[MCA_CPC_QP_INFO_SIZE])
{
    struct fake_qp *qp = qp_of(fake_of(link));
    struct kit_reader in = kit_reader_on(peer_info, MCA_CPC_QP_INFO_SIZE);

    assert_false(qp->connected);
    qp->remote_node = kit_get_u32(&in);
    qp->remote_qpn = kit_get_u32(&in);
    qp->remote_serial = kit_get_u32(&in);
    qp->connected = rank_of(link)->connect_status == 0;
    return rank_of(link)->connect_status;
}

static int xrc_create(mca_cpc_link_t *link)
{
    if (rank_of(link)->create_status == 0) {
        create_qp(link, link->active ? IBV_QPT_XRC_SEND : IBV_QPT_XRC_RECV);
    }
    return rank_of(link)->create_status;
}

static int xrc_share_send(mca_cpc_link_t *link, mca_cpc_link_t *with)
{
    struct fake_qp *qp = qp_of(fake_of(with));

    assert_ptr_equal(rank_of(link), rank_of(with));
    assert_true(qp->connected);
    if (qp->broken) {
        return -EPIPE;
    }
    set_qp(link, qp);
    return 0;
}

static int xrc_open_recv(mca_cpc_link_t *link, uint32_t qp_num)
{
    struct fake_qp *qp = &qps[node_of(link)][qp_num];

    if (qp->references == 0 || qp->verbs.qp_type != IBV_QPT_XRC_RECV) {
        return -EINVAL;
    }
    if (rank_of(link)->open_status == 0) {
        set_qp(link, qp);
    }
    return rank_of(link)->open_status;
}

static void log_nothing(int level, const char *format, ...)
{
    (void) level;
    (void) format;
}

static const mca_cpc_host_t host = {
    .offer = offer,
    .ready = ready,
    .refused = refused,
    .failed = failed,
    .closed = closed,
    .describe_qp = describe_qp,
    .connect_qp = connect_qp,
    .xrc_create_send = xrc_create,
    .xrc_share_send = xrc_share_send,
    .xrc_create_recv = xrc_create,
    .xrc_open_recv = xrc_open_recv,
    .log = log_nothing,
};

void cluster_close(struct fake_link *link)
{
    mca_cpc_module_t *module = &cluster.ranks[link->rank].exchange.module;

    if (!link->closed) {
        module->close(module, &link->base);
        link->closed = true;
        set_qp(&link->base, NULL);
    }
}

static uint64_t step_rank(struct network_port *port)
{
    unsigned rank = port - cluster.network.ports;
    uint64_t deadline = cpc_exchange_step(&cluster.ranks[rank].exchange, cluster.network.now);

    for (unsigned i = 0; i < cluster.link_count; i++) {
        struct fake_link *link = &cluster.links[i];
        if (link->rank == rank && link->outcome > READY && !link->closed) {
            cluster_close(link);
            deadline = 0;
        }
    }
    return deadline;
}

static bool filter(struct network *network, struct network_packet *packet)
{
    const struct rdgram_data *data = &packet->decoded.data;
    unsigned *to_lose = &cluster.acks_to_lose;
    struct cpc_message message;

    (void) network;
    if (packet->decoded.type == RDGRAM_DATA) {
        if (!cpc_message_decode(cluster.ranks[0].exchange.protocol->name, data->payload,
                                data->length, &message)) {
            return true;
        }
        cluster.transmitted[message.type]++;
        to_lose = &cluster.to_lose[message.type];
    }
    return *to_lose == 0 || (--*to_lose, false);
}

void cluster_start(const struct cpc_protocol *protocol, bool xrc, uint64_t seed)
{
    const struct cpc_timing timing = {.resend_us = 500 * MS, .max_retry = 25};

    memset(&cluster, 0, sizeof(cluster));
    memset(qps, 0, sizeof(qps));
    network_init(&cluster.network, seed);
    cluster.network.filter = filter;
    for (unsigned i = 0; i < RANKS; i++) {
        struct rank *rank = &cluster.ranks[i];
        struct network_port *port = &cluster.network.ports[i];
        struct rdgram_address address = network_address(i);

        address.port.lid = i / RANKS_PER_NODE + 1;
        rank->port =
            (mca_cpc_port_t){.name = "soft0:1", .xrc = xrc, .xrc_domain = i / RANKS_PER_NODE};
        assert_int_equal(
            cpc_exchange_init(&rank->exchange, protocol, &rank->port, &host, &timing, i + 1), 0);
        cpc_exchange_attach(&rank->exchange, &port->link, &address);
        port->rdgram = rank->exchange.rdgram;
        port->step = step_rank;
    }
}

int cluster_stop(void **state)
{
    (void) state;
    for (unsigned i = 0; i < cluster.link_count; i++) {
        cluster_close(&cluster.links[i]);
    }
    for (unsigned i = 0; i < RANKS; i++) {
        struct cpc_exchange *exchange = &cluster.ranks[i].exchange;
        assert_int_equal(exchange->handshakes.count + exchange->shared.count, 0);
        assert_true(kit_timers_next(&exchange->timers) == KIT_NEVER);
        cpc_exchange_destroy(exchange);
    }
    network_clear(&cluster.network);
    return 0;
}

void cluster_run(uint64_t duration)
{
    network_run(&cluster.network, duration);
}

struct fake_link *cluster_connect(unsigned from, unsigned to)
{
    mca_cpc_module_t *module = &cluster.ranks[from].exchange.module;
    const mca_cpc_module_t *peer = &cluster.ranks[to].exchange.module;
    unsigned index = cluster.link_count;
    struct fake_link *link = new_link(from, true);

    link->base.peer_vpid = to;
    link->base.peer_blob = peer->blob;
    link->base.peer_blob_size = peer->blob_size;
    memcpy(link->base.request, &index, sizeof(index));
    module->connect(module, &link->base);
    return link;
}

void cluster_forge(struct fake_link *from, struct cpc_message message)
{
    struct cpc_handshake *handshake = from->base.cpc_data;
    uint8_t bytes[CPC_MESSAGE_MAX];

    message.link_number = handshake->number;
    size_t length = cpc_message_encode(handshake->exchange->protocol->name, &message, bytes);
    assert_int_equal(rdgram_send_copy(handshake->peer, bytes, length, NULL), 0);
}

void assert_connected(const struct fake_link *active)
{
    assert_int_equal(active->outcome, READY);
    assert_int_equal(active->other->outcome, READY);
    assert_false(active->closed || active->other->closed);
    assert_int_equal(active->other->rank, active->base.peer_vpid);
    assert_int_equal(qp_of(active)->remote_serial, qp_of(active->other)->serial);
    assert_int_equal(qp_of(active->other)->remote_serial, qp_of(active)->serial);
}

void assert_failed(const struct fake_link *link, const char *words)
{
    assert_int_equal(link->outcome, FAILED);
    if (!strstr(link->reason, words)) {
        fail_msg("\"%s\" lacks \"%s\"", link->reason, words);
    }
}

static uint64_t draw(uint64_t bound)
{
    return kit_prng_below(&cluster.network.prng, bound);
}

static void disturb(bool outages)
{
    unsigned action = draw(10);

    if (action < 5 || cluster.link_count == 0) {
        /* Few senders, so that their links meet at the same nodes. */
        unsigned from = draw(2) * RANKS_PER_NODE;
        cluster_connect(from, draw(RANKS));
    } else if (action < 9) {
        unsigned recent = cluster.link_count < 12 ? cluster.link_count : 12;
        cluster_close(&cluster.links[cluster.link_count - 1 - draw(recent)]);
    } else if (outages) {
        struct network_port *port = &cluster.network.ports[draw(RANKS)];
        port->down = draw(2);
        cluster_run(draw(PATIENCE));
    }
    cluster_run(draw(3) ? draw(200) : draw(50 * MS));
}

void cluster_storm(void)
{
    struct network *network = &cluster.network;
    bool outages = draw(3) == 0;

    network->jitter = draw(3) * 300;
    network->loss_percent = draw(31);
    network->duplicate_percent = draw(21);
    network->straggler_percent = draw(5);
    for (int i = 0; i < 60; i++) {
        disturb(outages);
    }
    for (unsigned i = 0; i < RANKS; i++) {
        network->ports[i].down = false;
    }
    cluster_run(5 * PATIENCE);

    for (unsigned i = 0; i < cluster.link_count; i++) {
        const struct fake_link *link = &cluster.links[i];
        assert_true(link->closed || link->outcome == READY);
        if (!outages) {
            assert_int_not_equal(link->outcome, FAILED);
            if (!link->closed) {
                assert_connected(link->base.active ? link : link->other);
            }
        }
    }
}
