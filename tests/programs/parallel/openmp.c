// The constructs of OpenMP. Tests find their lines by the comments.
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

#include "../stamps.h"

__attribute__((noinline)) void work(int milliseconds) {
    usleep(milliseconds * 1000);
    __asm__ volatile("");
}

static int nest(int depth) {
    int below = 0;
#pragma omp parallel num_threads(1)
    if (depth > 0) below = nest(depth - 1);
    return below + 1;
}

int main(int count, char **words) {
    if (count > 1) return printf("%d\n", nest(3000)) < 0;
    int sum = 0, tasks = 0;
    _Atomic int left = 0;
    omp_lock_t lock;
    omp_init_lock(&lock);
    for (int step = 0; step < 2; step++) {
#pragma omp parallel num_threads(3) // uneven
        {
            work(omp_get_thread_num() == 2 ? 200 : 10);
            stamp("barrier", omp_get_thread_num());
#pragma omp barrier
            // In libomp, a thread that leaves the section clears the place of what thread 0 is entering.
            while (omp_get_thread_num() == 0 && left < 2 * (step + 1)) usleep(100);
#pragma omp critical
            sum++;
            left += omp_get_thread_num() != 0;
            omp_set_lock(&lock);
            work(0);
            omp_unset_lock(&lock);
#pragma omp for schedule(dynamic) // loop
            for (int turn = 0; turn < 6; turn++) work(1);
            work(omp_get_thread_num() == 2 ? 100 : 0);
            stamp("barrier", omp_get_thread_num());
        }
    }
    work(300);
#pragma omp parallel num_threads(2) // tasks
#pragma omp single
    {
        for (int task = 0; task < 5; task++) {
#pragma omp task shared(tasks) // task
            __atomic_fetch_add(&tasks, task, __ATOMIC_RELAXED);
        }
#pragma omp taskwait
    }
    printf("%d %d\n", sum, tasks);
    save_stamps(0);
}
