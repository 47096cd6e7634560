/* OpenMP regions whose callers and waits are known. */
#include <omp.h>

#include "../scenarios.h"

#define APART __attribute__((noinline))
static volatile int sink;

APART void kernel(double duration) { spin(duration), sink = 0; }
APART void setup(void) { spin(0.3); }
APART void solve(void) {
#pragma omp parallel num_threads(4)
    kernel(0.15), sink = 0;
    sink = 0;
}
static void one_region(void) { setup(), solve(); }

APART void kernel_a(void) { for (volatile int turn = 0; turn < 100000; turn++) {} }
APART void kernel_b(void) { for (volatile int turn = 0; turn < 100001; turn++) {} }
APART void for_all(void (*body)(void)) {
#pragma omp parallel num_threads(2)
    body(), sink = 0;
    sink = 0;
}
APART void phase_a(void) { for_all(kernel_a), sink = 1; }
APART void phase_b(void) { for_all(kernel_b), sink = 2; }
/* The regions are far shorter than the time between two samples. */
static void two_callers(void) {
    for (int turn = 0; turn < 3000; turn++) phase_a(), phase_b();
}

APART void inner(void) {
#pragma omp parallel num_threads(2)
    kernel(0.1), sink = 0;
    sink = 0;
}
APART void outer(void) {
#pragma omp parallel num_threads(2)
    inner(), sink = 0;
    sink = 0;
}
static void nested(void) { omp_set_max_active_levels(2), outer(); }

/* The worker waits at the end of the first region, the master at that of the second, and then the
   worker has nothing to do. */
static double arrived;
static inline __attribute__((always_inline)) void work_or_arrive(int worker) {
    if (omp_get_thread_num() == worker) kernel(0.2), sink = 0;
    else arrived = omp_get_wtime();
}
APART void late_master(void) {
#pragma omp parallel num_threads(2)
    work_or_arrive(0);
    printf("late_master %f\n", omp_get_wtime() - arrived);
}
APART void late_worker(void) {
#pragma omp parallel num_threads(2)
    work_or_arrive(1);
    printf("late_worker %f\n", omp_get_wtime() - arrived);
}
static void waits(void) {
    late_master(), late_worker();
    double before = omp_get_wtime();
    setup();
    printf("setup %f\n", omp_get_wtime() - before);
    /* A sample in the runtime's destructor would rightly have the runtime's name. */
    fflush(stdout), _Exit(0);
}

SCENARIOS(one_region, two_callers, nested, waits)
