/* The limits that the wire formats and the fixed tables impose. */
#ifndef BTL_OPENIB_LIMITS_H
#define BTL_OPENIB_LIMITS_H

#define OPENIB_MAX_PORTS  4    /* that one rank uses; a memory handle has a key for each device */
#define OPENIB_MAX_LANES  8    /* receive queues of different sizes */
#define OPENIB_MAX_CPCS   6    /* on one port */
#define OPENIB_MAX_WINDOW 4096 /* messages in flight on a link; credits are counted in 16 bits */

#define OPENIB_MAX_BUFFER_SIZE  (16U << 20)
#define OPENIB_MAX_BUFFERS      (1U << 20)
#define OPENIB_MIN_LARGEST_SIZE 128 /* holds ob1's longest header and a memory handle */

#endif
