#include "opal/mca/btl/openib/btl_openib_port.h"

#include <sys/param.h>

#include "opal/mca/btl/openib/btl_openib_connect.h"
#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/common/hca/select.h"

#define FARTHEST 2

struct kit_list openib_all_ports = KIT_LIST_INITIALIZER(openib_all_ports);
static struct hca_device_list host_devices;

__attribute__((format(printf, 3, 4))) static void decline(struct openib_port *port, bool faulty,
                                                          const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(port->declined, sizeof(port->declined), format, arguments);
    va_end(arguments);
    port->faulty = faulty;
    openib_log(10, "%s %s", port->hca.name, port->declined);
}

static struct hca_port_options port_options(void)
{
    return (struct hca_port_options){
        .gid = {.use_index = openib_params.gid_index >= 0,
                .index = openib_params.gid_index,
                .ipaddr_include = openib_params.ipaddr_include,
                .ipaddr_exclude = openib_params.ipaddr_exclude},
        .pkey = (uint16_t) openib_params.pkey,
    };
}

static struct openib_port *add_port(struct hca_device *device)
{
    struct openib_port *port = calloc(1, sizeof(*port));
    if (port) {
        port->hca.device = device;
        snprintf(port->hca.name, sizeof(port->hca.name), "%s", device->name);
        kit_list_push_back(&openib_all_ports, &port->node);
    } else {
        openib_warn("cannot start", OPENIB_FACTS("malloc", strerror(ENOMEM)));
    }
    return port;
}

static void examine_port(struct openib_port *port, uint8_t number,
                         const struct hca_selection *selection)
{
    struct hca_device *device = port->hca.device;
    struct hca_port_options options = port_options();
    int error = hca_port_query(device, number, &options, &port->hca);
    if (!hca_select_port(selection, device->name, number)) {
        decline(port, false, "is ruled out by btl_openib_if_include or btl_openib_if_exclude");
    } else if (error) {
        decline(port, error != -ENETDOWN && error != -EADDRNOTAVAIL, "%s", port->hca.problem);
    } else if (port->hca.link == HCA_LINK_IB && !openib_params.allow_ib) {
        decline(port, false, "is ruled out by btl_openib_allow_ib");
    } else if (host_devices.count > 1 && !openib_params.ignore_locality) {
        port->distance = openib_locality_distance(device);
    }
}

static void examine_device(struct hca_device *device)
{
    struct hca_selection selection = {openib_params.if_include, openib_params.if_exclude};
    int type =
        device->transport == IBV_TRANSPORT_IWARP ? OPENIB_DEVICES_IWARP : OPENIB_DEVICES_INFINIBAND;
    struct openib_port *port = add_port(device);
    if (!port) {
        return;
    }
    if (device->transport != IBV_TRANSPORT_IB && device->transport != IBV_TRANSPORT_IWARP) {
        decline(port, false, "is not an InfiniBand, RoCE or iWARP device");
    } else if (!hca_select_device(&selection, device->name)) {
        decline(port, false, "is ruled out by btl_openib_if_include or btl_openib_if_exclude");
    } else if (openib_params.device_type != OPENIB_DEVICES_ALL &&
               openib_params.device_type != type) {
        decline(port, false, "is ruled out by btl_openib_device_type");
    } else if (hca_device_open(device) != 0) {
        decline(port, true, "failed in %s: %s", device->failed_call, strerror(-device->error));
    } else {
        for (unsigned number = 1; port; number++) {
            examine_port(port, (uint8_t) number, &selection);
            port = number < device->attr.phys_port_cnt ? add_port(device) : NULL;
        }
    }
}

static uint64_t xrc_domain_of(const struct openib_port *port)
{
    uint64_t domain = kit_mix_u64(openib.name.jobid) ^ port->hca.device->attr.node_guid;
    const char *const parts[] = {openib.card.host, "/", port->hca.name};
    for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++) {
        for (const char *letter = parts[i]; *letter; letter++) {
            domain = kit_mix_u64(domain + (unsigned char) *letter);
        }
    }
    return domain;
}

static void describe_for_cpcs(struct openib_port *port)
{
    static const mca_cpc_link_layer_t link_layers[] = {
        [HCA_LINK_IB] = MCA_CPC_LINK_INFINIBAND,
        [HCA_LINK_ROCE] = MCA_CPC_LINK_ROCE,
        [HCA_LINK_IWARP] = MCA_CPC_LINK_IWARP,
    };
    const struct hca_device *device = port->hca.device;
    port->cpc = (mca_cpc_port_t){
        .name = port->hca.name,
        .context = device->context,
        .pd = device->pd,
        .number = port->hca.number,
        .link_layer = link_layers[port->hca.link],
        .ip = port->hca.ip,
        .hca = &port->hca,
        .service_level = (uint8_t) openib_params.service_level,
        .timeout = (uint8_t) openib_params.timeout,
        .retry_count = (uint8_t) openib_params.retry_count,
        .rnr_retry = (uint8_t) openib_params.rnr_retry,
        .min_rnr_timer = (uint8_t) openib_params.min_rnr_timer,
        /* librdmacm reads 255 as "the device's most". */
        .initiator_depth = (uint8_t) MIN(device->attr.max_qp_init_rd_atom, 128),
        .responder_resources = (uint8_t) MIN(device->attr.max_qp_rd_atom, 128),
        .xrc = openib.layout.xrc,
        .xrc_domain = xrc_domain_of(port),
        .token = openib.card.token,
        .jobid = openib.name.jobid,
        .vpid = openib.name.vpid,
    };
}

/* Fills the port's entry in our card. Offers that were made come first, so positions agree. */
static unsigned gather_offers(struct openib_port *port, struct openib_card_port *entry)
{
    describe_for_cpcs(port);
    port->offer_count =
        mca_cpc_base_query(&port->cpc, &openib_cpc_host, openib_params.cpc_include,
                           openib_params.cpc_exclude, port->offers, OPENIB_MAX_CPCS);
    *entry = (struct openib_card_port){
        .name = port->hca.name,
        .distance = (uint8_t) port->distance,
        .link = port->hca.link,
        .subnet_prefix = port->hca.subnet_prefix,
    };
    kit_cidr_around(&port->hca.ip, port->hca.ip_prefix_length, &entry->network);
    for (unsigned i = 0; i < port->offer_count && port->offers[i].module; i++) {
        const mca_cpc_module_t *module = port->offers[i].module;
        entry->cpcs[entry->cpc_count++] = (struct openib_card_cpc){
            port->offers[i].name, (uint8_t) module->priority, module->blob, module->blob_size};
    }
    return entry->cpc_count;
}

static struct openib_device *device_in_use(const struct hca_device *hca)
{
    for (unsigned i = 0; i < openib.device_count; i++) {
        if (openib.devices[i]->hca == hca) {
            return openib.devices[i];
        }
    }
    return NULL;
}

static void take_port(struct openib_port *port)
{
    char problem[MCA_CPC_REASON_MAX];
    struct openib_device *known = device_in_use(port->hca.device);
    struct openib_device *device =
        known ? known : openib_device_create(port->hca.device, problem, sizeof(problem));
    if (!device) {
        decline(port, true, "%s", problem);
        return;
    }
    struct openib_card_port *entry = &openib.card.ports[openib.port_count];
    if (gather_offers(port, entry) == 0) {
        decline(port, true, "has no connection manager that fits");
        if (!known) {
            openib_device_destroy(device);
        }
        return;
    }
    if (!known) {
        device->index = openib.device_count++;
        openib.devices[device->index] = device;
    }
    entry->device = (uint8_t) device->index;
    port->device = device;
    port->active = true;
    port->index = openib.port_count++;
    openib.ports[port->index] = port;
    openib.card.port_count = openib.port_count;
}

bool openib_ports_present(void)
{
    /* Other errors are how some containers say that they have no RDMA. */
    int error = hca_device_list_get(&host_devices);
    if (error == -ENOMEM || error == -EMFILE || error == -ENFILE || error == -EIO) {
        openib_warn("cannot start", OPENIB_FACTS("ibv_get_device_list", strerror(-error)));
    }
    return error == 0 && host_devices.count > 0;
}

void openib_ports_open(void)
{
    for (int i = 0; i < host_devices.count; i++) {
        examine_device(&host_devices.devices[i]);
    }
    unsigned most = MIN((unsigned) openib_params.max_btls, OPENIB_MAX_PORTS);
    for (unsigned distance = 0; distance <= FARTHEST; distance++) {
        kit_list_for_each (node, &openib_all_ports) {
            struct openib_port *port = kit_container_of(node, struct openib_port, node);
            if (port->declined[0] || port->distance != distance) {
                continue;
            }
            if (openib.port_count < most) {
                take_port(port);
            } else {
                decline(port, false, "is past the limit of %u ports (btl_openib_max_btls)", most);
            }
        }
    }
}

void openib_ports_start(void)
{
    for (unsigned i = 0; i < openib.port_count; i++) {
        for (unsigned j = 0; j < openib.card.ports[i].cpc_count; j++) {
            mca_cpc_module_t *module = openib.ports[i]->offers[j].module;
            if (module->start) {
                module->start(module);
            }
        }
    }
}

size_t openib_ports_bytes_to_start(void)
{
    size_t bytes = 0;
    for (unsigned i = 0; i < openib.port_count; i++) {
        for (unsigned j = 0; j < openib.card.ports[i].cpc_count; j++) {
            const mca_cpc_module_t *module = openib.ports[i]->offers[j].module;
            bytes += module->start ? module->pinned_bytes : 0;
        }
    }
    return bytes;
}

static void list_reasons(FILE *out, const struct openib_port *port)
{
    fprintf(out, "\n  %s %s", port->hca.name, port->declined);
    for (unsigned i = 0; i < port->offer_count; i++) {
        fprintf(out, "\n    %s: %s", port->offers[i].name, port->offers[i].reason);
    }
}

static bool warn_of_unknown_names(const char *parameter, const char *list)
{
    char unknown[256];
    char known[512] = "";
    if (!openib_params.warn_nonexistent_if ||
        hca_select_unmatched(list, &host_devices, unknown, sizeof(unknown)) == 0) {
        return false;
    }
    kit_list_for_each (node, &openib_all_ports) {
        size_t used = strlen(known);
        snprintf(known + used, sizeof(known) - used, "%s%s", used ? "," : "",
                 kit_container_of(node, struct openib_port, node)->hca.name);
    }
    openib_warn("unknown device", OPENIB_FACTS(parameter, unknown, known));
    return true;
}

void openib_ports_explain(void)
{
    bool misnamed = warn_of_unknown_names("if_include", openib_params.if_include) ||
                    warn_of_unknown_names("if_exclude", openib_params.if_exclude);
    /* A user who named what to use wants to hear if none of it can be. */
    bool expected =
        openib.port_count == 0 && !misnamed &&
        (!kit_tokens_empty(openib_params.ipaddr_include) ||
         (!kit_tokens_empty(openib_params.if_include) && openib_params.warn_nonexistent_if));

    char reasons[1500] = "";
    FILE *out = fmemopen(reasons, sizeof(reasons) - 1, "w");
    if (!out) {
        return;
    }
    kit_list_for_each (node, &openib_all_ports) {
        const struct openib_port *port = kit_container_of(node, struct openib_port, node);
        if (port->faulty || expected) {
            list_reasons(out, port);
        }
    }
    fclose(out);

    if (!reasons[0]) {
        return;
    }
    if (openib.port_count > 0) {
        openib_warn("port skipped", OPENIB_FACTS(reasons));
    } else if (openib.layout.xrc) {
        openib_fail("no xrc port", OPENIB_FACTS(openib.card.queues, reasons));
    } else {
        openib_warn("no usable port", OPENIB_FACTS(reasons));
    }
}

void openib_port_refresh(struct openib_port *port)
{
    /* Peers know the port by the GID in our card, which may come back at another index. */
    struct hca_port now;
    struct hca_port_options options = port_options();
    port->active = hca_port_query(port->hca.device, port->hca.number, &options, &now) == 0 &&
                   memcmp(&now.gid, &port->hca.gid, sizeof(now.gid)) == 0;
    if (port->active) {
        port->hca.gid_index = now.gid_index;
        port->hca.pkey_index = now.pkey_index;
        port->hca.lid = now.lid;
    }
}

void openib_ports_close(void)
{
    for (struct kit_list *node; (node = kit_list_pop_front(&openib_all_ports));) {
        struct openib_port *port = kit_container_of(node, struct openib_port, node);
        for (unsigned i = 0; i < port->offer_count && port->offers[i].module; i++) {
            port->offers[i].module->finalize(port->offers[i].module);
        }
        free(port);
    }
    openib.port_count = 0;
    while (openib.device_count > 0) {
        openib_device_destroy(openib.devices[--openib.device_count]);
    }
    hca_device_list_free(&host_devices);
}
