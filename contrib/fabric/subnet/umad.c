/* libibumad's MAD calls, for clients of the SA. A port's ID is its connection to the relay. The
 * calls that describe devices are left to the real library, which reads our sysfs. */
#include <infiniband/umad_types.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "contrib/fabric/subnet/protocol.h"

static int umad_failure(int error)
{
    errno = error;
    return -error;
}

/* No name means the first device, and port 0 its first port with a link. */
static bool find_port(const char *name, int number, struct place *place)
{
    int index = 0;
    if (name) {
        index = strncmp(name, "soft", 4) == 0 && name[4] && !name[5] ? name[4] - '0' : -1;
    }
    if (index < 0 || index >= cluster->devices_per_host || (number && !port_exists(number))) {
        return false;
    }
    *place = (struct place){host_device(self_host, index) - cluster->devices, number ? number : 1};
    while (!number && place_port(*place)->link == LINK_DOWN && port_exists(place->port + 1)) {
        place->port++;
    }
    return true;
}

EXPORT int umad_open_port(const char *ca_name, int portnum)
{
    struct place place;
    if (cluster_attach() != 0 || !find_port(ca_name, portnum, &place)) {
        return umad_failure(ENODEV);
    }
    int fd = cluster->has_sm ? subnet_connect(SUBNET_OPEN_PORT, place) : -EOPNOTSUPP;
    return fd < 0 ? umad_failure(-fd) : fd;
}

EXPORT int umad_close_port(int portid)
{
    close(portid);
    return 0;
}

EXPORT int umad_get_fd(int portid)
{
    return portid;
}

static int new_agent(int portid, int mgmt_class, bool takes_requests)
{
    static _Atomic unsigned agents;
    if (portid < 0) {
        return umad_failure(EINVAL);
    }
    if (mgmt_class != UMAD_CLASS_SUBN_ADM || takes_requests) {
        return umad_failure(EOPNOTSUPP);
    }
    return (int) (agents++ & 0xffff);
}

EXPORT int umad_register(int portid, int mgmt_class, int mgmt_version, uint8_t rmpp_version,
                         long method_mask[16 / sizeof(long)])
{
    (void) mgmt_version;
    (void) rmpp_version;
    static const uint8_t no_methods[16];
    return new_agent(portid, mgmt_class,
                     method_mask && memcmp(method_mask, no_methods, sizeof(no_methods)) != 0);
}

EXPORT int umad_register2(int port_fd, struct umad_reg_attr *attr, uint32_t *agent_id)
{
    int agent = new_agent(port_fd, attr->mgmt_class, attr->method_mask[0] || attr->method_mask[1]);
    if (agent < 0) {
        return -agent;
    }
    *agent_id = agent;
    return 0;
}

EXPORT int umad_unregister(int portid, int agentid)
{
    return portid < 0 || agentid < 0 ? umad_failure(EINVAL) : 0;
}

/* The real library takes these four from the kernel's ABI version, which it never gets to read. */
EXPORT size_t umad_size(void)
{
    return sizeof(struct ib_user_mad);
}

EXPORT void *umad_get_mad(void *umad)
{
    return (char *) umad + sizeof(struct ib_user_mad);
}

EXPORT int umad_set_pkey(void *umad, int pkey_index)
{
    ((struct ib_user_mad *) umad)->addr.pkey_index = pkey_index;
    return 0;
}

EXPORT int umad_get_pkey(void *umad)
{
    return ((struct ib_user_mad *) umad)->addr.pkey_index;
}

EXPORT int umad_send(int portid, int agentid, void *umad, int length, int timeout_ms, int retries)
{
    struct ib_user_mad *header = umad;
    if (length < (int) sizeof(struct umad_hdr) || length > MAD_SIZE) {
        return umad_failure(EINVAL);
    }
    header->agent_id = agentid;
    header->timeout_ms = timeout_ms;
    header->retries = retries;
    /* The kernel never refuses for want of room, even on a non-blocking descriptor. */
    while (send(portid, umad, sizeof(*header) + length, MSG_NOSIGNAL) < 0) {
        if (errno != EAGAIN && errno != EINTR) {
            return -EIO;
        }
        poll(&(struct pollfd){.fd = portid, .events = POLLOUT}, 1, -1);
    }
    return 0;
}

EXPORT int umad_poll(int portid, int timeout_ms)
{
    int ready = poll(&(struct pollfd){.fd = portid, .events = POLLIN}, 1, timeout_ms);
    return ready > 0 ? 0 : umad_failure(ready == 0 ? ETIMEDOUT : EIO);
}

EXPORT int umad_recv(int portid, void *umad, int *length, int timeout_ms)
{
    struct ib_user_mad *header = umad;
    int error = timeout_ms ? umad_poll(portid, timeout_ms) : 0;
    if (error) {
        return error;
    }
    size_t room = sizeof(*header) + *length;
    /* A message that does not fit stays queued. */
    ssize_t size = *length < MAD_SIZE ? recv(portid, umad, room, MSG_PEEK | MSG_TRUNC) : 0;
    if (size >= 0 && (size_t) size <= room) {
        size = recv(portid, umad, room, 0);
    }
    if (size <= 0) {
        return umad_failure(size < 0 ? errno : EIO);
    }
    *length = (int) (size - sizeof(*header));
    return (size_t) size > room ? umad_failure(ENOSPC) : (int) header->agent_id;
}
