#include "opal/mca/btl/openib/btl_openib_events.h"

#include "opal/mca/btl/openib/btl_openib_completion.h"
#include "opal/mca/btl/openib/btl_openib_link.h"
#include "opal/mca/btl/openib/btl_openib_watchdog.h"

/* While the application polls, waking for each event would only get in its way. */
#define ARMING_DELAY (10 * OPENIB_MS)

static void arming_due(struct kit_timer *timer)
{
    (void) timer;
    openib_events_arm();
}

static struct kit_timer arming_timer = {.fire = arming_due};

void openib_events_arm(void)
{
    for (unsigned i = 0; i < openib.device_count; i++) {
        if (openib.devices[i]->cq) {
            ibv_req_notify_cq(openib.devices[i]->cq, 1);
        }
    }
    openib_drain();
}

void openib_events_stop(void)
{
    kit_timers_cancel(&openib.timers, &arming_timer);
}

void openib_events_completion(struct openib_device *device, bool application_away)
{
    struct ibv_cq *cq;
    void *context;
    while (ibv_get_cq_event(device->channel, &cq, &context) == 0) {
        ibv_ack_cq_events(cq, 1);
    }
    if (application_away) {
        openib_events_arm();
        return;
    }
    openib_drain();
    if (!arming_timer.armed) {
        kit_timers_arm(&openib.timers, &arming_timer, kit_now_ns() + ARMING_DELAY);
    }
}

static bool has_other_way(const struct openib_qp *qp)
{
    if (kit_list_empty(&qp->links)) {
        return false;
    }
    const openib_peer_t *peer = kit_container_of(qp->links.next, struct openib_link, qp_node)->peer;
    for (unsigned i = 0; i < peer->rail_count; i++) {
        if (openib.ports[peer->rails[i].local]->active) {
            return true;
        }
    }
    return false;
}

/* With no other way to a peer, the device's own retries may yet outlast the outage. */
static void port_went_down(struct openib_port *port, bool for_good, const char *what)
{
    char cause[OPENIB_CAUSE_MAX];
    snprintf(cause, sizeof(cause), "%s reported \"%s\"", port->hca.name, what);
    port->active = false;
    kit_list_for_each (node, &openib_qps) {
        struct openib_qp *qp = kit_container_of(node, struct openib_qp, node);
        if (qp->port == port &&
            (for_good || (openib_params.recovery_timeout && has_other_way(qp)))) {
            openib_qp_break(qp, cause);
        }
    }
}

static void port_event(struct openib_port *port, const struct ibv_async_event *event)
{
    const char *what = ibv_event_type_str(event->event_type);
    if (event->event_type == IBV_EVENT_DEVICE_FATAL || event->event_type == IBV_EVENT_CQ_ERR ||
        event->event_type == IBV_EVENT_SRQ_ERR) {
        port_went_down(port, true, what);
    } else if (event->element.port_num != port->hca.number) {
        return;
    } else if (event->event_type == IBV_EVENT_PORT_ERR) {
        port_went_down(port, false, what);
    } else {
        openib_port_refresh(port);
    }
}

/* The QP may be a CPC's own, so its context cannot be trusted to be ours. */
static void qp_failed(const struct ibv_async_event *event)
{
    openib_drain(); /* a failed completion names the cause better */
    char cause[OPENIB_CAUSE_MAX];
    snprintf(cause, sizeof(cause), "its QP entered the error state (%s)",
             ibv_event_type_str(event->event_type));
    kit_list_for_each (node, &openib_qps) {
        struct openib_qp *qp = kit_container_of(node, struct openib_qp, node);
        if (qp->verbs == event->element.qp) {
            openib_qp_failed(qp, event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED, cause);
        }
    }
}

static void srq_ran_low(const struct openib_device *device, const struct ibv_srq *srq)
{
    openib_drain();
    kit_list_for_each (node, &device->shared_queues) {
        struct openib_rq *rq = kit_container_of(node, struct openib_rq, node);
        if (rq->srq == srq) {
            unsigned before = rq->buffers;
            openib_widen_full_windows(rq);
            if (rq->buffers > before) {
                openib_rq_arm_limit(rq);
            }
        }
    }
}

static void dispatch(struct openib_device *device, const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED: /* the QP is in the error state, by our doing or not */
        qp_failed(event);
        break;
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        srq_ran_low(device, event->element.srq);
        break;
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
        for (unsigned i = 0; i < openib.port_count; i++) {
            if (openib.ports[i]->device == device) {
                port_event(openib.ports[i], event);
            }
        }
        break;
    default:
        break; /* we use no path migration and no subnet manager's services */
    }
}

void openib_events_async(struct openib_device *device)
{
    struct ibv_async_event event;
    while (ibv_get_async_event(device->hca->context, &event) == 0) {
        openib_log(20, "%s reports \"%s\"", device->hca->name,
                   ibv_event_type_str(event.event_type));
        dispatch(device, &event);
        ibv_ack_async_event(&event);
    }
}
