#include "contrib/fabric/subnet/relay.h"

#include <infiniband/umad_sa.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "contrib/fabric/subnet/agent.h"
#include "contrib/fabric/subnet/opensm.h"

enum {
    GSI_QPN = 1,
    MILLION = 1000000,
    BATCH = 32
};

union frame {
    struct ib_user_mad header;
    uint8_t bytes[sizeof(struct ib_user_mad) + MAD_SIZE];
};

struct request {
    TAILQ_ENTRY(request) link;
    const struct mad_port *port;
    uint64_t deadline;
    uint32_t retries_left;
    union frame frame;
};

struct sa_traffic sa_traffic[MAX_HOSTS];
static TAILQ_HEAD(, request) requests = TAILQ_HEAD_INITIALIZER(requests);
static uint64_t loss_state;

static struct umad_hdr *mad_of(union frame *frame)
{
    return (void *) (frame->bytes + sizeof(frame->header));
}

static struct sa_traffic *traffic_of(const struct mad_port *port)
{
    return &sa_traffic[cluster->devices[port->place.device].host];
}

static bool crosses_link(struct place place)
{
    const struct port *port = place_port(place);
    int64_t loss = cluster->devices[place.device].settings.loss;
    loss_state = loss_state ? loss_state : cluster->seed;
    return port->link == LINK_UP && !port->awaits_sm &&
           (int64_t) (random_next(&loss_state) % MILLION) >= loss;
}

static void send_to_sa(uint16_t from_lid, const struct umad_hdr *mad)
{
    struct sim_packet packet = {.dlid = htobe16(agent_sm_lid()),
                                .slid = htobe16(from_lid),
                                .dqp = htobe32(GSI_QPN),
                                .sqp = htobe32(GSI_QPN),
                                .length = htobe64(MAD_SIZE)};
    memcpy(packet.mad, mad, MAD_SIZE);
    opensm_send(&packet);
}

static void transmit(const struct mad_port *port, union frame *frame)
{
    struct sa_traffic *traffic = traffic_of(port);
    uint16_t attribute = be16toh(mad_of(frame)->attr_id);
    if (attribute == UMAD_SA_ATTR_PATH_REC) {
        traffic->paths++;
    } else if (attribute == UMAD_SA_ATTR_MCMEMBER_REC) {
        traffic->joins++;
    } else {
        traffic->others++;
    }
    const ib_mad_addr_t *to = &frame->header.addr;
    if (be16toh(to->lid) == agent_sm_lid() && be32toh(to->qpn) == GSI_QPN &&
        be32toh(to->qkey) == UMAD_QKEY && to->pkey_index < MAX_PKEYS &&
        pkeys_match(place_port(port->place)->pkeys[to->pkey_index], 0xffff) &&
        crosses_link(port->place)) {
        send_to_sa(place_port(port->place)->lid, mad_of(frame));
    }
}

static void await_reply(struct request *request, uint64_t now)
{
    int32_t timeout_ms = (int32_t) request->frame.header.timeout_ms;
    request->deadline = timeout_ms < 0 ? NEVER : now + timeout_ms * MILLISECOND;
}

static void take_request(const struct mad_port *port, union frame *frame)
{
    /* Agents are numbered within a process, so the descriptor tells them apart. */
    struct umad_hdr *mad = mad_of(frame);
    uint32_t agent = (uint32_t) port->fd << 16 | (frame->header.agent_id & 0xffff);
    mad->tid = htobe64((uint64_t) agent << 32 | (uint32_t) be64toh(mad->tid));
    transmit(port, frame);

    struct request *request = frame->header.timeout_ms ? malloc(sizeof(*request)) : NULL;
    if (request) {
        *request =
            (struct request){.port = port, .retries_left = frame->header.retries, .frame = *frame};
        await_reply(request, now_ns());
        TAILQ_INSERT_TAIL(&requests, request, link);
    }
}

bool relay_from_host(const struct mad_port *port)
{
    for (int i = 0; i < BATCH; i++) {
        union frame frame = {.bytes = {0}};
        ssize_t size = recv(port->fd, &frame, sizeof(frame), MSG_DONTWAIT);
        if (size <= 0) {
            return size < 0 && errno == EAGAIN;
        }
        take_request(port, &frame);
    }
    return true;
}

static void drop(struct request *request)
{
    TAILQ_REMOVE(&requests, request, link);
    free(request);
}

static void complete(struct request *request, size_t mad_size)
{
    size_t size = sizeof(request->frame.header) + mad_size;
    request->frame.header.length = size;
    send(request->port->fd, &request->frame, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    drop(request);
}

void relay_from_sa(const struct sim_packet *packet)
{
    const struct umad_hdr *mad = (const void *) packet->mad;
    struct request *request = TAILQ_FIRST(&requests);
    while (request && mad_of(&request->frame)->tid != mad->tid) {
        request = TAILQ_NEXT(request, link);
    }
    if (request && (mad->method & UMAD_METHOD_RESP_MASK) &&
        be16toh(packet->dlid) == place_port(request->port->place)->lid &&
        crosses_link(request->port->place)) {
        uint64_t size = be64toh(packet->length);
        memcpy(mad_of(&request->frame), mad, MAD_SIZE);
        request->frame.header.status = 0;
        complete(request, size < MAD_SIZE ? size : MAD_SIZE);
    }
}

uint64_t relay_expire(uint64_t now)
{
    uint64_t earliest = NEVER;
    for (struct request *request = TAILQ_FIRST(&requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        if (request->deadline <= now) {
            traffic_of(request->port)->unanswered++;
            if (request->retries_left-- == 0) {
                request->frame.header.status = ETIMEDOUT;
                complete(request, sizeof(struct umad_hdr));
                continue;
            }
            transmit(request->port, &request->frame);
            await_reply(request, now);
        }
        earliest = request->deadline < earliest ? request->deadline : earliest;
    }
    return earliest;
}

void relay_forget(const struct mad_port *port)
{
    for (struct request *request = TAILQ_FIRST(&requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        if (request->port == port) {
            drop(request);
        }
    }
}

/* No host's transaction ID is this small. */
static __be64 probe_tid(void)
{
    return htobe64(opensm.pid);
}

void relay_probe(void)
{
    struct umad_sa_packet probe = {.mad_hdr = {.base_version = UMAD_BASE_VERSION,
                                               .mgmt_class = UMAD_CLASS_SUBN_ADM,
                                               .class_version = UMAD_SA_CLASS_VERSION,
                                               .method = UMAD_METHOD_GET,
                                               .tid = probe_tid(),
                                               .attr_id = htobe16(UMAD_ATTR_CLASS_PORT_INFO)}};
    send_to_sa(agent_sm_lid(), &probe.mad_hdr);
}

bool relay_is_probe_reply(const struct sim_packet *packet)
{
    const struct umad_hdr *mad = (const void *) packet->mad;
    return mad->tid == probe_tid();
}
