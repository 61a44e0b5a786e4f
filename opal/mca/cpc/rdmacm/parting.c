/*
 * Disconnects that wait for the port to come back.
 *
 * One that is sent while the port is down is lost. On Soft-RoCE, later connect requests from that
 * device have then gone unanswered for good.
 */
#include <stdlib.h>

#include "opal/mca/cpc/rdmacm/rdmacm.h"

enum {
    LOOK_INTERVAL_MS = 50
};

static bool port_is_down(const mca_cpc_port_t *port)
{
    struct ibv_port_attr attr;
    return ibv_query_port(port->context, port->number, &attr) == 0 && attr.state != IBV_PORT_ACTIVE;
}

void rdmacm_parting_end(struct rdmacm_connection *parting)
{
    kit_timers_cancel(&parting->module->timers, &parting->timer);
    kit_list_remove(&parting->parting_node);
    rdma_disconnect(parting->id);
    rdma_destroy_id(parting->id);
    free(parting);
}

static void look_later(struct rdmacm_connection *parting)
{
    kit_timers_arm(&parting->module->timers, &parting->timer,
                   kit_now_ns() + LOOK_INTERVAL_MS * RDMACM_NS_PER_MS);
}

static void look(struct kit_timer *timer)
{
    struct rdmacm_connection *parting = kit_container_of(timer, struct rdmacm_connection, timer);
    if (port_is_down(parting->module->port)) {
        look_later(parting);
    } else {
        rdmacm_parting_end(parting);
    }
}

bool rdmacm_parting_put_off(struct rdmacm_module *module, struct rdma_cm_id *id)
{
    /* An iWARP id holds on to its QP, and the id of a removed device holds up the removal. */
    if (module->port->link_layer == MCA_CPC_LINK_IWARP || module->device_removed ||
        !port_is_down(module->port)) {
        return false;
    }
    struct rdmacm_connection *parting = malloc(sizeof(*parting));
    if (!parting) {
        return false;
    }
    *parting = (struct rdmacm_connection){.module = module, .id = id, .state = RDMACM_PARTING};
    id->context = parting;
    kit_list_push_back(&module->partings, &parting->parting_node);
    kit_timer_init(&parting->timer, look);
    look_later(parting);
    return true;
}

void rdmacm_partings_end(struct rdmacm_module *module)
{
    kit_list_for_each_safe (node, &module->partings) {
        rdmacm_parting_end(kit_container_of(node, struct rdmacm_connection, parting_node));
    }
}
