#include "contrib/fabric/subnet/agent.h"

#include <infiniband/umad_sm.h>

#include "contrib/fabric/launcher/launcher.h"

/* Offsets in PortInfo and NodeInfo. */
enum {
    PORT_PREFIX = 8,
    PORT_LID = 16,
    PORT_SM_LID = 18,
    PORT_CAPABILITIES = 20,
    PORT_WIDTH = 31,
    PORT_STATE = 32,
    PORT_SPEED = 35,
    PORT_MTU = 36,
    PORT_REREGISTER = 51, /* and the subnet timeout; ibsim keeps neither */
    PORT_EXTENDED_SPEED = 62,
    NODE_PARTITION_CAPACITY = 28,
};

enum {
    CAN_REREGISTER = 0x02, /* in the first byte of the capabilities */
    MUST_REREGISTER = 0x80,
    SUBNET_TIMEOUT_MASK = 0x1f,
};

static struct {
    bool unplugged;
    bool active;
    bool told_to_reregister;
} ports[MAX_SUBNET_PORTS];

static uint16_t sm_lid;

static uint64_t read_number(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;
    while (size--) {
        number = number << 8 | *bytes++;
    }
    return number;
}

/* The port that a directed SMP is for, or -1. */
static int port_reached(const struct umad_smp *smp)
{
    int index = smp->initial_path[2] - FIRST_HOST_SWITCH_PORT;
    bool is_host = smp->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE && smp->hop_cnt == 2 &&
                   index >= 0 && index < subnet_port_count();
    return is_host && !ports[index].unplugged ? index : -1;
}

static bool is_about(const struct umad_smp *smp, uint16_t attribute)
{
    return be16toh(smp->attr_id) == attribute;
}

bool agent_on_request(const struct sim_packet *packet)
{
    const struct umad_smp *smp = (const void *) packet->mad;
    bool sets_port = smp->method == UMAD_METHOD_SET && is_about(smp, UMAD_SM_ATTR_PORT_INFO);
    int index = port_reached(smp);
    if (sets_port && index >= 0) {
        uint8_t byte = smp->data[PORT_REREGISTER];
        ports[index].told_to_reregister |= byte & MUST_REREGISTER;
        place_port(subnet_place(index))->subnet_timeout = byte & SUBNET_TIMEOUT_MASK;
    }
    return sets_port;
}

static void announce(struct place place, enum ibv_event_type event)
{
    sysfs_publish(&cluster->devices[place.device]);
    port_changed(place, event);
}

static void update(struct place place, int64_t *field, int64_t value, enum ibv_event_type event)
{
    if (*field != value) {
        *field = value;
        announce(place, event);
    }
}

static void take_addresses(struct place place, const uint8_t *info)
{
    struct port *port = place_port(place);
    uint64_t prefix = read_number(info + PORT_PREFIX, 8);
    update(place, &port->sm_lid, (int64_t) read_number(info + PORT_SM_LID, 2), IBV_EVENT_SM_CHANGE);
    update(place, &port->lid, (int64_t) read_number(info + PORT_LID, 2), IBV_EVENT_LID_CHANGE);
    if (prefix && prefix != port->subnet_prefix) {
        port->subnet_prefix = prefix;
        port_build_gids(port);
        announce(place, IBV_EVENT_GID_CHANGE);
    }
}

static void take_port_info(int index, const uint8_t *info)
{
    struct place place = subnet_place(index);
    struct port *port = place_port(place);
    unsigned extended_speed = info[PORT_EXTENDED_SPEED] >> 4;
    port->width = info[PORT_WIDTH];
    port->speed = extended_speed ? extended_speed << 4 : info[PORT_SPEED] >> 4;
    port->mtu = 128 << (info[PORT_MTU] >> 4);
    take_addresses(place, info);

    if (ports[index].told_to_reregister) {
        ports[index].told_to_reregister = false;
        port_changed(place, IBV_EVENT_CLIENT_REREGISTER);
    }
    bool is_active = (info[PORT_STATE] & 0xf) == IBV_PORT_ACTIVE;
    if (is_active && !ports[index].active && port->link != LINK_DOWN) {
        ports[index].active = true;
        port->awaits_sm = false;
        announce(place, IBV_EVENT_PORT_ACTIVE);
    }
}

static void take_pkeys(struct place place, const uint8_t *table)
{
    struct port *port = place_port(place);
    bool changed = false;
    for (size_t i = 0; i < MAX_PKEYS; i++) {
        int64_t pkey = (int64_t) read_number(table + 2 * i, 2);
        changed |= port->pkeys[i] != pkey;
        port->pkeys[i] = pkey;
    }
    if (changed) {
        announce(place, IBV_EVENT_PKEY_CHANGE);
    }
}

void agent_on_response(struct sim_packet *packet)
{
    struct umad_smp *smp = (void *) packet->mad;
    if (packet->status || smp->mgmt_class != UMAD_CLASS_SUBN_DIRECTED_ROUTE ||
        be16toh(smp->status) != UMAD_SMP_DIRECTION) {
        return;
    }
    if (smp->hop_cnt == 0 && is_about(smp, UMAD_SM_ATTR_PORT_INFO)) {
        sm_lid = read_number(smp->data + PORT_LID, 2);
    }
    int index = port_reached(smp);
    if (index < 0) {
        return;
    }
    uint32_t modifier = be32toh(smp->attr_mod) & 0xffff;
    if (is_about(smp, UMAD_SM_ATTR_NODE_INFO)) {
        memcpy(smp->data + NODE_PARTITION_CAPACITY, (uint8_t[]){0, MAX_PKEYS}, 2);
    } else if (is_about(smp, UMAD_SM_ATTR_PKEY_TABLE) && modifier == 0) {
        take_pkeys(subnet_place(index), smp->data);
    } else if (is_about(smp, UMAD_SM_ATTR_PORT_INFO) &&
               (modifier == 0 || modifier == subnet_place(index).port)) {
        smp->data[PORT_CAPABILITIES] |= CAN_REREGISTER;
        smp->data[PORT_REREGISTER] = place_port(subnet_place(index))->subnet_timeout;
        take_port_info(index, smp->data);
    }
}

bool agent_follow_links(void)
{
    bool changed = false;
    for (int i = 0; i < subnet_port_count(); i++) {
        struct place place = subnet_place(i);
        struct port *port = place_port(place);
        /* It may have come up again already. */
        bool went_down = port->link == LINK_DOWN || (ports[i].active && port->awaits_sm);
        if (went_down && !ports[i].unplugged) {
            ibsim_set_cable(place, false);
            ports[i].unplugged = changed = true;
            ports[i].active = false;
        }
        if (port->link != LINK_DOWN && ports[i].unplugged) {
            ibsim_set_cable(place, true);
            ports[i].unplugged = false;
            changed = true;
        }
    }
    return changed;
}

bool agent_all_active(void)
{
    for (int i = 0; i < subnet_port_count(); i++) {
        if (!ports[i].unplugged && !ports[i].active) {
            return false;
        }
    }
    return true;
}

uint16_t agent_sm_lid(void)
{
    return sm_lid;
}
