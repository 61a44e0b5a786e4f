/* NFS calls, and the replies in which READ data is sought. */
#include "test/unit/rpc/properties.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_nfs(data, size);
    return 0;
}
