/* Lists of devices and ports, such as "mlx5_0:1,mlx5_1". A bare name means all the device's ports.
 */
#ifndef HCA_SELECT_H
#define HCA_SELECT_H

#include <stdbool.h>

#include "opal/mca/common/hca/device.h"
#include "opal/mca/common/kit/tokens.h"

/* Either list may be NULL or empty. If both are given, a port must pass both. */
struct hca_selection {
    const char *include;
    const char *exclude;
};

/* Returns 0, or -EINVAL with the first malformed item in `bad`. */
int hca_select_check(const char *list, struct kit_token *bad);

/* Whether any port of the device could be selected, so that it is worth opening. */
bool hca_select_device(const struct hca_selection *selection, const char *device);

bool hca_select_port(const struct hca_selection *selection, const char *device, unsigned port);

/* Counts the items of `list` that match nothing, and writes them to `names` as a comma list, cut to
 * `size`. Port numbers are checked on the devices that are open. */
int hca_select_unmatched(const char *list, const struct hca_device_list *devices, char *names,
                         size_t size);

#endif
