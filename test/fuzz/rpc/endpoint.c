/* The gateway's ADDR:PORT. */
#include <stdlib.h>

#include "contrib/rpcrdma/gateway/gateway.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct endpoint endpoint;
    char *text = strndup((const char *) data, size);
    if (text && endpoint_parse(text, NULL, &endpoint) &&
        (!endpoint.service[0] || !strstr(text, endpoint.host) || !strstr(text, endpoint.service))) {
        abort();
    }
    free(text);
    return 0;
}
