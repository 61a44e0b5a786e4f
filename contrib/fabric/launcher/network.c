/*
 * The hosts' IP networks: eth0 for launchers, and an interface for each RDMA port. They carry no
 * RDMA traffic and suffer none of its faults; a port's interface is there for its addresses.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <unistd.h>

#include "contrib/fabric/launcher/launcher.h"
#include "contrib/fabric/launcher/netlink.h"
#include "contrib/fabric/model/topology.h"

#define MAX_RAILS (MAX_HOST_DEVICES * MAX_PORTS)

static int switch_socket;
static unsigned launch_bridge, rail_bridges[MAX_RAILS];

/* Tuning only: /proc/sys is read-only in many containers. */
static void try_sysctl(const char *name, const char *value)
{
    int fd = open(text("/proc/sys/net/%s", name), O_WRONLY | O_CLOEXEC);
    if (fd >= 0) {
        dprintf(fd, "%s", value);
        close(fd);
    }
}

static unsigned add_bridge(const char *name)
{
    netlink_add_bridge(switch_socket, name);
    return if_nametoindex(name);
}

static int rail_count(void)
{
    return cluster->devices_per_host * cluster->port_count;
}

static struct port *host_port(int host, int position)
{
    return &host_device(host, position / cluster->port_count)
                ->ports[position % cluster->port_count];
}

void network_create_switch(void)
{
    try_sysctl("ipv6/conf/default/disable_ipv6", "1");
    switch_socket = netlink_open();
    launch_bridge = add_bridge("launch");
    for (int rail = 0; rail < rail_count(); rail++) {
        bool shared = rail > 0 && cluster->rails == RAILS_FLAT;
        rail_bridges[rail] = shared ? rail_bridges[0] : add_bridge(text("rail%d", rail));
    }
}

static unsigned plug_in(int fd, int host, const char *name, const uint8_t mac[6], unsigned bridge,
                        int switch_namespace)
{
    const char *peer = text("n%d.%s", host + 1, name);
    netlink_add_veth(fd, name, mac, peer, switch_namespace);
    netlink_set_up(switch_socket, peer, bridge);
    netlink_set_up(fd, name, 0);
    return if_nametoindex(name);
}

static void connect_launch_network(int fd, int host, int switch_namespace)
{
    uint8_t mac[6] = {0x02, 0x56, 0x42, 0, 0, host + 1};
    uint8_t address[4] = {10, 0, 0, host + 1};
    unsigned ifindex = plug_in(fd, host, "eth0", mac, launch_bridge, switch_namespace);
    try_sysctl("ipv6/conf/eth0/disable_ipv6", "1");
    netlink_add_address(fd, ifindex, AF_INET, address, 24);
    /* Learnt entries share one table of 1,024 among all namespaces, which 33 hosts would fill. */
    for (int other = 0; other < cluster->host_count; other++) {
        address[3] = mac[5] = other + 1;
        if (other != host) {
            netlink_add_neighbour(fd, ifindex, address, mac);
        }
    }
}

static void connect_port(int fd, int host, struct port *port, int switch_namespace)
{
    bool routed = cluster->rails == RAILS_ROUTED;
    const uint8_t *ipv4 = port->ipv4.raw + 12;
    const uint8_t *ipv6 = port->ipv6.raw;
    unsigned ifindex = port->ifindex =
        plug_in(fd, host, port->netdev, port->mac, rail_bridges[port->rail], switch_namespace);
    if (cluster->has_ipv4) {
        netlink_add_address(fd, ifindex, AF_INET, ipv4, cluster->rails == RAILS_FLAT ? 16 : 24);
        if (routed) {
            netlink_add_route(fd, ifindex, AF_INET, (uint8_t[4]){ipv4[0], ipv4[1]}, 16);
        }
    }
    if (cluster->has_ipv6 && netlink_add_address(fd, ifindex, AF_INET6, ipv6, 64)) {
        if (routed) {
            netlink_add_route(fd, ifindex, AF_INET6, (uint8_t[16]){ipv6[0], 0, 0, ipv6[3]}, 32);
        }
    } else if (!cluster->has_ipv4) {
        die(EXIT_FABRIC, "--ip 6 needs a kernel with IPv6");
    }
}

void network_connect_host(int host, int switch_namespace)
{
    int fd = netlink_open();
    try_sysctl("ipv6/conf/default/accept_dad", "0");
    try_sysctl("ipv6/conf/default/router_solicitations", "0");
    netlink_set_up(fd, "lo", 0);
    connect_launch_network(fd, host, switch_namespace);
    for (int position = 0; position < rail_count(); position++) {
        connect_port(fd, host, host_port(host, position), switch_namespace);
    }
    close(fd);
}

/* A host's plain name is its first port's IPv4 address, so that it serves rdmacm programs too. */
static void write_host_names(FILE *file, int host)
{
    char address[INET6_ADDRSTRLEN];
    int number = host + 1;
    for (int position = 0; position < rail_count(); position++) {
        const struct port *port = host_port(host, position);
        if (cluster->has_ipv4) {
            inet_ntop(AF_INET, port->ipv4.raw + 12, address, sizeof(address));
            fprintf(file, "%s %snode%d-%s\n", address, position ? "" : text("node%d ", number),
                    number, port->netdev);
        }
        if (cluster->has_ipv6) {
            inet_ntop(AF_INET6, &port->ipv6, address, sizeof(address));
            fprintf(file, "%s node%d-%s-v6\n", address, number, port->netdev);
        }
    }
    fprintf(file, "10.0.0.%d %snode%d-eth0\n", number,
            cluster->has_ipv4 ? "" : text("node%d ", number), number);
}

void network_write_names(void)
{
    FILE *file = fopen(CLUSTER_DIR "/hosts", "we");
    must(file ? 0 : -1, "write the host names");
    fputs("127.0.0.1 localhost\n::1 ip6-localhost ip6-loopback\n", file);
    for (int host = 0; host < cluster->host_count; host++) {
        write_host_names(file, host);
    }
    must(fclose(file), "write the host names");
    mount_bind(CLUSTER_DIR "/hosts", "/etc/hosts");
}
