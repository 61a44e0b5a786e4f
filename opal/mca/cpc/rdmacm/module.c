/* One port's module: its event channel, and the entry points that the transport calls. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/mca/common/kit/error.h"
#include "opal/mca/common/kit/list.h"
#include "opal/mca/cpc/rdmacm/rdmacm.h"

/* The data path is held off during a step. The channel stays readable if more events wait. */
enum {
    EVENTS_PER_STEP = 16
};

static struct rdmacm_module *module_of(mca_cpc_module_t *super)
{
    return kit_container_of(super, struct rdmacm_module, super);
}

static bool next_event(struct rdmacm_module *module, struct rdmacm_event *event)
{
    struct rdma_cm_event *raw;
    if (rdma_get_cm_event(module->channel, &raw) != 0) {
        return false;
    }
    *event = (struct rdmacm_event){.type = raw->event, .status = raw->status, .id = raw->id};
    const struct rdma_conn_param *data = &raw->param.conn;
    bool has_gap =
        raw->event == RDMA_CM_EVENT_CONNECT_REQUEST && module->contact.family == RDMACM_GID;
    event->has_message = data->private_data &&
                         rdmacm_message_decode(data->private_data, data->private_data_len,
                                               has_gap ? RDMACM_AF_IB_GAP : 0, &event->message);
    rdma_ack_cm_event(raw);
    return true;
}

static uint64_t step(mca_cpc_module_t *super, uint64_t now_ns)
{
    struct rdmacm_module *module = module_of(super);
    struct rdmacm_event event;
    int handled = 0;
    for (; handled < EVENTS_PER_STEP && next_event(module, &event); handled++) {
        module->host->log(50, "rdmacm: %s: %s, status %d", module->port->name,
                          rdma_event_str(event.type), event.status);
        if (event.id->context) {
            rdmacm_connection_handle(event.id->context, &event);
        } else {
            rdmacm_listener_handle(module, &event);
        }
    }
    /* After the process was stopped, the event that a timer waits for may be further down the
     * queue. */
    if (handled == EVENTS_PER_STEP) {
        return now_ns;
    }
    kit_timers_run(&module->timers, now_ns);
    return kit_timers_next(&module->timers);
}

static void connect_link(mca_cpc_module_t *super, mca_cpc_link_t *link)
{
    rdmacm_active_start(module_of(super), link);
}

static void close_link(mca_cpc_module_t *super, mca_cpc_link_t *link)
{
    (void) super;
    if (link->cpc_data) {
        rdmacm_connection_destroy(link->cpc_data);
    }
}

static void finalize(mca_cpc_module_t *super)
{
    struct rdmacm_module *module = module_of(super);
    rdmacm_partings_end(module);
    rdmacm_listener_close(module);
    if (module->channel) {
        rdma_destroy_event_channel(module->channel);
    }
    free(module);
}

static bool open_channel(struct rdmacm_module *module, char reason[MCA_CPC_REASON_MAX])
{
    errno = 0;
    module->channel = rdma_create_event_channel();
    if (!module->channel || fcntl(module->channel->fd, F_SETFL, O_NONBLOCK) != 0) {
        snprintf(reason, MCA_CPC_REASON_MAX,
                 "cannot open /dev/infiniband/rdma_cm: %s (is the kernel module rdma_ucm loaded?)",
                 strerror(-kit_last_error()));
        return false;
    }
    module->super.fd = module->channel->fd;
    return true;
}

mca_cpc_module_t *rdmacm_module_create(const mca_cpc_port_t *port, const mca_cpc_host_t *host,
                                       const struct rdmacm_settings *settings,
                                       char reason[MCA_CPC_REASON_MAX])
{
    if (port->xrc) {
        snprintf(reason, MCA_CPC_REASON_MAX,
                 "it cannot connect the X queues of btl_openib_receive_queues");
        return NULL;
    }
    struct rdmacm_module *module = malloc(sizeof(*module));
    if (!module) {
        snprintf(reason, MCA_CPC_REASON_MAX, "out of memory");
        return NULL;
    }
    *module = (struct rdmacm_module){
        .super = {.priority = settings->priority,
                  .step = step,
                  .connect = connect_link,
                  .close = close_link,
                  .finalize = finalize},
        .port = port,
        .host = host,
        .settings = *settings,
    };
    kit_list_init(&module->partings);
    if (!open_channel(module, reason) || !rdmacm_listener_open(module, reason)) {
        finalize(&module->super);
        return NULL;
    }
    module->super.blob_size = rdmacm_contact_encode(&module->contact, module->super.blob);
    return &module->super;
}
