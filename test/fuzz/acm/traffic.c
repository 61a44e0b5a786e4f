/* A running resolver meets damaged packets, MADs and client requests, in any order. Each starts
 * from a valid one and is patched from the input. Every request must be answered exactly once. */
#include <assert.h>
#include <stdlib.h>

#include "opal/mca/common/kit/codec.h"
#include "test/unit/acm/subnet.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void patch(struct kit_reader *input, void *bytes)
{
    for (unsigned count = kit_get_u8(input) % 16; count > 0; count--) {
        uint8_t offset = kit_get_u8(input);
        ((uint8_t *) bytes)[offset] = kit_get_u8(input);
    }
}

/* On the heap and no longer than its size, so that reading past the end is caught. */
static void *damaged_copy(struct kit_reader *input, const void *valid, size_t *size)
{
    uint8_t bytes[WIRE_SIZE];
    memcpy(bytes, valid, WIRE_SIZE);
    patch(input, bytes);
    *size = WIRE_SIZE - kit_get_u8(input);
    return memcpy(malloc(*size), bytes, *size);
}

static void receive_packet(struct kit_reader *input)
{
    const struct node *from = &subnet.nodes[1 + kit_get_u8(input) % 3];
    struct wire_sender sender = {from->port.gid, kit_get_u16(input), kit_get_u8(input)};
    size_t size;
    void *packet = damaged_copy(input, from->last_packet, &size);
    resolver_on_packet(subnet_resolver(1), &sender, packet, size);
    free(packet);
}

static void receive_mad(struct kit_reader *input)
{
    size_t size;
    void *mad = damaged_copy(input, &subnet.nodes[1].last_sa_reply, &size);
    resolver_on_mad(subnet_resolver(1), mad, size);
    free(mad);
}

static void ask(struct kit_reader *input)
{
    static const char *const destinations[] = {"node2", "10.0.0.3", "fd00::1", "lid 2", "gid 3"};
    struct request *request = subnet_new_request(1, destinations[kit_get_u8(input) % 5]);
    patch(input, &request->message);
    request->is_sa_query = request_path(request) && kit_get_u8(input) % 2;
    subnet_submit(1, request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kit_reader input = kit_reader_on(data, size);
    subnet_set_up(NULL);
    subnet.nodes[1].options.route_prot = kit_get_u8(&input) % 2;
    subnet.nodes[1].options.loopback_prot = kit_get_u8(&input) % 2;
    subnet_boot(3);
    while (kit_reader_left(&input)) {
        uint8_t action = kit_get_u8(&input) % 6;
        if (action == 0) {
            receive_packet(&input);
        } else if (action == 1) {
            receive_mad(&input);
        } else if (action == 2) {
            ask(&input);
        } else if (action == 3) {
            subnet_ask(2, "node1");
        } else if (action == 4) {
            resolver_on_reregister(subnet_resolver(1), false);
        } else {
            subnet.sa_is_slow = kit_get_u8(&input) % 2;
            subnet_run(SECONDS(kit_get_u8(&input) % 8));
        }
    }
    subnet_run(MINUTES(2));
    assert(subnet.open_requests == 0);
    return subnet_tear_down(NULL);
}
