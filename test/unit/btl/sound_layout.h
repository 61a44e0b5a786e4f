#ifndef TEST_UNIT_BTL_SOUND_LAYOUT_H
#define TEST_UNIT_BTL_SOUND_LAYOUT_H

#include "opal/mca/btl/openib/btl_openib_queues.h"

/* What the transport relies on in any layout that the parser accepts. */
static inline bool layout_is_sound(const struct openib_layout *layout)
{
    bool sound = layout->count >= 1 && layout->count <= OPENIB_MAX_LANES &&
                 openib_layout_largest(layout) >= OPENIB_MIN_LARGEST_SIZE;
    for (unsigned i = 0; sound && i < layout->count; i++) {
        const struct openib_lane *lane = &layout->lanes[i];
        sound = (i == 0 || lane->size > lane[-1].size) && (lane->type == 'X') == layout->xrc &&
                lane->low <= lane->buffers && lane->max_window >= 1 &&
                lane->max_window <= OPENIB_MAX_WINDOW && lane->initial >= 1 &&
                lane->initial <= lane->buffers && lane->limit < lane->initial;
    }
    return sound;
}

#endif
