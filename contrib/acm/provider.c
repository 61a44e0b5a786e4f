/* What the ibacm daemon calls. It does so from one thread, so nothing here is locked. */
#include "verbena_config.h"

#include <stdlib.h>

#include "contrib/acm/endpoint.h"
#include "opal/mca/common/kit/clock.h"
#include "opal/mca/common/kit/error.h"
#include "opal/mca/common/kit/log.h"

#define PROVIDER_NAME "verbena"
#define NEW_PORT_US   1000000

/* Kept until the provider is unloaded, to tell a port's first opening from later ones. */
struct port {
    struct kit_list link;
    __be64 device_guid;
    uint8_t number;
    struct hca_device *device; /* NULL while closed */
    bool reopened;
    uint64_t new_until;
};

struct partition {
    struct kit_list link;
    struct port *port;
    struct endpoint *endpoint;
    struct kit_hash addresses;
};

struct local_address {
    struct partition *partition;
    struct address address; /* a copy: the daemon moves its own */
};

static struct options options;
static struct kit_list ports = KIT_LIST_INITIALIZER(ports);
static struct kit_list partitions = KIT_LIST_INITIALIZER(partitions);

static int open_device(const struct acm_device *daemon_device, void **context)
{
    struct ibv_context *verbs = daemon_device->verbs;
    struct hca_device *device = malloc(sizeof(*device));
    if (!device) {
        return ENOMEM;
    }
    *device = (struct hca_device){
        .transport = verbs->device->transport_type, .numa_node = -1, .context = verbs};
    snprintf(device->name, sizeof(device->name), "%s", verbs->device->name);
    snprintf(device->sysfs_path, sizeof(device->sysfs_path), "%s", verbs->device->ibdev_path);

    errno = 0;
    int error = kit_status_error(ibv_query_device(verbs, &device->attr));
    if (!error) {
        device->pd = ibv_alloc_pd(verbs);
        error = device->pd ? 0 : kit_last_error();
    }
    if (error) {
        kit_log(KIT_LOG_ERROR, "%s: cannot use the device: %s", device->name, strerror(-error));
        free(device);
        return -error;
    }
    *context = device;
    return 0;
}

static void close_device(void *context)
{
    struct hca_device *device = context;
    ibv_dealloc_pd(device->pd);
    free(device);
}

/* The daemon may hear of the events that led to a port's coming up only after it has opened the
 * port. Until the first request, and for a second at most, they leave the route file valid. */
static bool is_new(const struct port *port)
{
    return kit_now_us() < port->new_until;
}

static int open_port(const struct acm_port *daemon_port, void *device, void **context)
{
    kit_list_for_each (link, &ports) {
        struct port *port = kit_container_of(link, struct port, link);
        if (port->device_guid == daemon_port->dev->dev_guid &&
            port->number == daemon_port->port_num) {
            port->device = device;
            port->reopened |= !is_new(port);
            *context = port;
            return 0;
        }
    }
    struct port *port = malloc(sizeof(*port));
    if (!port) {
        return ENOMEM;
    }
    *port = (struct port){.device_guid = daemon_port->dev->dev_guid,
                          .number = daemon_port->port_num,
                          .device = device};
    kit_list_push_back(&ports, &port->link);
    *context = port;
    return 0;
}

static void close_port(void *context)
{
    struct port *port = context;
    port->device = NULL;
}

__attribute__((destructor)) static void forget_ports(void)
{
    for (struct kit_list *link; (link = kit_list_pop_front(&ports));) {
        free(kit_container_of(link, struct port, link));
    }
}

static int open_endpoint(const struct acm_endpoint *daemon_endpoint, void *port_context,
                         void **context)
{
    struct port *port = port_context;
    struct partition *partition = calloc(1, sizeof(*partition));
    if (!partition) {
        return ENOMEM;
    }
    struct endpoint_place place = {port->device, port->number, daemon_endpoint->pkey,
                                   port->reopened};
    int error = endpoint_open(&place, &options, &partition->endpoint);
    if (error) {
        free(partition);
        return -error;
    }
    partition->port = port;
    port->new_until = kit_now_us() + NEW_PORT_US;
    kit_list_push_back(&partitions, &partition->link);
    *context = partition;
    return 0;
}

static void close_endpoint(void *context)
{
    struct partition *partition = context;
    kit_list_remove(&partition->link);
    endpoint_close(partition->endpoint);
    address_table_free(&partition->addresses);
    free(partition);
}

static void forget_elsewhere(const struct local_address *local)
{
    kit_list_for_each (link, &partitions) {
        struct partition *other = kit_container_of(link, struct partition, link);
        if (other != local->partition) {
            resolver_forget(endpoint_enter(other->endpoint), &local->address);
            endpoint_leave(other->endpoint);
        }
    }
}

static int add_address(const struct acm_address *daemon_address, void *partition_context,
                       void **context)
{
    struct partition *partition = partition_context;
    struct address address;
    if (!address_from_field(&address, daemon_address->type, daemon_address->info.addr,
                            ACM_MAX_ADDRESS)) {
        return EINVAL;
    }
    /* When it has missed netlink events, the daemon adds addresses again without removing them. */
    struct local_address *local = address_table_get(&partition->addresses, &address);
    if (!local) {
        local = malloc(sizeof(*local));
        if (!local || address_table_put(&partition->addresses, &address, local) != 0) {
            free(local);
            return ENOMEM;
        }
        *local = (struct local_address){partition, address};
    }
    int error = resolver_add_address(endpoint_enter(partition->endpoint), &address);
    endpoint_leave(partition->endpoint);
    *context = local;
    return -error;
}

static void remove_address(void *context)
{
    struct local_address *local = context;
    struct partition *partition = local->partition;
    resolver_remove_address(endpoint_enter(partition->endpoint), &local->address);
    endpoint_leave(partition->endpoint);
    forget_elsewhere(local);
    free(address_table_remove(&partition->addresses, &local->address));
}

static int refuse(const struct acm_msg *message, uint64_t client, bool is_sa_query)
{
    struct request request = {.client = client, .is_sa_query = is_sa_query, .message = *message};
    request_set_status(&request, ACM_STATUS_ENOMEM);
    endpoint_respond(&request);
    return 0;
}

static int ask(const struct local_address *local, const struct acm_msg *message, uint64_t client,
               bool is_sa_query)
{
    struct request *request = malloc(sizeof(*request));
    if (!request) {
        return refuse(message, client, is_sa_query);
    }
    request->client = client;
    request->is_sa_query = is_sa_query;
    request->source = local->address;
    request->message = *message;
    struct ibv_path_record *path = request_path(request);
    request->path_mask = path ? be64toh(acm_path_comp_mask(path)) : 0;

    struct partition *partition = local->partition;
    partition->port->new_until = 0;
    resolver_ask(endpoint_enter(partition->endpoint), request);
    endpoint_leave(partition->endpoint);
    return 0;
}

static int resolve(void *context, struct acm_msg *message, uint64_t client)
{
    return ask(context, message, client, false);
}

static int query(void *context, struct acm_msg *message, uint64_t client)
{
    return ask(context, message, client, true);
}

/* For the other events of a port, the daemon closes it and opens it again. */
static int handle_event(void *context, enum ibv_event_type type)
{
    const struct port *port = context;
    if (type != IBV_EVENT_CLIENT_REREGISTER) {
        return 0;
    }
    kit_list_for_each (link, &partitions) {
        struct partition *partition = kit_container_of(link, struct partition, link);
        if (partition->port == port) {
            endpoint_reregister(partition->endpoint, is_new(port));
        }
    }
    return 0;
}

static void query_perf(void *context, uint64_t *values, uint8_t *count)
{
    const struct partition *partition = context;
    const uint64_t *counters = resolver_counters(endpoint_enter(partition->endpoint));
    for (int i = 0; i < ACM_MAX_COUNTER; i++) {
        values[i] = htobe64(counters[i]);
    }
    endpoint_leave(partition->endpoint);
    *count = ACM_MAX_COUNTER;
}

static void write_log(enum kit_log_level level, const char *line)
{
    static const char *const labels[] = {"error: ", "warning: ", "", ""};
    acm_write(level == KIT_LOG_DEBUG, PROVIDER_NAME ": %s%s\n", labels[level], line);
}

static void read_options(const char *name)
{
    options = options_defaults;
    FILE *file = fopen(name, "re");
    if (file) {
        options_read(&options, file, name);
        fclose(file);
    } else {
        kit_log(KIT_LOG_WARNING, "cannot read %s: %s; using the defaults", name, strerror(errno));
    }
}

__attribute__((visibility("default"))) int provider_query(struct acm_provider **info,
                                                          uint32_t *version)
{
    static struct acm_provider provider = {
        .size = sizeof(provider),
        .version = ACM_PROV_VERSION,
        .name = PROVIDER_NAME,
        .open_device = open_device,
        .close_device = close_device,
        .open_port = open_port,
        .close_port = close_port,
        .open_endpoint = open_endpoint,
        .close_endpoint = close_endpoint,
        .add_address = add_address,
        .remove_address = remove_address,
        .resolve = resolve,
        .query = query,
        .handle_event = handle_event,
        .query_perf = query_perf,
    };
    kit_log_set_hook(write_log, KIT_LOG_INFO);
    kit_log(KIT_LOG_INFO, "provider " PROVIDER_NAME ", version " PACKAGE_VERSION);
    read_options(acm_get_opts_file());
    options_log(&options);
    kit_log_set_hook(write_log, options.log_level > 0 ? KIT_LOG_DEBUG : KIT_LOG_INFO);
    *info = &provider;
    *version = ACM_PROV_VERSION;
    return 0;
}
