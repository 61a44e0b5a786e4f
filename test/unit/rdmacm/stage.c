#include "test/unit/rdmacm/stage.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "opal/mca/common/hca/port.h"
#include "test/unit/kit/ip.h"

struct stage stage;

static struct ibv_device device = {.name = "hca0"};
static struct ibv_context verbs = {.device = &device};
static struct ibv_qp link_qp = {.qp_num = 77};
static struct hca_port hca = {.pkey = 0xffff};
static struct rdma_cm_event pending;
static enum {
    NO_EVENT,
    QUEUED,
    UNACKNOWLEDGED
} event_state;

static int fail_with(int error)
{
    errno = error;
    return -1;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    static struct rdma_event_channel channel;
    channel.fd = open("/dev/null", O_RDONLY);
    return &channel;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    close(channel->fd);
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   enum rdma_port_space ps)
{
    *id = stage.newest_id = malloc(sizeof(**id));
    **id = (struct rdma_cm_id){
        .verbs = &verbs, .channel = channel, .context = context, .ps = ps, .port_num = 1};
    stage.live_ids++;
    return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    /* The real call would wait for ever. */
    assert_int_not_equal(event_state, UNACKNOWLEDGED);
    stage.newest_id = id == stage.newest_id ? NULL : stage.newest_id;
    stage.listener = id == stage.listener ? NULL : stage.listener;
    stage.live_ids--;
    free(id);
    return 0;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
    if (addr->sa_family == AF_IB) {
        return stage.has_af_ib ? 0 : fail_with(EINVAL);
    }
    id->route.addr.src_sin = *(struct sockaddr_in *) addr;
    int number = ntohs(id->route.addr.src_sin.sin_port);
    return number != 0 && number < stage.ports_taken_below ? fail_with(EADDRINUSE) : 0;
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
    return id->route.addr.src_sin.sin_port ? id->route.addr.src_sin.sin_port : htons(40000);
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    assert_true(backlog > 0);
    stage.listener = id;
    return 0;
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
                      int timeout_ms)
{
    assert_true(id && timeout_ms > 0 && src_addr->sa_family == dst_addr->sa_family);
    stage.source = *(struct sockaddr_storage *) src_addr;
    stage.resolves++;
    return 0;
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
    assert_true(id && timeout_ms > 0);
    return 0;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    assert_non_null(id);
    stage.parameters = *conn_param;
    memcpy(stage.private_data, conn_param->private_data, conn_param->private_data_len);
    stage.connects++;
    return 0;
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    assert_non_null(id);
    stage.parameters = *conn_param;
    stage.accepts++;
    return 0;
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
    assert_non_null(id);
    memcpy(stage.private_data, private_data, private_data_len);
    stage.rejects++;
    return 0;
}

int rdma_establish(struct rdma_cm_id *id)
{
    assert_true(id && stage.rts.qp_state == IBV_QPS_RTS);
    stage.establishes++;
    return 0;
}

int rdma_disconnect(struct rdma_cm_id *id)
{
    assert_non_null(id);
    stage.disconnects++;
    return 0;
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
    assert_true(id && qp_attr);
    *qp_attr_mask = IBV_QP_STATE;
    return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    assert_true(qp == &link_qp && attr_mask == IBV_QP_STATE);
    *(attr->qp_state == IBV_QPS_RTR ? &stage.rtr : &stage.rts) = *attr;
    return stage.modify_error;
}

int(ibv_query_port)(struct ibv_context *context, uint8_t port_num,
                    struct _compat_ibv_port_attr *port_attr)
{
    assert_true(context == &verbs && port_num == stage.port.number);
    ((struct ibv_port_attr *) port_attr)->state =
        stage.port_is_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
    return 0;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    assert_non_null(channel);
    if (event_state != QUEUED) {
        return fail_with(EAGAIN);
    }
    event_state = UNACKNOWLEDGED;
    *event = &pending;
    return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    *event = (struct rdma_cm_event){0};
    event_state = NO_EVENT;
    return 0;
}

static mca_cpc_link_t *offer(mca_cpc_module_t *module, const uint8_t request[MCA_CPC_REQUEST_SIZE],
                             uint8_t reply[MCA_CPC_REPLY_SIZE])
{
    assert_ptr_equal(module, stage.module);
    memset(reply, request[0], MCA_CPC_REPLY_SIZE);
    stage.offers++;
    return stage.refuses_offers ? NULL : &stage.link;
}

static void ready(mca_cpc_link_t *link, const uint8_t reply[MCA_CPC_REPLY_SIZE])
{
    assert_int_equal(reply != NULL, link->active);
    stage.readies++;
}

static void refused(mca_cpc_link_t *link, const uint8_t reply[MCA_CPC_REPLY_SIZE])
{
    assert_true(link->active && reply);
    stage.refusals++;
}

static void failed(mca_cpc_link_t *link, const char *reason)
{
    assert_ptr_equal(link, &stage.link);
    snprintf(stage.reason, sizeof(stage.reason), "%s", reason);
    stage.failures++;
}

static void closed(mca_cpc_link_t *link)
{
    assert_ptr_equal(link, &stage.link);
    stage.closings++;
}

static void log_nothing(int level, const char *format, ...)
{
    (void) level, (void) format;
}

void stage_reset(void)
{
    stage = (struct stage){
        .settings = {.resolve_timeout_ms = 100, .retry_count = 3},
        .port = {.name = "hca0:1",
                 .context = &verbs,
                 .number = 1,
                 .link_layer = MCA_CPC_LINK_ROCE,
                 .ip = ip_of("10.0.0.1"),
                 .hca = &hca,
                 .timeout = 19,
                 .min_rnr_timer = 21,
                 .initiator_depth = 16,
                 .responder_resources = 8},
        .link = {.port = &stage.port, .qp = &link_qp},
    };
}

bool stage_open(void)
{
    static const mca_cpc_host_t host = {.offer = offer,
                                        .ready = ready,
                                        .refused = refused,
                                        .failed = failed,
                                        .closed = closed,
                                        .log = log_nothing};
    stage.module = rdmacm_module_create(&stage.port, &host, &stage.settings, stage.reason);
    if (stage.module) {
        stage.link.peer_blob = stage.module->blob;
        stage.link.peer_blob_size = stage.module->blob_size;
    }
    return stage.module != NULL;
}

void stage_close(void)
{
    stage.module->close(stage.module, &stage.link);
    assert_int_equal(stage.live_ids, stage.listener != NULL);
    stage.module->finalize(stage.module);
    assert_int_equal(stage.live_ids, 0);
}

void stage_connect(void)
{
    stage.link.active = true;
    stage.module->connect(stage.module, &stage.link);
}

void stage_event(struct rdma_cm_id *id, enum rdma_cm_event_type type, int status,
                 const struct rdmacm_message *message)
{
    uint8_t wire[RDMACM_WIRE_MAX] = {0};
    bool is_request = type == RDMA_CM_EVENT_CONNECT_REQUEST;
    if (is_request) {
        rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP);
    }
    if (message) {
        rdmacm_message_encode(message, is_request && stage.has_af_ib ? RDMACM_AF_IB_GAP : 0, wire);
    }
    pending = (struct rdma_cm_event){
        .id = id,
        .event = type,
        .status = status,
        .param.conn = {.private_data = wire, .private_data_len = sizeof(wire)}};
    event_state = QUEUED;
    stage.module->step(stage.module, 0);
    assert_int_equal(event_state, NO_EVENT);
}

bool stage_skip_ahead(void)
{
    uint64_t deadline = stage.module->step(stage.module, 0);
    if (deadline == MCA_CPC_NEVER) {
        return false;
    }
    stage.module->step(stage.module, deadline);
    return true;
}
