/* Rank 0 waits for rank 1 in a reduction, and prints the CPU time that this took. */
#include <mpi.h>

#include "../scenarios.h"

__attribute__((noinline)) void work(void) { spin(0.4); }

int main(int count, char **words) {
    int rank, sum;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) work();
    double before = seconds(CLOCK_THREAD_CPUTIME_ID);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%f\n", seconds(CLOCK_THREAD_CPUTIME_ID) - before);
    MPI_Finalize();
}
