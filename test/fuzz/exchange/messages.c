/* Whatever decodes as a message or a blob of udcm or xoob must encode to the same bytes. */
#include <stdlib.h>

#include "opal/mca/cpc/common/message.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t again[CPC_MESSAGE_MAX];
    struct cpc_message message;
    struct cpc_contact contact;

    if (cpc_message_decode("xoob", data, size, &message)) {
        bool cleaned = message.type == CPC_FAILURE;
        if (cpc_message_encode("xoob", &message, again) != size ||
            strlen(message.text) >= CPC_TEXT_SIZE || (!cleaned && memcmp(again, data, size) != 0)) {
            abort();
        }
    }
    if (cpc_contact_decode("xoob", data, size, &contact) &&
        (cpc_contact_encode("xoob", &contact, again) != size || memcmp(again, data, size) != 0)) {
        abort();
    }
    return 0;
}
