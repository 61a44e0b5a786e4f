/* Comma lists of networks and of ports, as a parameter would hold them. */
#include <stdlib.h>
#include <string.h>

#include "opal/mca/common/hca/select.h"
#include "opal/mca/common/kit/cidr.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *list = strndup((const char *) data, size);
    struct kit_token bad;
    struct sockaddr_storage ip = {.ss_family = size % 2 ? AF_INET : AF_INET6};
    kit_cidr_list_check(list, &bad);
    kit_cidr_list_contains(list, &ip);

    struct hca_selection both = {.include = list, .exclude = list};
    if (!kit_tokens_empty(list) && hca_select_port(&both, "a", 1)) {
        abort();
    }
    struct hca_device device = {.name = "a"};
    struct hca_device_list devices = {.devices = &device, .count = 1};
    char names[16];
    if (hca_select_unmatched(list, &devices, names, sizeof(names)) == 0 &&
        hca_select_check(list, &bad) != 0) {
        abort();
    }
    free(list);
    return 0;
}
