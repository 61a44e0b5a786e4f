/* The backend's TCP stream. */
#include "test/unit/rpc/properties.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_records(data, size, size);
    return 0;
}
