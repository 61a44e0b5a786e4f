/* What the handshake's readers accept is within the limits that their callers index by. */
#include <stdlib.h>

#include "opal/mca/btl/openib/btl_openib_handshake.h"
#include "opal/mca/btl/openib/btl_openib_limits.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kit_reader reader = kit_reader_on(data, size);
    struct openib_request request;
    if (openib_request_get(&reader, &request) &&
        (request.lane >= OPENIB_MAX_LANES || request.from_port >= OPENIB_MAX_PORTS)) {
        abort();
    }
    reader = kit_reader_on(data, size);
    struct openib_reply reply;
    if (openib_reply_get(&reader, &reply) && !openib_verdict_text(reply.verdict)[0]) {
        abort();
    }
    reader = kit_reader_on(data, size);
    struct openib_qp_info info;
    if (openib_qp_info_get(&reader, &info) && hca_mtu_bytes(info.address.mtu) > 4096) {
        abort();
    }
    return 0;
}
