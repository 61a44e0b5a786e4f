/*
 * A small but complete connection manager, to copy from. Each link has a TCP connection between the
 * two ports' IPv4 addresses, which carries one request and one answer; closing it closes the link.
 * It uses only the installed cpc.h. See docs/writing-a-cpc.md.
 */
#include <verbena/cpc.h>

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <unistd.h>

#include "opal/constants.h"

/* What crosses the wire is made of bytes, so it has no padding and no byte order. */
static const uint8_t magic[4] = {'e', 'x', 'm', 1};

struct blob {
    uint8_t magic[4];
    uint8_t address[4];
    uint8_t port[2];
};

struct message {
    uint8_t magic[4];
    uint8_t accepted;
    uint8_t request[MCA_CPC_REQUEST_SIZE];
    uint8_t reply[MCA_CPC_REPLY_SIZE];
    uint8_t qp_info[MCA_CPC_QP_INFO_SIZE];
};

struct channel {
    LIST_ENTRY(channel) all;
    int fd;
    mca_cpc_link_t *link; /* NULL on the passive side until the request has come */
    struct message incoming;
    size_t filled;
};

struct module {
    mca_cpc_module_t base; /* base.fd is an epoll descriptor */
    const mca_cpc_host_t *host;
    int listener;
    LIST_HEAD(, channel) channels;
};

static int priority = 10;

static int watch(struct module *module, int operation, int fd, uint32_t events, void *owner)
{
    struct epoll_event event = {.events = events, .data.ptr = owner};
    return epoll_ctl(module->base.fd, operation, fd, &event);
}

static struct channel *add_channel(struct module *module, int fd, uint32_t events)
{
    struct channel *channel = calloc(1, sizeof(*channel));

    if (!channel || watch(module, EPOLL_CTL_ADD, fd, events, channel) != 0) {
        free(channel);
        close(fd);
        return NULL;
    }
    channel->fd = fd;
    LIST_INSERT_HEAD(&module->channels, channel, all);
    return channel;
}

static void remove_channel(struct module *module, struct channel *channel)
{
    if (channel->link) {
        channel->link->cpc_data = NULL;
    }
    watch(module, EPOLL_CTL_DEL, channel->fd, 0, NULL);
    close(channel->fd);
    LIST_REMOVE(channel, all);
    free(channel);
}

static void fail(struct module *module, struct channel *channel, const char *reason)
{
    if (channel->link) {
        module->host->failed(channel->link, reason);
    }
    remove_channel(module, channel);
}

/* The socket's buffer is empty, so a message this small is taken whole. */
static bool transmit(struct module *module, struct channel *channel, struct message *message)
{
    memcpy(message->magic, magic, sizeof(magic));
    if (send(channel->fd, message, sizeof(*message), MSG_NOSIGNAL) < 0) {
        fail(module, channel, strerror(errno));
        return false;
    }
    return true;
}

static void send_request(struct module *module, struct channel *channel)
{
    struct message request = {0};

    memcpy(request.request, channel->link->request, sizeof(request.request));
    module->host->describe_qp(channel->link, request.qp_info);
    if (transmit(module, channel, &request)) {
        watch(module, EPOLL_CTL_MOD, channel->fd, EPOLLIN, channel);
    }
}

static bool connect_qp(struct module *module, struct channel *channel)
{
    int status = module->host->connect_qp(channel->link, channel->incoming.qp_info);
    if (status != 0) {
        fail(module, channel, strerror(-status));
    }
    return status == 0;
}

static void take_request(struct module *module, struct channel *channel)
{
    struct message answer = {0};

    channel->link = module->host->offer(&module->base, channel->incoming.request, answer.reply);
    if (!channel->link) {
        transmit(module, channel, &answer);
        return;
    }
    channel->link->cpc_data = channel;
    answer.accepted = 1;
    module->host->describe_qp(channel->link, answer.qp_info);
    if (connect_qp(module, channel) && transmit(module, channel, &answer)) {
        module->host->ready(channel->link, NULL);
    }
}

static void take_answer(struct module *module, struct channel *channel)
{
    if (!channel->incoming.accepted) {
        module->host->refused(channel->link, channel->incoming.reply);
    } else if (connect_qp(module, channel)) {
        module->host->ready(channel->link, channel->incoming.reply);
    }
}

static void receive(struct module *module, struct channel *channel)
{
    /* After the one message, the only news can be the end. */
    size_t wanted = sizeof(channel->incoming) - channel->filled;
    ssize_t got = 0;

    if (wanted > 0) {
        got = read(channel->fd, (char *) &channel->incoming + channel->filled, wanted);
    }
    if (got < 0 && errno == EAGAIN) {
        return;
    }
    if (got <= 0) {
        if (channel->link) {
            module->host->closed(channel->link);
        }
        remove_channel(module, channel);
        return;
    }

    channel->filled += got;
    if (channel->filled < sizeof(channel->incoming)) {
        return;
    }
    if (memcmp(channel->incoming.magic, magic, sizeof(magic)) != 0) {
        fail(module, channel, "the peer speaks another protocol");
    } else if (channel->link) {
        take_answer(module, channel);
    } else {
        take_request(module, channel);
    }
}

static uint64_t step(mca_cpc_module_t *base, uint64_t now_ns)
{
    struct module *module = (struct module *) base;
    struct epoll_event events[16];
    int count = epoll_wait(base->fd, events, 16, 0);

    (void) now_ns;
    for (int i = 0; i < count; i++) {
        struct channel *channel = events[i].data.ptr;
        if (!channel) {
            int fd = accept4(module->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
            if (fd >= 0) {
                add_channel(module, fd, EPOLLIN);
            }
        } else if (events[i].events & EPOLLOUT) {
            send_request(module, channel);
        } else {
            receive(module, channel);
        }
    }
    return MCA_CPC_NEVER; /* TCP keeps the timeouts */
}

static void connect_link(mca_cpc_module_t *base, mca_cpc_link_t *link)
{
    struct module *module = (struct module *) base;
    const struct blob *blob = (const struct blob *) link->peer_blob;
    struct sockaddr_in peer = {.sin_family = AF_INET};

    if (link->peer_blob_size != sizeof(*blob) || memcmp(blob->magic, magic, sizeof(magic)) != 0) {
        module->host->failed(link, "the peer runs another version of this connection manager");
        return;
    }
    memcpy(&peer.sin_addr, blob->address, sizeof(blob->address));
    memcpy(&peer.sin_port, blob->port, sizeof(blob->port));

    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct channel *channel = fd < 0 ? NULL : add_channel(module, fd, EPOLLOUT);
    if (!channel) {
        module->host->failed(link, strerror(errno));
        return;
    }
    channel->link = link;
    link->cpc_data = channel;
    if (connect(fd, (struct sockaddr *) &peer, sizeof(peer)) != 0 && errno != EINPROGRESS) {
        fail(module, channel, strerror(errno));
    }
}

static void close_link(mca_cpc_module_t *base, mca_cpc_link_t *link)
{
    if (link->cpc_data) {
        remove_channel((struct module *) base, link->cpc_data);
    }
}

static void finalize(mca_cpc_module_t *base)
{
    struct module *module = (struct module *) base;

    for (struct channel *channel = LIST_FIRST(&module->channels), *next; channel; channel = next) {
        next = LIST_NEXT(channel, all);
        remove_channel(module, channel);
    }
    close(module->listener);
    close(base->fd);
    free(module);
}

static bool listen_on(struct module *module, const mca_cpc_port_t *port)
{
    struct blob *blob = (struct blob *) module->base.blob;
    struct sockaddr_in address;
    socklen_t size = sizeof(address);

    memcpy(&address, &port->ip, size);
    address.sin_port = 0;
    if (bind(module->listener, (struct sockaddr *) &address, size) != 0 ||
        listen(module->listener, SOMAXCONN) != 0 ||
        getsockname(module->listener, (struct sockaddr *) &address, &size) != 0) {
        return false;
    }
    memcpy(blob->magic, magic, sizeof(magic));
    memcpy(blob->address, &address.sin_addr, sizeof(blob->address));
    memcpy(blob->port, &address.sin_port, sizeof(blob->port));
    module->base.blob_size = sizeof(*blob);
    return watch(module, EPOLL_CTL_ADD, module->listener, EPOLLIN, NULL) == 0;
}

static mca_cpc_module_t *query(const mca_cpc_port_t *port, const mca_cpc_host_t *host,
                               char reason[MCA_CPC_REASON_MAX])
{
    if (port->xrc || port->link_layer == MCA_CPC_LINK_IWARP || port->ip.ss_family != AF_INET) {
        snprintf(reason, MCA_CPC_REASON_MAX,
                 "it needs InfiniBand or RoCE, an IPv4 address, and P or S queues");
        return NULL;
    }
    struct module *module = malloc(sizeof(*module));
    if (!module) {
        snprintf(reason, MCA_CPC_REASON_MAX, "out of memory");
        return NULL;
    }

    *module = (struct module){
        .base = {.priority = priority,
                 .fd = epoll_create1(EPOLL_CLOEXEC),
                 .step = step,
                 .connect = connect_link,
                 .close = close_link,
                 .finalize = finalize},
        .host = host,
        .listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
    };
    if (!listen_on(module, port)) {
        snprintf(reason, MCA_CPC_REASON_MAX, "cannot listen: %s", strerror(errno));
        finalize(&module->base);
        return NULL;
    }
    return &module->base;
}

static int register_parameters(void)
{
    int index = mca_cpc_register_var("connect_example_priority", "Priority, from 0 to 100",
                                     MCA_BASE_VAR_TYPE_INT, OPAL_INFO_LVL_5, &priority);
    return index < 0 ? index : OPAL_SUCCESS;
}

__attribute__((visibility("default"))) mca_cpc_component_t mca_cpc_example_component = {
    .cpc_version =
        {
            MCA_CPC_BASE_VERSION_1_0_0,
            .mca_component_name = "example",
            MCA_BASE_MAKE_VERSION(component, 1, 0, 0),
            .mca_register_component_params = register_parameters,
        },
    .cpc_query = query,
};
