/* Prints the nanoseconds that OpenMP constructs take on one thread, over their numbers of OMPT events. */
#include "each.h"

static volatile int count;

int main(void) {
    TIME("OMPT, parallel", 4, _Pragma("omp parallel num_threads(1)") count++);
#pragma omp parallel num_threads(1)
    {
        TIME("OMPT, barrier", 2, _Pragma("omp barrier"));
        TIME("OMPT, critical", 3, _Pragma("omp critical") count++);
        TIME("OMPT, task", 3, _Pragma("omp task") count++);
    }
}
