/* Point-to-point messages: sizes, order and flow control. */
#include "test/mpi/scenarios.h"

#include <stdlib.h>

/* A protocol changes where the payload and some headers together reach a round size. */
#define HEADER_ROOM      80
#define LAST_EAGER_LIMIT (64 * KIB)
#define ORDER_WINDOW     200
#define FLOOD_MESSAGES   1500

/* One message each way: the first goes to a posted receive, the second comes unexpected. */
static void round_trip(size_t bytes)
{
    int partner = partner_rank();
    uint64_t out = key_of(bytes, world_rank, 0), in = key_of(bytes, partner, 0);
    if (world_rank < partner) {
        send_checked(bytes, out, partner, 0, MPI_COMM_WORLD);
        MPI_Probe(partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        receive_checked(bytes, in, partner, 0, MPI_COMM_WORLD);
    } else if (partner >= 0) {
        receive_checked(bytes, in, partner, 0, MPI_COMM_WORLD);
        send_checked(bytes, out, partner, 0, MPI_COMM_WORLD);
    }
}

static void round_trips(size_t first, size_t last, size_t step, size_t max)
{
    for (size_t bytes = first; bytes <= last && bytes <= max; bytes += step) {
        round_trip(bytes);
    }
}

/* The other send modes take other paths through the PML. */
static void other_modes(size_t bytes)
{
    int partner = partner_rank();
    struct guarded out = guarded_new(bytes, 5);
    MPI_Request request;
    MPI_Ssend_init(out.data, bytes, MPI_BYTE, partner, 1, MPI_COMM_WORLD, &request);
    for (int round = 0; round < 2; round++) {
        fill(out.data, bytes, key_of(bytes, world_rank, round));
        MPI_Start(&request);
        receive_checked(bytes, key_of(bytes, partner, round), partner, 1, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);

    int room = bytes + MPI_BSEND_OVERHEAD;
    void *spare = allocate(room);
    MPI_Buffer_attach(spare, room);
    MPI_Bsend(out.data, bytes, MPI_BYTE, partner, 2, MPI_COMM_WORLD);
    receive_checked(bytes, key_of(bytes, partner, 1), partner, 2, MPI_COMM_WORLD);
    MPI_Buffer_detach(&spare, &room);
    free(spare);
    guarded_free(&out);
}

void check_sizes(long max_kib)
{
    size_t max = max_kib * KIB, boundary = 512;
    if (partner_rank() < 0) {
        return;
    }
    round_trips(0, 256 + HEADER_ROOM, 1, max);
    round_trips(12 * KIB - HEADER_ROOM, 12 * KIB + HEADER_ROOM, 1, max);
    for (; boundary <= LAST_EAGER_LIMIT; boundary *= 2) {
        round_trips(boundary - HEADER_ROOM, boundary + HEADER_ROOM, 1, max);
    }
    for (; boundary <= MIB; boundary *= 2) {
        round_trips(boundary - HEADER_ROOM, boundary + HEADER_ROOM, HEADER_ROOM / 2, max);
        round_trips(boundary - 1, boundary + 1, 2, max);
    }
    for (; boundary < max; boundary *= 2) {
        round_trip(boundary + (boundary % 3 == 1 ? 1 : -1));
    }
    round_trip(max);
    for (size_t bytes = 0; bytes <= max && bytes <= MIB; bytes = 3 * bytes + 1) {
        other_modes(bytes);
    }
}

void check_big(long mib)
{
    round_trip(mib * MIB);
}

/* Mostly small, with enough large ones for a small one to have something to overtake. */
static size_t size_in_stream(long index)
{
    uint64_t dice = key_of(index, 0, 0);
    size_t limit = dice % 64 == 0 ? 100 * KIB : dice % 8 == 0 ? 6 * KIB : 300;
    return dice / 64 % limit;
}

static void send_stream(long first, long end, int to, struct guarded *out, MPI_Request *requests)
{
    for (long index = first; index < end; index++, out++, requests++) {
        *out = guarded_new(size_in_stream(index), index % 8);
        fill(out->data, out->bytes, key_of(index, world_rank, 1));
        MPI_Isend(out->data, out->bytes, MPI_BYTE, to, index % 1000, MPI_COMM_WORLD, requests);
    }
}

static void receive_stream(long first, long end, int from)
{
    for (long index = first; index < end; index++) {
        receive_checked(size_in_stream(index), key_of(index, from, 1), from, MPI_ANY_TAG,
                        MPI_COMM_WORLD);
    }
}

static void finish_stream(long count, struct guarded *out, MPI_Request *requests)
{
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (long i = 0; i < count; i++) {
        guarded_free(&out[i]);
    }
}

void check_order(long messages)
{
    struct guarded out[ORDER_WINDOW];
    MPI_Request requests[ORDER_WINDOW];
    for (long first = 0; first < messages; first += ORDER_WINDOW) {
        send_stream(first, first + ORDER_WINDOW, next_rank(), out, requests);
        receive_stream(first, first + ORDER_WINDOW, previous_rank());
        finish_stream(ORDER_WINDOW, out, requests);
    }
}

static void one_burst(int round, long messages, bool receiver_dawdles)
{
    int partner = partner_rank();
    if (world_rank > partner && receiver_dawdles) {
        sleep_ms(50);
    }
    for (long index = 0; index < messages; index++) {
        size_t bytes = index % 5 == 4 ? index % 1500 : 8;
        if (world_rank < partner) {
            send_checked(bytes, key_of(round, index, 2), partner, 3, MPI_COMM_WORLD);
        } else {
            receive_checked(bytes, key_of(round, index, 2), partner, 3, MPI_COMM_WORLD);
        }
    }
    if (world_rank < partner) {
        await_flag("burst", partner, round);
    } else {
        raise_flag("burst", world_rank, round);
    }
}

void check_burst(long longest)
{
    int round = 0;
    for (long messages = longest; messages > 0 && partner_rank() >= 0; messages /= 3) {
        one_burst(round++, messages, false);
        one_burst(round++, messages, true);
    }
}

void check_sleeper(long seconds)
{
    if (world_rank == 0) {
        sleep_ms(1000 * seconds);
        for (int from = 1; from < world_size; from++) {
            receive_stream(0, FLOOD_MESSAGES, from);
        }
        return;
    }
    static struct guarded out[FLOOD_MESSAGES];
    static MPI_Request requests[FLOOD_MESSAGES];
    send_stream(0, FLOOD_MESSAGES, 0, out, requests);
    finish_stream(FLOOD_MESSAGES, out, requests);
}
