/* The transport header with the layout of its call and reply, and the private data. */
#include "test/unit/rpc/properties.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_message(data, size);
    check_greeting(data, size);
    return 0;
}
