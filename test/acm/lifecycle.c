/* Usage: lifecycle PROVIDER OPTIONS PEER
 * Stands in for the daemon, which never unloads a provider, so that LeakSanitizer gets to look.
 * Opens a port, asks for PEER and for things that never come, and closes it in mid-flight. A step
 * that fails is reported and unwound, so that it can be run with verbs that fail on purpose. */
#include <dirent.h>
#include <dlfcn.h>
#include <err.h>
#include <infiniband/acm_prov.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "test/acm/question.h"

#define EXPORT __attribute__((visibility("default")))
#define ROUNDS 3

static const char *options_file;
static struct acm_provider *provider;
static atomic_int asked, answered, resolved;

EXPORT void acm_write(int level, const char *format, ...)
{
    (void) level;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
}

EXPORT const char *acm_get_opts_file(void)
{
    return options_file;
}

EXPORT void acm_increment_counter(int type)
{
    (void) type;
}

EXPORT __be64 acm_path_comp_mask(struct ibv_path_record *path)
{
    (void) path;
    return 0;
}

EXPORT int acm_resolve_response(uint64_t id, struct acm_msg *msg)
{
    (void) id;
    resolved += msg->hdr.status == ACM_STATUS_SUCCESS;
    answered++;
    return 0;
}

EXPORT int acm_query_response(uint64_t id, struct acm_msg *msg)
{
    return acm_resolve_response(id, msg);
}

static int count_entries(const char *folder)
{
    int count = 0;
    DIR *entries = opendir(folder);
    while (readdir(entries)) {
        count++;
    }
    closedir(entries);
    return count;
}

static void ask(void *address, const char *destination)
{
    struct acm_msg message = question_for("visitor", destination, 0);
    asked++;
    provider->resolve(address, &message, 1);
}

static void use_endpoint(const struct acm_endpoint *endpoint, void *context, const char *peer)
{
    struct acm_address name = {
        (struct acm_endpoint *) endpoint, {.name = "visitor"}, NULL, ACM_EP_INFO_NAME};
    struct acm_address abandoned = {
        name.endpoint, {.addr = {10, 9, 9, 9}}, NULL, ACM_EP_INFO_ADDRESS_IP};
    void *address, *never_removed;
    if (provider->add_address(&name, context, &address) ||
        provider->add_address(&abandoned, context, &never_removed)) {
        errx(1, "cannot add an address");
    }
    for (int before = resolved; resolved == before; usleep(5000)) {
        if (asked == answered) {
            ask(address, peer);
        }
    }
    for (int i = 0; i < 200; i++) {
        char destination[32];
        snprintf(destination, sizeof(destination), i % 2 ? "nobody%d" : "lid:%d", 1000 + i);
        ask(address, destination);
    }
    provider->remove_address(address);
}

static bool use_device(struct acm_device *device, const char *peer)
{
    struct acm_port port = {device, 1};
    struct acm_endpoint endpoint = {&port, 0xffff};
    void *device_context, *port_context, *endpoint_context;
    bool opened = false;
    if (provider->open_device(device, &device_context) != 0) {
        return false;
    }
    if (provider->open_port(&port, device_context, &port_context) == 0) {
        opened = provider->open_endpoint(&endpoint, port_context, &endpoint_context) == 0;
        if (opened) {
            use_endpoint(&endpoint, endpoint_context, peer);
            provider->handle_event(port_context, IBV_EVENT_CLIENT_REREGISTER);
            provider->close_endpoint(endpoint_context);
        }
        provider->close_port(port_context);
    }
    provider->close_device(device_context);
    return opened;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        errx(2, "usage: lifecycle PROVIDER OPTIONS PEER");
    }
    options_file = argv[2];
    void *library = dlopen(argv[1], RTLD_LAZY);
    int (*query)(struct acm_provider **, uint32_t *) =
        library ? dlsym(library, "provider_query") : NULL;
    struct ibv_device **list = ibv_get_device_list(NULL);
    struct acm_device device = {list && list[0] ? ibv_open_device(list[0]) : NULL, 1};
    int threads = count_entries("/proc/self/task");
    uint32_t version;
    if (!query || !device.verbs || query(&provider, &version) != 0) {
        errx(1, "no provider, or no device");
    }
    if (count_entries("/proc/self/task") != threads) {
        errx(1, "loading the provider has started a thread");
    }

    int opened = 0, descriptors[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        opened += use_device(&device, argv[3]);
        descriptors[round] = count_entries("/proc/self/fd");
    }
    printf("opened=%d unanswered=%d descriptors_gained=%d\n", opened, asked - answered,
           descriptors[ROUNDS - 1] - descriptors[ROUNDS - 2]);
    ibv_close_device(device.verbs);
    ibv_free_device_list(list);
    dlclose(library);
    return 0;
}
