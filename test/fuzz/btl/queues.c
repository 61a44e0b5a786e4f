/* Any queue string is refused, or gives a layout that the transport can rely on. */
#include <stdlib.h>
#include <string.h>

#include "test/unit/btl/sound_layout.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *) data, size);
    char problem[256], shape[OPENIB_LAYOUT_SHAPE_MAX];
    struct openib_layout layout, again;
    if (text && openib_layout_parse(text, &layout, problem, sizeof(problem))) {
        openib_layout_shape(&layout, shape);
        if (!layout_is_sound(&layout) ||
            !openib_layout_parse(shape, &again, problem, sizeof(problem)) ||
            again.count != layout.count) {
            abort();
        }
    }
    free(text);
    return 0;
}
