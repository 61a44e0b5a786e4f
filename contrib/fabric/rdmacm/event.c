/* Reading events, and what librdmacm does on the way. */
#include "contrib/fabric/rdmacm/id.h"

struct soft_event {
    struct rdma_cm_event rdma;
    struct soft_id *subject;
    uint8_t data[UINT8_MAX];
};

/* The depths are given as the reader needs them: what the peer initiates, we must respond to. */
static void describe_offer(struct soft_event *event, const struct cm_offer *offer)
{
    struct soft_id *id = soft_id(event->rdma.id);
    const void *data = offer->data_length ? event->data : NULL;
    memcpy(event->data, offer->data, offer->data_length);
    if (!cm_is_datagram(id->model)) {
        event->rdma.param.conn = (struct rdma_conn_param){
            .private_data = data,
            .private_data_len = offer->data_length,
            .responder_resources = offer->initiator_depth,
            .initiator_depth = offer->responder_resources,
        };
    }
    if (!cm_is_datagram(id->model) && cluster->link != LINK_IWARP) {
        event->rdma.param.conn.flow_control = offer->flow_control;
        event->rdma.param.conn.retry_count = offer->retry_count;
        event->rdma.param.conn.rnr_retry_count = offer->rnr_retry_count;
        event->rdma.param.conn.srq = offer->srq;
        event->rdma.param.conn.qp_num = offer->qp_num;
    } else if (cm_is_datagram(id->model)) {
        event->rdma.param.ud =
            (struct rdma_ud_param){.private_data = data, .private_data_len = offer->data_length};
    }
    if (cm_is_datagram(id->model) && event->rdma.event == RDMA_CM_EVENT_ESTABLISHED) {
        id_address_vector(id, &event->rdma.param.ud.ah_attr);
        event->rdma.param.ud.qp_num = offer->qp_num;
        event->rdma.param.ud.qkey = RDMA_UDP_QKEY;
    }
}

static void turn_into_error(struct rdma_cm_event *event, enum rdma_cm_event_type type, int error)
{
    if (error) {
        event->event = type;
        event->status = -error;
    }
}

static void handle_response(struct soft_id *id, struct rdma_cm_event *event,
                            const struct cm_offer *offer)
{
    id->responder_resources = offer->initiator_depth;
    id->initiator_depth = offer->responder_resources;
    if (id->rdma.qp) {
        event->event = RDMA_CM_EVENT_ESTABLISHED;
        turn_into_error(event, RDMA_CM_EVENT_CONNECT_ERROR, id_answer_response(id));
    }
}

/* Returns false if the event is not to be shown. */
static bool handle(struct soft_event *soft, const struct cm_event *taken)
{
    struct rdma_cm_event *event = &soft->rdma;
    struct soft_id *id = soft->subject;
    switch (event->event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
        turn_into_error(event, RDMA_CM_EVENT_ADDR_ERROR, id_update(id));
        return true;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
        id_fill_path(id);
        return true;
    case RDMA_CM_EVENT_CONNECT_REQUEST:
        if (id_adopt(soft->subject, at(taken->newcomer), &id) != 0) {
            return false;
        }
        event->listen_id = event->id;
        event->id = &id->rdma;
        break;
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
        handle_response(id, event, &taken->offer);
        break;
    case RDMA_CM_EVENT_REJECTED:
        id_move_qp(id, IBV_QPS_ERR);
        break;
    case RDMA_CM_EVENT_MULTICAST_JOIN: {
        int error = group_joined(id, &event->param.ud, taken->offer.psn);
        turn_into_error(event, RDMA_CM_EVENT_MULTICAST_ERROR, error);
        return error != ENOENT;
    }
    default:
        break;
    }
    describe_offer(soft, &taken->offer);
    return true;
}

static void acknowledge(struct soft_id *id)
{
    __atomic_add_fetch(&id->events_acknowledged, 1, __ATOMIC_SEQ_CST);
}

EXPORT int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    int error = event ? fault_for(__func__) : EINVAL;
    while (!error) {
        struct cm_event *taken = (struct cm_event *) channel_take(event_channel_model(channel));
        if (!taken) {
            return -1;
        }
        struct soft_id *id = taken->event.user;
        struct soft_event *soft = calloc(1, sizeof(*soft));
        bool shown = false;
        if (soft) {
            soft->subject = id;
            soft->rdma.id = &id->rdma;
            soft->rdma.event = taken->event.type;
            soft->rdma.status = taken->event.status;
            shown = handle(soft, taken);
        }
        event_free(&taken->event);
        if (shown) {
            *event = &soft->rdma;
            return 0;
        }
        error = soft ? 0 : ENOMEM;
        acknowledge(id);
        free(soft);
    }
    return minus_one_with(error);
}

EXPORT int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    if (!event) {
        return minus_one_with(EINVAL);
    }
    acknowledge(((struct soft_event *) event)->subject);
    free(event);
    return 0;
}

int id_complete(struct soft_id *id, int error)
{
    if (error || !id->synchronous) {
        return minus_one_with(error);
    }
    if (id->rdma.event) {
        rdma_ack_cm_event(id->rdma.event);
        id->rdma.event = NULL;
    }
    if (rdma_get_cm_event(id->rdma.channel, &id->rdma.event) != 0) {
        return -1;
    }
    bool rejected = id->rdma.event->event == RDMA_CM_EVENT_REJECTED;
    return minus_one_with(rejected ? ECONNREFUSED : abs(id->rdma.event->status));
}
