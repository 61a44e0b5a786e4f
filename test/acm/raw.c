#include "test/acm/raw.h"

#include <err.h>
#include <sched.h>
#include <stdlib.h>

#include "opal/mca/common/hca/qp.h"

#define BUFFER_SIZE (HCA_GRH_SIZE + RAW_MAX_SIZE)
#define SEND_BUFFER RAW_RECEIVES

void require(int error, const char *what)
{
    if (error) {
        errx(1, "%s failed (%d)", what, error);
    }
}

static uint8_t *buffer_at(const struct raw *raw, uint64_t number)
{
    return (uint8_t *) raw->buffers.base + number * BUFFER_SIZE;
}

static void post_receive(struct raw *raw, uint64_t number)
{
    struct ibv_sge sge = {(uintptr_t) buffer_at(raw, number), BUFFER_SIZE, raw->buffers.mr->lkey};
    struct ibv_recv_wr *bad;
    require(ibv_post_recv(raw->qp, &(struct ibv_recv_wr){number, NULL, &sge, 1}, &bad), "receive");
}

void raw_open(struct raw *raw)
{
    require(hca_device_list_get(&raw->devices) || raw->devices.count == 0, "finding a device");
    struct hca_device *device = raw->devices.devices;
    require(hca_device_open(device) || hca_port_query(device, 1, NULL, &raw->port), "opening it");
    require(hca_slab_create(&raw->buffers, device->pd, (RAW_RECEIVES + 1) * BUFFER_SIZE,
                            IBV_ACCESS_LOCAL_WRITE),
            "registering memory");
    raw->send_cq = ibv_create_cq(device->context, 1, NULL, NULL, 0);
    raw->receive_cq = ibv_create_cq(device->context, RAW_RECEIVES, NULL, NULL, 0);
    struct ibv_qp_init_attr_ex init = {.send_cq = raw->send_cq,
                                       .recv_cq = raw->receive_cq,
                                       .cap = {1, RAW_RECEIVES, 1, 1, 0},
                                       .qp_type = IBV_QPT_UD,
                                       .sq_sig_all = 1};
    const struct hca_path path = {.qkey = WIRE_QKEY};
    require(hca_qp_create(device, &init, &raw->qp) || hca_qp_to_init(raw->qp, &raw->port, &path) ||
                hca_qp_to_rtr(raw->qp, &raw->port, &path) ||
                hca_qp_to_rts(raw->qp, &raw->port, &path),
            "setting up a queue pair");
    for (uint64_t i = 0; i < RAW_RECEIVES; i++) {
        post_receive(raw, i);
    }
}

void raw_send(struct raw *raw, const struct wire_sender *to, const void *bytes, size_t size)
{
    struct ibv_ah_attr route = {.grh = {to->gid, .sgid_index = raw->port.gid_index, .hop_limit = 1},
                                .dlid = to->lid,
                                .is_global = 1,
                                .port_num = 1};
    struct ibv_ah *ah = ibv_create_ah(raw->port.device->pd, &route);
    require(!ah, "creating an address handle");
    struct ibv_sge sge = {(uintptr_t) memcpy(buffer_at(raw, SEND_BUFFER), bytes, size), size,
                          raw->buffers.mr->lkey};
    struct ibv_send_wr *bad, send = {.sg_list = &sge,
                                     .num_sge = size > 0,
                                     .opcode = IBV_WR_SEND,
                                     .wr.ud = {ah, to->qpn, WIRE_QKEY}};
    require(ibv_post_send(raw->qp, &send, &bad), "posting a send");
    struct ibv_wc completion;
    while (ibv_poll_cq(raw->send_cq, 1, &completion) == 0) {
        sched_yield();
    }
    require(completion.status, "a send");
    ibv_destroy_ah(ah);
}

const uint8_t *raw_receive(struct raw *raw, struct ibv_wc *completion)
{
    if (ibv_poll_cq(raw->receive_cq, 1, completion) != 1) {
        return NULL;
    }
    require(completion->status, "a receive");
    post_receive(raw, completion->wr_id);
    return buffer_at(raw, completion->wr_id) + HCA_GRH_SIZE;
}
