/* Usage: nfs3 HOST PORT SCENARIO[,SCENARIO...] export=FOLDER [OPTION=VALUE...]
 * Calls an NFS 3 server through the library. The server must export FOLDER from this host, whose
 * mountd is asked for handles, and whose view of the files shows what really happened. */
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "test/rpc/calls.h"

#define NFS_PROGRAM   100003
#define MOUNT_PROGRAM 100005
#define FILE_SYNC     2

enum {
    NFS_GETATTR = 1,
    NFS_LOOKUP = 3,
    NFS_READ = 6,
    NFS_WRITE = 7,
    MOUNT_MNT = 1
};

struct request {
    rpcproc_t procedure;
    struct blob handle;
    char *name;
    uint64_t offset;
    struct blob data;
    uint64_t size; /* from the attributes */
};

static bool skip_words(XDR *xdr, int count)
{
    u_int word;
    while (count-- > 0 && xdr_u_int(xdr, &word)) {
    }
    return count < 0;
}

static bool skip_optional(XDR *xdr, int words)
{
    bool_t present;
    return xdr_bool(xdr, &present) && skip_words(xdr, present ? words : 0);
}

static bool_t xdr_arguments(XDR *xdr, struct request *request)
{
    u_int stability = FILE_SYNC;
    if (!xdr_blob(xdr, &request->handle) || request->procedure == NFS_GETATTR) {
        return request->procedure == NFS_GETATTR;
    }
    if (request->procedure == NFS_LOOKUP) {
        return xdr_wrapstring(xdr, &request->name);
    }
    return xdr_uint64_t(xdr, &request->offset) && xdr_u_int(xdr, &request->data.length) &&
           (request->procedure == NFS_READ ||
            (xdr_u_int(xdr, &stability) && xdr_blob(xdr, &request->data)));
}

static bool_t xdr_handle_result(XDR *xdr, struct blob *handle)
{
    u_int status;
    *handle = (struct blob){0};
    return xdr_u_int(xdr, &status) && status == 0 && xdr_blob(xdr, handle);
}

static bool_t xdr_results(XDR *xdr, struct request *request)
{
    u_int status;
    if (request->procedure == NFS_LOOKUP) {
        return xdr_handle_result(xdr, &request->handle);
    }
    if (!xdr_u_int(xdr, &status) || status != 0) {
        return FALSE;
    }
    if (request->procedure == NFS_GETATTR) {
        return skip_words(xdr, 5) && xdr_uint64_t(xdr, &request->size);
    }
    if (request->procedure == NFS_READ) {
        return skip_optional(xdr, 21) && skip_words(xdr, 2) &&
               xdr_bytes(xdr, &request->data.bytes, &request->data.length, request->data.length);
    }
    return skip_optional(xdr, 6) && skip_optional(xdr, 21) && xdr_u_int(xdr, &request->data.length);
}

static void nfs_call(CLIENT *client, rpcproc_t procedure, struct request *request,
                     const struct rpc_rdma_direct *direct)
{
    request->procedure = procedure;
    CHECK(clnt_rdma_call_direct(client, procedure, XDRPROC(xdr_arguments), request,
                                XDRPROC(xdr_results), request, patience, direct) == RPC_SUCCESS);
}

static struct blob root_handle(const char *folder)
{
    struct blob handle;
    CLIENT *mountd = clnt_create("127.0.0.1", MOUNT_PROGRAM, 3, "tcp");
    CHECK(mountd);
    mountd->cl_auth = authunix_create_default();
    CHECK(clnt_call(mountd, MOUNT_MNT, XDRPROC(xdr_wrapstring), &folder, XDRPROC(xdr_handle_result),
                    &handle, patience) == RPC_SUCCESS);
    clnt_destroy(mountd);
    return handle;
}

static void round_trip(CLIENT *client, struct request *request, int fd, size_t size, bool direct)
{
    struct blob written = pattern(size, size), seen = pattern(size, 0);
    CHECK(ftruncate(fd, 0) == 0);
    request->data = written;
    nfs_call(client, NFS_WRITE, request,
             direct ? &(struct rpc_rdma_direct){.argument = written.bytes} : NULL);
    CHECK(request->data.length == size);
    CHECK(pread(fd, seen.bytes, size, 0) == (ssize_t) size && is_pattern(seen.bytes, size, size));
    nfs_call(client, NFS_GETATTR, request, NULL);
    CHECK(request->size == size);

    uint64_t placed = stats_of(client).bytes_written;
    memset(seen.bytes, 0, size);
    request->data = seen;
    nfs_call(client, NFS_READ, request,
             direct ? &(struct rpc_rdma_direct){.result = seen.bytes, .result_size = size} : NULL);
    CHECK(request->data.length == size && is_pattern(seen.bytes, size, size));
    /* Linux writes the rest of the reply to a Reply chunk whenever it is offered one. */
    CHECK(!direct || !setting("max_reply", 0) || stats_of(client).bytes_written - placed == size);
    free(written.bytes);
    free(seen.bytes);
}

static void read_and_write(bool direct)
{
    const char *folder = setting_text("export");
    char path[PATH_MAX];
    CHECK(folder);
    snprintf(path, sizeof(path), "%s/called", folder);
    int fd = open(path, O_RDWR | O_CREAT, 0666);
    struct rpc_rdma_options options = settings_as_options();
    CLIENT *client = clnt_rdma_create(test_host, test_port, NFS_PROGRAM, 3, &options);
    CHECK(fd >= 0 && client);
    client->cl_auth = authunix_create_default();
    CHECK(call_void(client, 0) == RPC_SUCCESS);

    struct request request = {.handle = root_handle(folder), .name = "called"};
    nfs_call(client, NFS_LOOKUP, &request, NULL);
    const size_t sizes[] = {1, 1023, 4097, 65536, 131073, setting("largest", 262144)};
    for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
        round_trip(client, &request, fd, sizes[i], direct);
    }
    CHECK(stats_of(client).errors == 0);
    clnt_destroy(client);
    close(fd);
}

static void whole(void)
{
    read_and_write(false);
}

static void direct(void)
{
    read_and_write(true);
}

int main(int argc, char **argv)
{
    static const struct scenario table[] = {{"whole", whole}, {"direct", direct}, {NULL, NULL}};
    return run_scenarios(argc, argv, table);
}
