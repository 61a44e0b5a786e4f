/* Usage: server ADDRESS PORT
 * Serves echo.x over RDMA. Only the line with svc_rdma_create() differs from a TCP server. */
#include <stdio.h>
#include <verbena/rpc_rdma.h>

#include "echo.h"

void echo_program_1(struct svc_req *request, SVCXPRT *transport); /* from rpcgen -m */

text *echo_1_svc(text *argument, struct svc_req *request)
{
    (void) request;
    return argument;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "Usage: %s ADDRESS PORT\n", argv[0]);
        return 2;
    }
    SVCXPRT *transport = svc_rdma_create(argv[1], argv[2], NULL);
    if (!transport) {
        fprintf(stderr, "%s\n", rpc_rdma_last_error());
        return 1;
    }
    /* Protocol 0: do not tell rpcbind. */
    if (!svc_register(transport, ECHO_PROGRAM, ECHO_VERSION, echo_program_1, 0)) {
        fprintf(stderr, "cannot register the program\n");
        return 1;
    }
    printf("listening on port %u\n", transport->xp_port);
    fflush(stdout);
    svc_run();
    return 1;
}
