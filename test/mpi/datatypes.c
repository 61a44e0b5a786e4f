/* Non-contiguous types. The two ends lay the same bytes out differently, and the gaps must stay. */
#include "test/mpi/scenarios.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK_BYTES 21
#define GAP_VALUE   0x5c

enum shape {
    CONTIGUOUS,
    VECTOR,
    BACKWARDS,
    RESIZED,
    SHAPES
};

static size_t offset_of_block(enum shape shape, size_t block, size_t blocks)
{
    switch (shape) {
    case VECTOR:
        return block * (BLOCK_BYTES + 6);
    case BACKWARDS:
        return (blocks - 1 - block) * (BLOCK_BYTES + 3) + block % 3;
    case RESIZED:
        return block * (BLOCK_BYTES + 1);
    default:
        return block * BLOCK_BYTES;
    }
}

static MPI_Datatype make_type(enum shape shape, int blocks)
{
    MPI_Datatype type, block, padded;
    MPI_Type_contiguous(BLOCK_BYTES, MPI_BYTE, &block);
    if (shape == VECTOR) {
        MPI_Type_create_hvector(blocks, 1, offset_of_block(shape, 1, blocks), block, &type);
    } else if (shape == BACKWARDS) {
        MPI_Aint *offsets = allocate(blocks * sizeof(*offsets));
        for (int i = 0; i < blocks; i++) {
            offsets[i] = offset_of_block(shape, i, blocks);
        }
        MPI_Type_create_hindexed_block(blocks, 1, offsets, block, &type);
        free(offsets);
    } else {
        MPI_Type_create_resized(block, 0, offset_of_block(shape, 1, blocks), &padded);
        MPI_Type_contiguous(blocks, padded, &type);
        MPI_Type_free(&padded);
    }
    MPI_Type_free(&block);
    MPI_Type_commit(&type);
    return type;
}

static struct guarded make_gaps(size_t blocks)
{
    struct guarded buffer = guarded_new(blocks * (BLOCK_BYTES + 6), 1);
    memset(buffer.data, GAP_VALUE, buffer.bytes);
    return buffer;
}

static struct guarded lay_out(enum shape shape, size_t blocks, int sender)
{
    struct guarded buffer = make_gaps(blocks);
    uint64_t key = key_of(sender, blocks, 0);
    for (size_t block = 0; block < blocks; block++) {
        fill(buffer.data + offset_of_block(shape, block, blocks), BLOCK_BYTES, next_random(&key));
    }
    return buffer;
}

static void pass_round(enum shape sent_as, enum shape received_as, int blocks)
{
    MPI_Datatype out_type = make_type(sent_as, blocks), in_type = make_type(received_as, blocks);
    struct guarded out = lay_out(sent_as, blocks, world_rank), in = make_gaps(blocks);
    struct guarded expected = lay_out(received_as, blocks, previous_rank());
    MPI_Sendrecv(out.data, 1, out_type, next_rank(), 0, in.data, 1, in_type, previous_rank(), 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT(memcmp(in.data, expected.data, in.bytes) == 0,
           "%d blocks sent in shape %d and received in shape %d are wrong", blocks, sent_as,
           received_as);
    guarded_free(&expected);
    guarded_free(&in);
    guarded_free(&out);
    MPI_Type_free(&in_type);
    MPI_Type_free(&out_type);
}

void check_types(long max_blocks)
{
    for (long blocks = max_blocks; blocks > 0; blocks /= 4) {
        for (int shape = VECTOR; shape < SHAPES; shape++) {
            pass_round(shape, CONTIGUOUS, blocks);
            pass_round(CONTIGUOUS, shape, blocks);
            pass_round(shape, shape % (SHAPES - 1) + 1, blocks);
        }
    }
}
