"""mpi4py as its users meet it: threads enabled, matched probes, and buffers that Python frees."""

import random
import sys
from array import array

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
NEXT = (WORLD.rank + 1) % WORLD.size
PREVIOUS = (WORLD.rank - 1) % WORLD.size


def expect(actual: object, expected: object, what: str) -> None:
    if actual != expected:
        raise ValueError(f"rank {WORLD.rank}: {what} is wrong")


def payload(rank: int, size: int) -> bytes:
    return random.Random(rank * 1_000_003 + size).randbytes(size)


def pickled_objects() -> None:
    for size in (0, 1, 1000, 12_000, 70_000, 3_000_000):
        received = WORLD.sendrecv({"data": payload(WORLD.rank, size)}, NEXT, source=PREVIOUS)
        expect(received, {"data": payload(PREVIOUS, size)}, f"an object of {size} bytes")


def collectives() -> None:
    everybody = [payload(rank, 50_000) for rank in range(WORLD.size)]
    expect(WORLD.allgather(everybody[WORLD.rank]), everybody, "allgather")
    numbers = array("q", range(100_000))
    WORLD.Allreduce(MPI.IN_PLACE, numbers, MPI.SUM)
    expect(numbers, array("q", range(0, 100_000 * WORLD.size, WORLD.size)), "Allreduce")


def one_sided() -> None:
    size = 200_000
    memory = bytearray(size)
    window = MPI.Win.Create(memory, comm=WORLD)
    outgoing = payload(WORLD.rank, size)
    window.Fence()
    window.Put(outgoing, NEXT)
    window.Fence()
    expect(bytes(memory), payload(PREVIOUS, size), "Put")
    window.Free()


pickled_objects()
collectives()
one_sided()
sys.stdout.write(f"rank {WORLD.rank} passed\n")
