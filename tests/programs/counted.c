/* counted HOW: spends its time in functions that are too brief to time, and prints the CPU seconds
 * that its own clock finds for each path. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenarios.h"
#include "traced.h"

enum { TURNS = 16, CALLS = 50000, ROUNDS = 100 };

static volatile double result;

static inline __attribute__((always_inline)) double iterate(double x, long turns) {
    for (long turn = 0; turn < turns; turn++) x = x * 0.999 + 1e-3;
    return x;
}

#define TIME(sum, work) \
    (sum -= seconds(CLOCK_THREAD_CPUTIME_ID), (work), sum += seconds(CLOCK_THREAD_CPUTIME_ID))

TRACED double force(double x, long turns) { return iterate(x, turns); }

TRACED double driver(long calls) {
    double x = 0.5;
    for (long call = 0; call < calls; call++) x = force(x, TURNS);
    return x;
}

TRACED double other(long turns) { return iterate(result, turns); }

/* The two take turns, so that a busy machine slows both alike. */
static void *alternate(void *unused) {
    double in_force = 0, in_other = 0;
    for (int round = 0; round < 2 * ROUNDS; round++) {
        TIME(in_force, result = driver(CALLS));
        TIME(in_other, result = other(CALLS * TURNS / 4));
    }
    printf("force %f\nother %f\n", in_force, in_other);
    return unused;
}

static void alone(void) { alternate(NULL); }

/* The first begins before any call is counted, and the second after. */
static void in_threads(void) {
    for (int n = 0; n < 2; n++) {
        pthread_t thread;
        pthread_create(&thread, NULL, alternate, NULL);
        pthread_join(thread, NULL);
    }
}

static void in_children(void) {
    for (int n = 0; n < 2; n++) {
        if (fork() == 0) alternate(NULL), exit(0);
        wait(NULL);
    }
}

/* After many brief calls come a few long ones, and work of the caller's own. */
TRACED void growing(void) {
    double in_force = 0, own = 0, x = 0.5;
    for (int round = 0; round < ROUNDS; round++) TIME(in_force, x += driver(CALLS));
    for (int round = 0; round < ROUNDS; round++) {
        TIME(in_force, x = force(x, 2 * CALLS * TURNS));
        TIME(own, result = x = iterate(x, CALLS * TURNS));
    }
    printf("force %f\ngrowing %f\n", in_force, own);
}

TRACED void rare(void) { result++; }

TRACED double left(double x, long call) {
    if (call == 0) rare();
    x = force(x, 3 * TURNS);
    STAY();
    return x;
}

TRACED double right(double x) {
    x = force(x, TURNS);
    STAY();
    return x;
}

TRACED void nested(void) {
    double in_left = 0, in_right = 0, x = 0.5;
    for (int round = 0; round < ROUNDS; round++) {
        TIME(in_left, ({ for (long call = 0; call < CALLS; call++) x = left(x, call); }));
        TIME(in_right, ({ for (long call = 0; call < CALLS; call++) x = right(x); }));
    }
    printf("left %f\nright %f\n", in_left, in_right);
}

TRACED void rest(long microseconds) {
    if (microseconds) usleep(microseconds);
    STAY();
}

/* Here the times are elapsed ones. */
TRACED void blocked(void) {
    for (long call = 0; call < ROUNDS * CALLS; call++) rest(0);
    double start = seconds(CLOCK_MONOTONIC);
    usleep(400000);
    double middle = seconds(CLOCK_MONOTONIC);
    rest(1200000);
    printf("blocked %f\nrest %f\n", middle - start, seconds(CLOCK_MONOTONIC) - middle);
}

SCENARIOS(alone, in_threads, in_children, growing, nested, blocked)
