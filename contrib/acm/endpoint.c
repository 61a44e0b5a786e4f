#include "contrib/acm/endpoint.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "contrib/acm/rate.h"
#include "contrib/acm/sa_port.h"
#include "contrib/acm/ud.h"
#include "opal/mca/common/kit/clock.h"
#include "opal/mca/common/kit/error.h"
#include "opal/mca/common/kit/log.h"
#include "opal/mca/common/kit/random.h"

#define MAD_BATCH 64

struct endpoint {
    struct hca_port port;
    pthread_t thread;
    int wake_fd;

    pthread_mutex_t lock; /* guards all below */
    struct resolver *resolver;
    struct ud *ud;
    struct sa_port sa;
    struct kit_list answered;
    uint64_t sleeps_until; /* the thread must be woken for any earlier deadline */
    bool stopping;
};

static void io_answer(void *context, struct request *request)
{
    struct endpoint *endpoint = context;
    kit_list_push_back(&endpoint->answered, &request->link);
}

static void io_send_to_sa(void *context, const struct umad_sa_packet *mad, bool is_retry)
{
    struct endpoint *endpoint = context;
    if (is_retry) {
        sa_port_locate(&endpoint->sa); /* the daemon does not tell us when the SM moves */
    }
    sa_port_send(&endpoint->sa, mad);
}

static int io_attach(void *context, const struct umad_sa_mcmember_record *group)
{
    const struct endpoint *endpoint = context;
    return ud_attach(endpoint->ud, group);
}

static void io_multicast(void *context, const uint8_t packet[WIRE_SIZE])
{
    const struct endpoint *endpoint = context;
    ud_multicast(endpoint->ud, packet);
}

static void io_unicast(void *context, const struct resolver_way *way,
                       const uint8_t packet[WIRE_SIZE])
{
    const struct endpoint *endpoint = context;
    ud_unicast(endpoint->ud, way, packet);
}

static void io_count(void *context, int counter)
{
    (void) context;
    acm_increment_counter(counter);
}

static const struct resolver_io io = {io_answer,    io_send_to_sa, io_attach,
                                      io_multicast, io_unicast,    io_count};

void endpoint_respond(struct request *request)
{
    if (request->is_sa_query) {
        acm_query_response(request->client, &request->message);
    } else {
        acm_resolve_response(request->client, &request->message);
    }
}

/* The daemon writes to its client at once and may block, so this is done without the lock. */
static void unlock_and_respond(struct endpoint *endpoint)
{
    struct kit_list answered = KIT_LIST_INITIALIZER(answered);
    struct kit_list *link;
    while ((link = kit_list_pop_front(&endpoint->answered))) {
        kit_list_push_back(&answered, link);
    }
    pthread_mutex_unlock(&endpoint->lock);
    while ((link = kit_list_pop_front(&answered))) {
        struct request *request = kit_container_of(link, struct request, link);
        endpoint_respond(request);
        free(request);
    }
}

struct resolver *endpoint_enter(struct endpoint *endpoint)
{
    pthread_mutex_lock(&endpoint->lock);
    resolver_advance(endpoint->resolver, kit_now_us());
    return endpoint->resolver;
}

void endpoint_leave(struct endpoint *endpoint)
{
    uint64_t deadline = resolver_deadline(endpoint->resolver);
    if (deadline < endpoint->sleeps_until) {
        endpoint->sleeps_until = deadline;
        eventfd_write(endpoint->wake_fd, 1);
    }
    unlock_and_respond(endpoint);
}

void endpoint_reregister(struct endpoint *endpoint, bool paths_are_current)
{
    struct resolver *resolver = endpoint_enter(endpoint);
    sa_port_locate(&endpoint->sa);
    resolver_on_reregister(resolver, paths_are_current);
    endpoint_leave(endpoint);
}

static void on_packet(void *resolver, const struct wire_sender *sender, const void *packet,
                      size_t size)
{
    resolver_on_packet(resolver, sender, packet, size);
}

static void receive_mads(struct endpoint *endpoint)
{
    struct umad_sa_packet mad;
    int size;
    for (int i = 0; i < MAD_BATCH && (size = sa_port_receive(&endpoint->sa, &mad)) >= 0; i++) {
        if (size) {
            resolver_on_mad(endpoint->resolver, &mad, size);
        }
    }
}

/* A descriptor that has failed stays ready for ever. The daemon closes the endpoint when it hears
 * of the port's failure. */
static void drop_if_broken(const struct endpoint *endpoint, struct pollfd *source)
{
    if (source->revents & (POLLERR | POLLHUP | POLLNVAL)) {
        kit_log(KIT_LOG_ERROR, "%s: the device has gone away", endpoint->port.name);
        source->fd = -1;
    }
}

static int wait_ms(enum ud_pace pace, uint64_t deadline)
{
    if (pace == UD_WHEN_READABLE) {
        return kit_poll_timeout_ms(kit_now_us(), deadline);
    }
    return pace == UD_AFTER_PAUSE ? UD_PAUSE_MS : 0;
}

static void *serve(void *argument)
{
    struct endpoint *endpoint = argument;
    struct pollfd sources[] = {{.fd = endpoint->wake_fd, .events = POLLIN},
                               {.fd = ud_fd(endpoint->ud), .events = POLLIN},
                               {.fd = sa_port_fd(&endpoint->sa), .events = POLLIN}};
    struct pollfd *wake = &sources[0], *ud = &sources[1], *sa = &sources[2];
    enum ud_pace pace = UD_AT_ONCE;
    bool stopping = false;
    uint64_t deadline = 0;
    while (!stopping) {
        if (poll(sources, 3, wait_ms(pace, deadline)) < 0) {
            continue;
        }
        if (wake->revents) {
            eventfd_t count;
            eventfd_read(wake->fd, &count);
        }
        struct resolver *resolver = endpoint_enter(endpoint);
        if (sa->revents) {
            receive_mads(endpoint);
        }
        if (ud->revents || pace != UD_WHEN_READABLE) {
            pace = ud_progress(endpoint->ud, on_packet, resolver);
        }
        deadline = endpoint->sleeps_until = resolver_deadline(resolver);
        stopping = endpoint->stopping;
        unlock_and_respond(endpoint);
        drop_if_broken(endpoint, ud);
        drop_if_broken(endpoint, sa);
    }
    return NULL;
}

static int describe_port(struct endpoint *endpoint, const struct endpoint_place *place,
                         struct resolver_port *facts)
{
    const struct hca_port_options first_gid = {.gid.use_index = true, .pkey = place->pkey};
    struct hca_port *port = &endpoint->port;
    int error = hca_port_query(place->device, place->port_number, &first_gid, port);
    if (error) {
        kit_log(KIT_LOG_ERROR, "%s %s", port->name, port->problem);
        return error;
    }
    struct ibv_port_attr attr;
    error = kit_status_error(ibv_query_port(place->device->context, port->number, &attr));
    if (error || port->link != HCA_LINK_IB) {
        kit_log(KIT_LOG_WARNING, "%s is left out: %s", port->name,
                error ? strerror(-error) : "it is not an InfiniBand port");
        return error ? error : -EPROTONOSUPPORT;
    }
    *facts = (struct resolver_port){
        .gid = port->gid,
        .lid = port->lid,
        .lmc = port->lmc,
        .pkey = port->pkey,
        .mtu = port->mtu,
        .rate = rate_of_link(attr.active_width, attr.active_speed),
        .subnet_timeout = attr.subnet_timeout,
        .reopened = place->reopened,
    };
    snprintf(facts->name, sizeof(facts->name), "%s/0x%04x", port->name, port->pkey);
    return 0;
}

static int start_serving(struct endpoint *endpoint, const struct resolver_setup *setup)
{
    endpoint->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (endpoint->wake_fd < 0) {
        return kit_last_error();
    }
    int error = -ENOMEM;
    endpoint->resolver = resolver_create(setup);
    if (!endpoint->resolver) {
        goto close_wake_fd;
    }
    /* A slow SA's reply to an early try is still of use during the later ones. */
    uint64_t window_ms =
        resolver_try_time(endpoint->resolver) / 1000 * (setup->options->retries + 1);
    endpoint->sa.reply_window_ms = window_ms < INT_MAX ? (int) window_ms : INT_MAX;
    resolver_advance(endpoint->resolver, kit_now_us());

    error = -pthread_create(&endpoint->thread, NULL, serve, endpoint);
    if (!error) {
        return 0;
    }
    resolver_destroy(endpoint->resolver);
close_wake_fd:
    close(endpoint->wake_fd);
    return error;
}

int endpoint_open(const struct endpoint_place *place, const struct options *options,
                  struct endpoint **result)
{
    struct endpoint *endpoint = malloc(sizeof(*endpoint));
    if (!endpoint) {
        kit_log(KIT_LOG_ERROR, "%s: out of memory", place->device->name);
        return -ENOMEM;
    }
    *endpoint = (struct endpoint){.lock = PTHREAD_MUTEX_INITIALIZER};
    kit_list_init(&endpoint->answered);
    struct resolver_setup setup = {
        .options = options, .io = &io, .context = endpoint, .seed = (uint32_t) kit_random_u64()};

    int error = describe_port(endpoint, place, &setup.port);
    error = error ? error : ud_open(&endpoint->port, options, &endpoint->ud);
    if (error) {
        goto free_endpoint;
    }
    error = sa_port_open(&endpoint->sa, &endpoint->port);
    if (error) {
        goto close_ud;
    }
    kit_log(KIT_LOG_INFO, "%s: opened with GID %s, LID %u", setup.port.name,
            gid_text(&setup.port.gid).text, setup.port.lid);
    error = start_serving(endpoint, &setup);
    if (!error) {
        *result = endpoint;
        return 0;
    }
    kit_log(KIT_LOG_ERROR, "%s: cannot start: %s", setup.port.name, strerror(-error));
    sa_port_close(&endpoint->sa);
close_ud:
    ud_close(endpoint->ud);
free_endpoint:
    free(endpoint);
    return error;
}

void endpoint_close(struct endpoint *endpoint)
{
    pthread_mutex_lock(&endpoint->lock);
    endpoint->stopping = true;
    pthread_mutex_unlock(&endpoint->lock);
    eventfd_write(endpoint->wake_fd, 1);
    pthread_join(endpoint->thread, NULL);

    pthread_mutex_lock(&endpoint->lock);
    resolver_destroy(endpoint->resolver);
    unlock_and_respond(endpoint);

    close(endpoint->wake_fd);
    sa_port_close(&endpoint->sa);
    ud_close(endpoint->ud);
    kit_log(KIT_LOG_INFO, "%s/0x%04x: closed", endpoint->port.name, endpoint->port.pkey);
    pthread_mutex_destroy(&endpoint->lock);
    free(endpoint);
}
