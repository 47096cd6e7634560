/* A site's PMPI tool: counts the reductions, and prints that at the end. */
#include <mpi.h>
#include <stdio.h>

static int seen;

int MPI_Allreduce(const void *own, void *sum, int count, MPI_Datatype type, MPI_Op operation,
                  MPI_Comm ranks) {
    seen++;
    return PMPI_Allreduce(own, sum, count, type, operation, ranks);
}

int MPI_Finalize(void) {
    printf("tool saw %d\n", seen);
    fflush(stdout);
    return PMPI_Finalize();
}
