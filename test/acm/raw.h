/* A bare UD queue pair on the first port, for sending what a provider never would. Any failure ends
 * the program. */
#ifndef TEST_ACM_RAW_H
#define TEST_ACM_RAW_H

#include "contrib/acm/wire.h"
#include "opal/mca/common/hca/port.h"
#include "opal/mca/common/hca/slab.h"

#define RAW_MAX_SIZE 1000
#define RAW_RECEIVES 256

struct raw {
    struct hca_device_list devices;
    struct hca_port port;
    struct ibv_cq *send_cq, *receive_cq;
    struct ibv_qp *qp;
    struct hca_slab buffers;
};

void raw_open(struct raw *raw);
void raw_send(struct raw *raw, const struct wire_sender *to, const void *bytes, size_t size);

/* The next packet, valid until another arrives, or NULL if there is none yet. */
const uint8_t *raw_receive(struct raw *raw, struct ibv_wc *completion);

/* Ends the program unless `error` is 0. */
void require(int error, const char *what);

#endif
