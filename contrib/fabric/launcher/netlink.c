#include "contrib/fabric/launcher/netlink.h"

#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>
#include <sys/socket.h>

#include "contrib/fabric/launcher/launcher.h"

#define CREATE (NLM_F_CREATE | NLM_F_EXCL)

union message {
    struct nlmsghdr header;
    char bytes[1024];
};

static void *append(union message *message, const void *data, size_t size)
{
    char *end = message->bytes + message->header.nlmsg_len;
    message->header.nlmsg_len += NLMSG_ALIGN(size);
    return memcpy(end, data, size);
}

static void begin(union message *message, int type, int flags, const void *body, size_t size)
{
    memset(message, 0, sizeof(*message));
    message->header.nlmsg_len = NLMSG_HDRLEN;
    message->header.nlmsg_type = type;
    message->header.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    append(message, body, size);
}

static struct rtattr *put(union message *message, int type, const void *data, size_t size)
{
    struct rtattr *attribute =
        append(message, &(struct rtattr){RTA_LENGTH(size), type}, sizeof(struct rtattr));
    append(message, data, size);
    return attribute;
}

static void put_text(union message *message, int type, const char *value)
{
    put(message, type, value, strlen(value) + 1);
}

/* Makes an attribute enclose everything that was put after it. */
static void enclose(union message *message, struct rtattr *attribute)
{
    attribute->rta_len = message->bytes + message->header.nlmsg_len - (char *) attribute;
}

/* Returns 0, or -1 with errno set. */
static int transact(int fd, union message *message)
{
    if (send(fd, message, message->header.nlmsg_len, 0) < 0 ||
        recv(fd, message, sizeof(*message), 0) < 0) {
        return -1;
    }
    errno = -((const struct nlmsgerr *) NLMSG_DATA(&message->header))->error;
    return errno ? -1 : 0;
}

static size_t address_size(int family)
{
    return family == AF_INET ? 4 : 16;
}

int netlink_open(void)
{
    return (int) must(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE),
                      "open a netlink socket");
}

void netlink_add_bridge(int fd, const char *name)
{
    union message message;
    struct ifinfomsg link = {.ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    begin(&message, RTM_NEWLINK, CREATE, &link, sizeof(link));
    put_text(&message, IFLA_IFNAME, name);
    struct rtattr *info = put(&message, IFLA_LINKINFO, "", 0);
    put_text(&message, IFLA_INFO_KIND, "bridge");
    enclose(&message, info);
    must(transact(fd, &message), "create a bridge (the kernel needs its bridge module)");
}

void netlink_add_veth(int fd, const char *name, const uint8_t mac[6], const char *peer,
                      int peer_namespace)
{
    union message message;
    struct ifinfomsg link = {0};
    begin(&message, RTM_NEWLINK, CREATE, &link, sizeof(link));
    put_text(&message, IFLA_IFNAME, name);
    put(&message, IFLA_ADDRESS, mac, 6);
    struct rtattr *info = put(&message, IFLA_LINKINFO, "", 0);
    put_text(&message, IFLA_INFO_KIND, "veth");
    struct rtattr *data = put(&message, IFLA_INFO_DATA, "", 0);
    struct rtattr *other_end = put(&message, VETH_INFO_PEER, &link, sizeof(link));
    put_text(&message, IFLA_IFNAME, peer);
    put(&message, IFLA_NET_NS_FD, &peer_namespace, sizeof(peer_namespace));
    enclose(&message, other_end);
    enclose(&message, data);
    enclose(&message, info);
    must(transact(fd, &message), "create %s (the kernel needs its veth module)", name);
}

void netlink_set_up(int fd, const char *name, unsigned bridge)
{
    union message message;
    struct ifinfomsg link = {.ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    begin(&message, RTM_SETLINK, 0, &link, sizeof(link));
    put_text(&message, IFLA_IFNAME, name);
    if (bridge) {
        put(&message, IFLA_MASTER, &bridge, sizeof(bridge));
    }
    must(transact(fd, &message), "bring %s up", name);
}

bool netlink_add_address(int fd, unsigned ifindex, int family, const void *address, int prefix)
{
    union message message;
    struct ifaddrmsg body = {family, prefix, family == AF_INET6 ? IFA_F_NODAD : 0, 0, ifindex};
    begin(&message, RTM_NEWADDR, CREATE, &body, sizeof(body));
    put(&message, IFA_LOCAL, address, address_size(family));
    int result = transact(fd, &message);
    if (result < 0 && family == AF_INET6) {
        return false;
    }
    must(result, "give an interface its address");
    return true;
}

void netlink_add_neighbour(int fd, unsigned ifindex, const uint8_t ipv4[4], const uint8_t mac[6])
{
    union message message;
    struct ndmsg body = {
        .ndm_family = AF_INET, .ndm_ifindex = (int) ifindex, .ndm_state = NUD_PERMANENT};
    begin(&message, RTM_NEWNEIGH, CREATE, &body, sizeof(body));
    put(&message, NDA_DST, ipv4, 4);
    put(&message, NDA_LLADDR, mac, 6);
    must(transact(fd, &message), "add a neighbour");
}

void netlink_add_route(int fd, unsigned ifindex, int family, const void *network, int prefix)
{
    union message message;
    struct rtmsg body = {.rtm_family = family,
                         .rtm_dst_len = prefix,
                         .rtm_table = RT_TABLE_MAIN,
                         .rtm_protocol = RTPROT_STATIC,
                         .rtm_scope = RT_SCOPE_LINK,
                         .rtm_type = RTN_UNICAST};
    begin(&message, RTM_NEWROUTE, CREATE, &body, sizeof(body));
    put(&message, RTA_DST, network, address_size(family));
    put(&message, RTA_OIF, &ifindex, sizeof(ifindex));
    must(transact(fd, &message), "add a route");
}
