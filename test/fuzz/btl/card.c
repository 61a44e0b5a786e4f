/* Whatever decodes as modex data can be paired and encoded again. */
#include <stdlib.h>

#include "opal/mca/btl/openib/btl_openib_rails.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t bytes[4 * OPENIB_CARD_MAX];
    struct openib_card card;
    struct openib_rail rails[OPENIB_MAX_RAILS];
    if (openib_card_decode(data, size, &card) == 0 &&
        (openib_rails_pair(&card, &card, true, rails) > card.port_count * card.port_count ||
         openib_card_decode(bytes, openib_card_encode(&card, bytes, sizeof(bytes)), &card) != 0)) {
        abort();
    }
    return 0;
}
