/* Usage: client HOST PORT TEXT
 * Calls echo.x over RDMA. Only the line with clnt_rdma_create() differs from a TCP client. */
#include <stdio.h>
#include <string.h>
#include <verbena/rpc_rdma.h>

#include "echo.h"

int main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "Usage: %s HOST PORT TEXT\n", argv[0]);
        return 2;
    }
    CLIENT *client = clnt_rdma_create(argv[1], argv[2], ECHO_PROGRAM, ECHO_VERSION, NULL);
    if (!client) {
        fprintf(stderr, "%s\n", rpc_rdma_last_error());
        return 1;
    }
    text sent = {strlen(argv[3]), argv[3]};
    text *echoed = echo_1(&sent, client);
    if (echoed) {
        printf("%.*s\n", (int) echoed->text_len, echoed->text_val);
        clnt_freeres(client, (xdrproc_t) xdr_text, (char *) echoed);
    } else {
        clnt_perror(client, argv[1]);
    }
    clnt_destroy(client);
    return echoed ? 0 : 1;
}
