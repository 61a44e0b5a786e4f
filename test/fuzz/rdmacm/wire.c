/* Whatever decodes as a contact or as private data must encode to the same bytes. */
#include <stdlib.h>
#include <string.h>

#include "opal/mca/cpc/rdmacm/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t wire[RDMACM_WIRE_MAX];
    struct rdmacm_contact contact;
    if (rdmacm_contact_decode(data, size, &contact) &&
        memcmp(wire, data, rdmacm_contact_encode(&contact, wire)) != 0) {
        abort();
    }
    struct rdmacm_message message;
    for (size_t gap = 0; gap <= RDMACM_AF_IB_GAP; gap += RDMACM_AF_IB_GAP) {
        if (rdmacm_message_decode(data, size, gap, &message) &&
            memcmp(wire, data + gap, rdmacm_message_encode(&message, 0, wire)) != 0) {
            abort();
        }
    }
    return 0;
}
