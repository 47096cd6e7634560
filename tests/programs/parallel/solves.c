/* Reduces 10 times, and calls `solve` `CALLS` times. */
#include <mpi.h>

static volatile int solved;

__attribute__((noinline, weak)) void solve(void) { solved++; }

int main(void) {
    int own = 1, sum;
    MPI_Init(0, 0);
    for (int step = 0; step < 10; step++) MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int call = 0; call < CALLS; call++) solve();
    return MPI_Finalize();
}
