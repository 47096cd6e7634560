/* Functions that take known CPU times, and an OpenMP region. With -DCHANGED, one function is called
 * more often, one is slower, one is gone and one is new. It prints the CPU seconds of `solve`. */
#include <stdio.h>
#include <time.h>

#define TRACED __attribute__((noipa))
#ifndef CHANGED
#define CHANGED 0
#endif

static inline __attribute__((always_inline)) double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static inline __attribute__((always_inline)) void burn(double ms) {
    for (double end = cpu_ms() + ms; cpu_ms() < end;) {}
}

TRACED void solve(void) { burn(CHANGED ? 45 : 15); }
TRACED void step(void) { burn(5); }
TRACED void steady(void) { burn(10); }
TRACED void old_way(void) { burn(10); }
TRACED void new_way(void) { burn(10); }

int main(void) {
    double start = cpu_ms();
    solve();
    printf("%f\n", (cpu_ms() - start) / 1e3);
    for (int call = 0; call < (CHANGED ? 6 : 2); call++) step();
    steady();
    CHANGED ? new_way() : old_way();
#ifdef _OPENMP
#pragma omp parallel num_threads(2)
    steady();
#endif
}
