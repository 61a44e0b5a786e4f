/* Joining multicast groups by address. */
#include "contrib/fabric/model/datagram.h"
#include "contrib/fabric/rdmacm/id.h"

#define MULTICAST_LIDS 0x3fff

static struct group **find_group(struct soft_id *id, const struct cm_address *address)
{
    struct group **link = &id->groups;
    while (*link && !gid_equal(&(*link)->address.ip, &address->ip)) {
        link = &(*link)->next;
    }
    return link;
}

/* Every member derives the same GID and LID from the address, so no manager is needed. */
static void derive_route(const struct soft_id *id, struct group *group)
{
    union ibv_gid gid = group->address.ip;
    if (cluster->link == LINK_IB && group->address.family != AF_IB) {
        static const uint8_t ipoib_prefix[12] = {0xff, 0x12, 0x40, 0x1b, 0xff, 0xff};
        memcpy(gid.raw, ipoib_prefix, gid_is_ipv4(&gid) ? sizeof(ipoib_prefix) : 6);
    } else if (!gid_is_multicast(&gid)) {
        gid.raw[0] = 0xff;
    }
    uint64_t hash = gid.global.interface_id;
    group->route = (struct ibv_ah_attr){
        .grh = {.dgid = gid, .sgid_index = id_source_gid_index(id), .hop_limit = 1},
        .dlid = cluster->link == LINK_IB ? FIRST_MULTICAST_LID + random_next(&hash) % MULTICAST_LIDS
                                         : 0,
        .is_global = 1,
        .port_num = id->model->here.port,
    };
}

EXPORT int rdma_join_multicast_ex(struct rdma_cm_id *id,
                                  struct rdma_cm_join_mc_attr_ex *mc_join_attr, void *context)
{
    static _Atomic uint32_t last_serial;
    struct soft_id *soft = soft_id(id);
    struct cm_address address;
    bool valid = id->verbs && cm_is_datagram(soft->model) && device_of(id->verbs)->settings.ud &&
                 (mc_join_attr->comp_mask & RDMA_CM_JOIN_MC_ATTR_ADDRESS) &&
                 address_import(mc_join_attr->addr, &address) == 0;
    int error = valid ? fault_for("rdma_join_multicast") : EINVAL;
    struct group *group = error ? null_with(error) : calloc(1, sizeof(*group));
    if (!group) {
        return -1;
    }
    group->address = address;
    group->user = context;
    group->serial = ++last_serial;
    group->send_only = (mc_join_attr->comp_mask & RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS) &&
                       mc_join_attr->join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER;
    derive_route(soft, group);

    lock(&cluster->cm_lock);
    group->next = soft->groups;
    soft->groups = group;
    cm_report(soft->model, RDMA_CM_EVENT_MULTICAST_JOIN, 0,
              &(struct cm_offer){.psn = group->serial});
    unlock(&cluster->cm_lock);
    return id_complete(soft, 0);
}

EXPORT int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *addr, void *context)
{
    struct rdma_cm_join_mc_attr_ex attr = {.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS, .addr = addr};
    return rdma_join_multicast_ex(id, &attr, context);
}

/* Returns ENOENT if the group was left before its event was read. */
int group_joined(struct soft_id *id, struct rdma_ud_param *param, uint32_t serial)
{
    struct group *group = id->groups;
    while (group && group->serial != serial) {
        group = group->next;
    }
    if (!group) {
        return ENOENT;
    }
    *param = (struct rdma_ud_param){group->user, 0, group->route, MULTICAST_QPN, RDMA_UDP_QKEY};
    if (!id->rdma.qp || group->send_only) {
        return 0;
    }
    int error = ibv_attach_mcast(id->rdma.qp, &group->route.grh.dgid, group->route.dlid);
    group->attached = !error;
    return error;
}

EXPORT int rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *addr)
{
    struct cm_address address;
    int error = fault_for(__func__);
    if (error || (error = address_import(addr, &address))) {
        return minus_one_with(error);
    }
    struct group **link = find_group(soft_id(id), &address);
    struct group *group = *link;
    if (!group) {
        return minus_one_with(EADDRNOTAVAIL);
    }
    if (group->attached && id->qp) {
        ibv_detach_mcast(id->qp, &group->route.grh.dgid, group->route.dlid);
    }
    *link = group->next;
    free(group);
    return 0;
}
