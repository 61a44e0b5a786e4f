/* Asks a rank's rdmacm listener for a connection without knowing its token, and prints the answer.
 */
#include <rdma/rdma_cma.h>
#include <stdio.h>

#include "opal/mca/btl/openib/btl_openib_handshake.h"

static int ask(struct rdma_cm_id *id)
{
    uint8_t bytes[20];
    struct kit_writer writer = kit_writer_on(bytes, sizeof(bytes));
    openib_request_put(&writer, &(struct openib_request){.token = 12345, .generation = 1});
    struct rdma_conn_param request = {.private_data = bytes, .private_data_len = sizeof(bytes)};
    if (rdma_connect(id, &request) == 0) {
        puts("stranger: connected");
        return 0;
    }
    if (!id->event || id->event->event != RDMA_CM_EVENT_REJECTED) {
        perror("stranger: rdma_connect");
        return 1;
    }
    const struct rdma_conn_param *answer = &id->event->param.conn;
    struct kit_reader reader = kit_reader_on(answer->private_data, answer->private_data_len);
    struct openib_reply reply;
    printf("stranger: the rank %s\n",
           openib_reply_get(&reader, &reply) ? openib_verdict_text(reply.verdict) : "did not say");
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("Usage: stranger ADDRESS PORT\n", stderr);
        return 2;
    }
    struct rdma_addrinfo hints = {.ai_port_space = RDMA_PS_TCP, .ai_qp_type = IBV_QPT_RC}, *target;
    struct ibv_qp_init_attr qp = {.cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    struct rdma_cm_id *id;
    if (rdma_getaddrinfo(argv[1], argv[2], &hints, &target) != 0 ||
        rdma_create_ep(&id, target, NULL, &qp) != 0) {
        perror("stranger");
        return 1;
    }
    int status = ask(id);
    rdma_destroy_ep(id);
    rdma_freeaddrinfo(target);
    return status;
}
