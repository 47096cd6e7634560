/* Two threads whose calls take known times. usage: paced [PERCENT by which `solve` is slower] */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define TRACED __attribute__((noipa))
#ifndef CLOCK
#define CLOCK CLOCK_MONOTONIC
#endif

static inline __attribute__((always_inline)) void spin(long microseconds) {
    struct timespec start, now;
    clock_gettime(CLOCK, &start);
    do clock_gettime(CLOCK, &now);
    while ((now.tv_sec - start.tv_sec) * 1000000 + (now.tv_nsec - start.tv_nsec) / 1000 < microseconds);
}

TRACED void leaf(long microseconds) { spin(microseconds); }
TRACED void solve(long percent) { spin(200 * (100 + percent)); }
TRACED void assemble(void) { spin(30000); }

TRACED int descend(int depth) {
    leaf(50);
    volatile int below = depth ? descend(depth - 1) : 0;
    return below;
}

TRACED void *help(void *unused) {
    for (int call = 1; call <= 100; call++) leaf(call);
    return unused;
}

int main(int count, char **words) {
    pthread_t helper;
    pthread_create(&helper, NULL, help, NULL);
    pthread_join(helper, NULL);
    assemble();
    solve(count > 1 ? atol(words[1]) : 0);
    return descend(3);
}
