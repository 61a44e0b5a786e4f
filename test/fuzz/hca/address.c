/* Whatever decodes as a port's address must encode to the same bytes. */
#include <stdlib.h>

#include "opal/mca/common/hca/address.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kit_reader reader = kit_reader_on(data, size);
    struct hca_address address;
    if (hca_address_decode(&reader, &address) == 0) {
        uint8_t wire[HCA_ADDRESS_WIRE_SIZE];
        struct kit_writer writer = kit_writer_on(wire, sizeof(wire));
        hca_address_encode(&writer, &address);
        if (memcmp(wire, data, sizeof(wire)) != 0) {
            abort();
        }
    }
    return 0;
}
