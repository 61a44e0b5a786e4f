/* Makes the virtual Ethernet interfaces of InfiniBand ports look like IPoIB to getifaddrs(). */
#include <dlfcn.h>
#include <ifaddrs.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>

#include "contrib/fabric/verbs/library.h"

#define IPOIB_ADDRESS_SIZE 20

static const struct port *port_of_interface(int ifindex)
{
    for (int i = 0; i < cluster->devices_per_host * cluster->port_count; i++) {
        const struct port *port =
            &host_device(self_host, i / cluster->port_count)->ports[i % cluster->port_count];
        if (port->ifindex == (uint32_t) ifindex) {
            return port;
        }
    }
    return NULL;
}

static void disguise(struct ifaddrs *interface)
{
    struct sockaddr_ll *link = (struct sockaddr_ll *) interface->ifa_addr;
    if (!link || link->sll_family != AF_PACKET || strncmp(interface->ifa_name, "ib", 2) != 0 ||
        cluster_attach() != 0 || cluster->link != LINK_IB) {
        return;
    }
    const struct port *port = port_of_interface(link->sll_ifindex);
    if (port) {
        /* The C library leaves room for 24 bytes, for just this kind of interface. */
        port_ipoib_address(port, (uint8_t *) link + offsetof(struct sockaddr_ll, sll_addr));
        link->sll_halen = IPOIB_ADDRESS_SIZE;
        link->sll_hatype = ARPHRD_INFINIBAND;
    }
}

EXPORT int getifaddrs(struct ifaddrs **ifap)
{
    int (*real)(struct ifaddrs **) = dlsym(RTLD_NEXT, "getifaddrs");
    int result = real ? real(ifap) : minus_one_with(ENOSYS);
    for (struct ifaddrs *item = result == 0 ? *ifap : NULL; item; item = item->ifa_next) {
        disguise(item);
    }
    return result;
}
