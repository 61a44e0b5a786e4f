#ifndef TEST_MPI_COLLECTIVES_H
#define TEST_MPI_COLLECTIVES_H

#include "test/mpi/support.h"

#define COLLECTIVE_KINDS 5

/* Runs and checks one collective on a copy of MPI_COMM_WORLD. All ranks pass the same arguments. */
void run_collective(unsigned kind, size_t bytes, uint64_t key, MPI_Comm comm);

#endif
