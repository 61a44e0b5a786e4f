/* The SVCXPRT. As with UDP, one handle stands for all the clients, and speaks of the call that is
 * being served. So svc_run() polls one descriptor however many connections there are. */
#include <errno.h>
#include <rpc/rpc.h>
#include <rpc/svc_mt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "contrib/rpcrdma/server/server.h"
#include "contrib/rpcrdma/tirpc/stream.h"
#include "contrib/rpcrdma/transport/address.h"

#define CALLS_PER_TURN 64 /* then svc_run() looks at its other transports */

struct farewell {
    struct kit_list link;
    struct rpc_rdma_stats stats;
    struct problem ending;
};

struct service {
    SVCXPRT xprt;
    SVCXPRT_EXT extension;
    struct server server;
    char verifier[MAX_AUTH_BYTES];
    struct sockaddr_storage local, remote;

    pthread_mutex_t lock; /* for this paragraph; taken after a shard's */
    struct kit_list calls;
    struct kit_list farewells;
    struct watch bell; /* an eventfd that makes xp_fd readable */
    bool rung;
    bool attending; /* svc_run() is here, and will look at the lists before it leaves */

    unsigned turn;
    struct call *current;
    struct stream arguments;
    const void *marks[WIRE_MAX_CHUNKS];
    unsigned mark_count;
};

static struct service *service_of(SVCXPRT *xprt)
{
    return kit_container_of(xprt, struct service, xprt);
}

/* Needs the service's lock. */
static void set_bell(struct service *service, bool ringing)
{
    eventfd_t count;
    if (ringing && !service->rung) {
        eventfd_write(service->bell.fd, 1);
    } else if (!ringing && service->rung) {
        eventfd_read(service->bell.fd, &count);
    }
    service->rung = ringing;
}

static void enqueue(struct service *service, struct kit_list *list, struct kit_list *node)
{
    pthread_mutex_lock(&service->lock);
    kit_list_push_back(list, node);
    if (!service->attending) {
        set_bell(service, true);
    }
    pthread_mutex_unlock(&service->lock);
}

static struct kit_list *dequeue(struct service *service, struct kit_list *list)
{
    pthread_mutex_lock(&service->lock);
    service->attending = true;
    struct kit_list *node = kit_list_pop_front(list);
    pthread_mutex_unlock(&service->lock);
    return node;
}

static void call_ready(struct call *call)
{
    struct service *service = kit_container_of(call->peer->server, struct service, server);
    enqueue(service, &service->calls, &call->owner_link);
}

static void peer_finished(struct peer *peer)
{
    struct service *service = kit_container_of(peer->server, struct service, server);
    struct farewell *farewell =
        service->server.options.on_disconnect ? malloc(sizeof(*farewell)) : NULL;
    if (farewell) {
        farewell->stats = peer->conn.stats;
        farewell->ending = peer->conn.ending;
        enqueue(service, &service->farewells, &farewell->link);
    }
}

static void say_farewells(struct service *service)
{
    const struct rpc_rdma_options *options = &service->server.options;
    for (struct kit_list *node;
         options->on_disconnect && (node = dequeue(service, &service->farewells));) {
        struct farewell *farewell = kit_container_of(node, struct farewell, link);
        options->on_disconnect(options->context, &farewell->stats, farewell->ending.text);
        free(farewell);
    }
}

static void drop(struct call *call)
{
    struct loop *loop = call->peer->conn.loop;
    loop_lock(loop);
    call_drop(call);
    loop_unlock(loop);
}

static void drop_current(struct service *service)
{
    if (service->current) {
        drop(service->current);
        service->current = NULL;
    }
}

static struct call *next_call(struct service *service)
{
    struct kit_list *node = dequeue(service, &service->calls);
    /* At the start of every turn, so that a long queue does not keep replies from leaving. */
    if (service->server.options.workers == 0 && service->turn == 0) {
        struct loop *loop = &service->server.shards[0].loop;
        loop_lock(loop);
        loop_step(loop, 0);
        loop_unlock(loop);
        node = node ? node : dequeue(service, &service->calls);
    }
    return node ? kit_container_of(node, struct call, owner_link) : NULL;
}

static struct netbuf netbuf_of(struct sockaddr_storage *address)
{
    return (struct netbuf){
        .maxlen = sizeof(*address), .len = address_size(address), .buf = address};
}

static void set_addresses(struct service *service, const struct sockaddr_storage *local,
                          const struct sockaddr_storage *remote)
{
    SVCXPRT *xprt = &service->xprt;
    service->local = *local;
    service->remote = *remote;
    xprt->xp_ltaddr = netbuf_of(&service->local);
    xprt->xp_rtaddr = netbuf_of(&service->remote);
    xprt->xp_addrlen = (int) xprt->xp_rtaddr.len;
    memcpy(&xprt->xp_raddr, remote, sizeof(xprt->xp_raddr));
}

static bool_t reply(SVCXPRT *xprt, struct rpc_msg *message);

/* libtirpc's decoder fails alike on garbage and on another version of RPC. */
static void deny_undecodable(struct service *service)
{
    const struct buffer *call = service->current->message;
    struct kit_reader reader = kit_reader_on(call->data, call->length);
    kit_get_u64(&reader); /* XID and direction */
    struct rpc_msg denial = {.rm_direction = REPLY, .rm_reply.rp_stat = MSG_DENIED};
    if (kit_get_u32(&reader) != RPC_MSG_VERSION) {
        denial.rjcted_rply.rj_stat = RPC_MISMATCH;
        denial.rjcted_rply.rj_vers.low = denial.rjcted_rply.rj_vers.high = RPC_MSG_VERSION;
    } else {
        denial.rjcted_rply.rj_stat = AUTH_ERROR;
        denial.rjcted_rply.rj_why = AUTH_BADCRED;
    }
    reply(&service->xprt, &denial);
}

static bool_t receive(SVCXPRT *xprt, struct rpc_msg *message)
{
    struct service *service = service_of(xprt);
    drop_current(service);
    struct call *call = next_call(service);
    say_farewells(service);
    if (!call) {
        return FALSE;
    }
    service->current = call;
    service->mark_count = 0;
    set_addresses(service, &call->peer->local, &call->peer->conn.stats.peer);
    stream_to_decode(&service->arguments, call->message);
    if (!xdr_callmsg(&service->arguments.xdr, message)) {
        deny_undecodable(service);
        return FALSE;
    }
    /* libtirpc keeps the state of RPCSEC_GSS in the handle, where clients would share it. */
    if (message->rm_call.cb_cred.oa_flavor == RPCSEC_GSS) {
        svcerr_auth(xprt, AUTH_REJECTEDCRED);
        return FALSE;
    }
    return TRUE;
}

/* Without workers, only the thread in svc_run() touches the list. */
static bool has_calls(const void *subject)
{
    const struct service *service = subject;
    return !kit_list_empty(&service->calls);
}

static enum xprt_stat status(SVCXPRT *xprt)
{
    struct service *service = service_of(xprt);
    drop_current(service);
    if (service->server.options.workers == 0 && !has_calls(service)) {
        struct loop *loop = &service->server.shards[0].loop;
        loop_lock(loop);
        hub_spin(loop, service->server.options.spin_us, has_calls, service);
        loop_unlock(loop);
    }
    pthread_mutex_lock(&service->lock);
    bool more = !kit_list_empty(&service->calls) || !kit_list_empty(&service->farewells);
    bool stay = more && ++service->turn < CALLS_PER_TURN;
    if (!stay) {
        service->turn = 0;
        service->attending = false;
        set_bell(service, more);
    }
    pthread_mutex_unlock(&service->lock);
    return stay ? XPRT_MOREREQS : XPRT_IDLE;
}

static bool_t get_arguments(SVCXPRT *xprt, xdrproc_t decode, void *arguments)
{
    struct service *service = service_of(xprt);
    return service->current &&
           SVCAUTH_UNWRAP(&SVC_XP_AUTH(xprt), &service->arguments.xdr, decode, arguments);
}

static bool_t free_arguments(SVCXPRT *xprt, xdrproc_t decode, void *arguments)
{
    (void) xprt;
    return stream_free_object(decode, arguments);
}

static bool encode_reply(SVCXPRT *xprt, XDR *xdr, struct rpc_msg message)
{
    if (message.rm_reply.rp_stat != MSG_ACCEPTED || message.acpted_rply.ar_stat != SUCCESS) {
        return xdr_replymsg(xdr, &message);
    }
    xdrproc_t encode = message.acpted_rply.ar_results.proc;
    message.acpted_rply.ar_results.proc = stream_nothing;
    return xdr_replymsg(xdr, &message) &&
           SVCAUTH_WRAP(&SVC_XP_AUTH(xprt), xdr, encode, message.acpted_rply.ar_results.where);
}

/* After a failure the call is still current, so that svcerr_systemerr() can answer it. */
static bool_t reply(SVCXPRT *xprt, struct rpc_msg *message)
{
    struct service *service = service_of(xprt);
    struct call *call = service->current;
    struct conn *conn = call ? &call->peer->conn : NULL;
    struct buffer *buffer = conn ? buffer_get(conn_pool(conn), 0) : NULL;
    if (!buffer) {
        return FALSE;
    }
    struct stream stream;
    stream_to_encode(&stream, buffer, conn->options->max_message);
    memcpy(stream.marks, service->marks, service->mark_count * sizeof(*stream.marks));
    stream.mark_count = service->mark_count;
    message->rm_xid = call->header.xid;
    if (!encode_reply(xprt, &stream.xdr, *message)) {
        if (stream.too_long) {
            server_log(&service->server, &conn->stats.peer,
                       "call %#x failed: its reply is over the limit of %u bytes", message->rm_xid,
                       conn->options->max_message);
        }
        buffer_put(stream.buffer);
        return FALSE;
    }
    memcpy(call->reply.items, stream.items, stream.item_count * sizeof(*stream.items));
    call->reply.item_count = stream.item_count;
    service->current = NULL;
    struct loop *loop = conn->loop;
    loop_lock(loop);
    call_reply(call, stream.buffer);
    loop_unlock(loop);
    return TRUE;
}

static void service_free(struct service *service)
{
    if (service->bell.fd >= 0) {
        close(service->bell.fd);
    }
    pthread_mutex_destroy(&service->lock);
    free(service);
}

static void destroy(SVCXPRT *xprt)
{
    struct service *service = service_of(xprt);
    xprt_unregister(xprt);
    server_drain(&service->server);
    drop_current(service);
    for (struct kit_list *node; (node = dequeue(service, &service->calls));) {
        drop(kit_container_of(node, struct call, owner_link));
    }
    server_destroy(&service->server);
    say_farewells(service);
    service_free(service);
}

static bool_t control(SVCXPRT *xprt, const u_int request, void *value)
{
    (void) xprt;
    (void) request;
    (void) value;
    return FALSE;
}

static const struct xp_ops operations = {receive, status,         get_arguments,
                                         reply,   free_arguments, destroy};

static void bell_heard(struct watch *watch, uint32_t events)
{
    (void) watch; /* it has woken svc_run(), and status() will silence it */
    (void) events;
}

/* Without workers, svc_run() waits on the loop itself, and the bell is one of its descriptors. */
static int descriptor_to_poll(struct service *service)
{
    if (service->server.options.workers > 0) {
        return service->bell.fd;
    }
    struct loop *loop = &service->server.shards[0].loop;
    loop_lock(loop);
    int error = loop_watch(loop, &service->bell, EPOLLIN);
    loop_unlock(loop);
    return error ? error : loop->epoll_fd;
}

static int service_start(struct service *service, const char *host, const char *port,
                         const struct rpc_rdma_options *options, struct problem *problem)
{
    static const struct server_ops server_ops = {.call = call_ready, .finished = peer_finished};
    static const struct xp_ops2 more_operations = {control};
    static char netid4[] = "rdma", netid6[] = "rdma6";

    pthread_mutex_init(&service->lock, NULL);
    kit_list_init(&service->calls);
    kit_list_init(&service->farewells);
    service->bell = (struct watch){eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .ready = bell_heard};
    if (service->bell.fd < 0) {
        return problem_from_errno(problem, "create an event descriptor");
    }
    int error = server_start(&service->server, host, port, options, &server_ops, problem);
    if (error) {
        return error;
    }
    int fd = descriptor_to_poll(service);
    if (fd < 0) {
        server_drain(&service->server);
        server_destroy(&service->server);
        return problem_set(problem, -fd, "cannot watch a descriptor: %s", strerror(-fd));
    }
    const struct sockaddr_storage *address = &service->server.listener.address;
    service->xprt = (SVCXPRT){.xp_fd = fd,
                              .xp_port = address_port(address),
                              .xp_ops = &operations,
                              .xp_ops2 = &more_operations,
                              .xp_netid = address->ss_family == AF_INET6 ? netid6 : netid4,
                              .xp_verf.oa_base = service->verifier,
                              .xp_p3 = &service->extension};
    set_addresses(service, address, &(struct sockaddr_storage){.ss_family = address->ss_family});
    xprt_register(&service->xprt);
    return 0;
}

SVCXPRT *svc_rdma_create(const char *host, const char *service,
                         const struct rpc_rdma_options *options)
{
    struct problem *problem = problem_of_thread();
    struct service *created = calloc(1, sizeof(*created));
    if (!created) {
        problem_from_errno(problem, "allocate a transport");
        return NULL;
    }
    if (service_start(created, host, service, options, problem) != 0) {
        service_free(created);
        errno = problem->error;
        return NULL;
    }
    return &created->xprt;
}

static struct service *service_if_ours(SVCXPRT *xprt)
{
    return xprt && xprt->xp_ops == &operations ? service_of(xprt) : NULL;
}

void svc_rdma_direct_result(SVCXPRT *transport, const void *data)
{
    struct service *service = service_if_ours(transport);
    if (service && service->mark_count < WIRE_MAX_CHUNKS) {
        service->marks[service->mark_count++] = data;
    }
}

size_t svc_rdma_stats(SVCXPRT *transport, struct rpc_rdma_stats *stats, size_t capacity)
{
    struct service *service = service_if_ours(transport);
    return service ? server_stats(&service->server, stats, capacity) : 0;
}

int svc_rdma_forget(SVCXPRT *transport, uint64_t id)
{
    struct service *service = service_if_ours(transport);
    return service && server_forget(&service->server, id) ? 0 : -1;
}
