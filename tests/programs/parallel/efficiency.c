/* A serial part, a shared one and a reduction, with its own timers. It sleeps in place of work, so it needs
 * no core for each thread. Each rank prints its elapsed seconds, those in MPI, and each thread's useful ones. */
#include <omp.h>
#include <stdio.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

enum { STEPS = 5, MAX_THREADS = 8 };

__attribute__((noinline)) void repeated(int microseconds) { usleep(microseconds); }

int main(int count, char **words) {
    int rank = 0, ranks = 1, threads = omp_get_max_threads();
    double in_mpi = 0, useful[MAX_THREADS] = {0};
#ifdef WITH_MPI
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &ranks);
#endif
    double start = omp_get_wtime();
    for (int step = 0; step < STEPS; step++) {
        double before = omp_get_wtime();
        repeated(60000);
        useful[0] += omp_get_wtime() - before;
#pragma omp parallel
        {
            /* Later ranks and threads have more of the same work. */
            int own = omp_get_thread_num();
            double begin = omp_get_wtime();
            usleep(160000 * (2 * rank + 1) / (ranks * ranks) * (2 * own + 1) / (threads * threads));
            useful[own] += omp_get_wtime() - begin;
        }
#ifdef WITH_MPI
        before = omp_get_wtime();
        MPI_Barrier(MPI_COMM_WORLD);
        in_mpi += omp_get_wtime() - before;
#endif
    }
    char line[200], *end = line + sprintf(line, "%f %f", omp_get_wtime() - start, in_mpi);
    for (int own = 0; own < threads; own++) end += sprintf(end, " %f", useful[own]);
    puts(line);
#ifdef WITH_MPI
    MPI_Finalize();
#endif
}
