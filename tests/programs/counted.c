/* counted HOW: spends its time in functions that are too brief to time, and prints the seconds that
 * its own clock finds for each part.
 *
 * The parts that are compared lie within one timed call, after counting has begun. Their ratio is
 * then that of their CPU times, however busy the machine is. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenarios.h"
#include "traced.h"

/* Each change of part may misplace a sample, so the rounds are few and long. */
enum { TURNS = 32, CALLS = 1500000, ROUNDS = 4, ENOUGH_TO_BE_COUNTED = 6000000 };

static volatile double result;

static inline __attribute__((always_inline)) double iterate(double x, long turns) {
    for (long turn = 0; turn < turns; turn++) x = x * 0.999 + 1e-3;
    return x;
}

#define REPEAT(calls, work) ({ for (long call = 0; call < (calls); call++) work; })
#define TIME(sum, work) \
    (sum -= seconds(CLOCK_THREAD_CPUTIME_ID), (work), sum += seconds(CLOCK_THREAD_CPUTIME_ID))

TRACED double force(double x, long turns) { return iterate(x, turns); }

TRACED void driver(void) {
    double x = 0.5;
    REPEAT(ENOUGH_TO_BE_COUNTED, x = force(x, 2 * TURNS));
}

TRACED void warm_up(void) { REPEAT(ENOUGH_TO_BE_COUNTED, force(0, 0)); }

/* The calls are so many, and the caller has a quarter of their work. */
TRACED void caller(long calls) {
    double in_force = 0, own = 0, x = 0.5;
    for (int round = 0; round < ROUNDS; round++) {
        TIME(in_force, REPEAT(calls, x = force(x, CALLS * TURNS / calls)));
        TIME(own, result = x = iterate(x, CALLS * TURNS / 4));
    }
    printf("force %f\ncaller %f\n", in_force, own);
}

static void *work(void *unused) {
    warm_up();
    caller(CALLS);
    return unused;
}

TRACED long triple(long x) { return 3 * x + 1; }

/* Nearly all samples of this loop land in the counter. */
TRACED void tight_loop(void) {
    long x = 1;
    REPEAT(200000000, x = triple(x));
}

static void tight(void) {
    double spent = 0;
    TIME(spent, tight_loop());
    printf("%f\n", spent);
}

static void alone(void) { work(NULL); }

static void growing(void) {
    warm_up();
    caller(1);
}

/* The caller does its own work only after two seconds. */
TRACED void late_caller(void) {
    double in_force = 0, own = 0, x = 0.5;
    while (in_force < 2) TIME(in_force, REPEAT(CALLS, x = force(x, TURNS)));
    while (own < 1.5) TIME(own, result = x = iterate(x, CALLS * TURNS));
    printf("force %f\nlate_caller %f\n", in_force, own);
}

static void lasting(void) {
    warm_up();
    late_caller();
}

/* The first begins before any call is counted, and the second after. */
static void in_threads(void) {
    for (int n = 0; n < 2; n++) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, NULL);
        pthread_join(thread, NULL);
    }
}

static void in_children(void) {
    for (int n = 0; n < 2; n++) {
        if (fork() == 0) work(NULL), exit(0);
        wait(NULL);
    }
}

TRACED void rare(void) { result++; }

TRACED double left(double x, long turns, long call) {
    if (call == 0) rare();
    x = force(x, turns);
    STAY();
    return x;
}

TRACED double right(double x, long turns) {
    x = force(x, turns);
    STAY();
    return x;
}

TRACED void both(void) {
    double in_left = 0, in_right = 0, x = 0.5;
    for (int round = 0; round < ROUNDS; round++) {
        TIME(in_left, REPEAT(CALLS / 2, x = left(x, 3 * TURNS, call)));
        TIME(in_right, REPEAT(CALLS / 2, x = right(x, TURNS)));
    }
    printf("left %f\nright %f\n", in_left, in_right);
}

static void nested(void) {
    REPEAT(ENOUGH_TO_BE_COUNTED, (left(0, 0, call), right(0, 0)));
    both();
}

TRACED void rest(long microseconds) {
    if (microseconds) usleep(microseconds);
    STAY();
}

/* Here the times are elapsed ones. */
TRACED void sleeper(void) {
    double start = seconds(CLOCK_MONOTONIC);
    usleep(500000);
    double middle = seconds(CLOCK_MONOTONIC);
    rest(1000000);
    printf("sleeper %f\nrest %f\n", middle - start, seconds(CLOCK_MONOTONIC) - middle);
}

static void blocked(void) {
    REPEAT(ENOUGH_TO_BE_COUNTED, rest(0));
    sleeper();
}

TRACED void open_region(int opens) {
    if (opens) {
#pragma omp parallel num_threads(2)
        spin(0.2);
    }
    STAY();
}

static void parallel(void) {
    REPEAT(ENOUGH_TO_BE_COUNTED, open_region(0));
    open_region(1);
    STAY();
}

SCENARIOS(tight, driver, alone, growing, lasting, in_threads, in_children, nested, blocked,
          parallel)
