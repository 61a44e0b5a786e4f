#include "opal/mca/common/hca/select.h"

#include <errno.h>
#include <stdio.h>

struct item {
    struct kit_token device;
    unsigned port; /* 0 for all */
};

static bool parse_item(struct kit_token text, struct item *item)
{
    struct kit_token suffix;
    uint64_t port = 0;
    if (kit_token_split(&text, ':', &suffix) &&
        (kit_token_to_number(suffix, UINT8_MAX, &port) != 0 || port == 0)) {
        return false;
    }
    *item = (struct item){text, (unsigned) port};
    return text.length > 0;
}

/* Moves to the list's next item that names the device. */
static bool next_for_device(const char **list, const char *device, struct item *item)
{
    struct kit_token text;
    while (kit_token_next(list, &text)) {
        if (parse_item(text, item) && kit_token_is(item->device, device)) {
            return true;
        }
    }
    return false;
}

/* With port 0: whether the list names the device as a whole. */
static bool names_port(const char *list, const char *device, unsigned port)
{
    struct item item;
    while (next_for_device(&list, device, &item)) {
        if (item.port == 0 || item.port == port) {
            return true;
        }
    }
    return false;
}

int hca_select_check(const char *list, struct kit_token *bad)
{
    struct item item;
    while (kit_token_next(&list, bad)) {
        if (!parse_item(*bad, &item)) {
            return -EINVAL;
        }
    }
    return 0;
}

bool hca_select_device(const struct hca_selection *selection, const char *device)
{
    const char *include = selection->include;
    struct item item;
    return (kit_tokens_empty(include) || next_for_device(&include, device, &item)) &&
           !names_port(selection->exclude, device, 0);
}

bool hca_select_port(const struct hca_selection *selection, const char *device, unsigned port)
{
    return (kit_tokens_empty(selection->include) || names_port(selection->include, device, port)) &&
           !names_port(selection->exclude, device, port);
}

static bool exists(struct kit_token text, const struct hca_device_list *devices)
{
    struct item item;
    if (!parse_item(text, &item)) {
        return false;
    }
    for (int i = 0; i < devices->count; i++) {
        const struct hca_device *device = &devices->devices[i];
        if (kit_token_is(item.device, device->name)) {
            return !device->context || item.port <= device->attr.phys_port_cnt;
        }
    }
    return false;
}

int hca_select_unmatched(const char *list, const struct hca_device_list *devices, char *names,
                         size_t size)
{
    int count = 0;
    size_t used = 0;
    if (size > 0) {
        names[0] = '\0';
    }
    struct kit_token text;
    while (kit_token_next(&list, &text)) {
        if (exists(text, devices)) {
            continue;
        }
        if (used < size) {
            used += (size_t) snprintf(names + used, size - used, "%s%.*s", count ? "," : "",
                                      text.length, text.text);
        }
        count++;
    }
    return count;
}
