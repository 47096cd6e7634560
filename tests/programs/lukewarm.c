/* Calls a function that takes so long that its probes add about 2.5%. Prints the calls, and the
 * nanoseconds for which the thread was kept from its CPU. */
#include "scenarios.h"
#include "traced.h"

TRACED void work(long turns) {
    for (volatile long turn = 0; turn < turns; turn++) {}
}

/* It goes by the quickest round, since the first ones also fill the pages of the ring. */
static double call_seconds(long calls, long turns) {
    double least = 1;
    for (int round = 0; round < 10; round++) {
        double start = seconds(CLOCK_THREAD_CPUTIME_ID);
        for (long call = 0; call < calls; call++) work(turns);
        double time = (seconds(CLOCK_THREAD_CPUTIME_ID) - start) / calls;
        least = time < least ? time : least;
    }
    return least;
}

int main(void) {
    double start = seconds(CLOCK_MONOTONIC), cpu_start = seconds(CLOCK_THREAD_CPUTIME_ID);
    long turns = 40 * call_seconds(1000, 0) / (call_seconds(100, 1000) / 1000), calls = 11000;
    for (; seconds(CLOCK_THREAD_CPUTIME_ID) < cpu_start + 1.5; calls += 1000)
        for (int call = 0; call < 1000; call++) work(turns);
    double ran = seconds(CLOCK_THREAD_CPUTIME_ID) - cpu_start;
    printf("%ld %.0f\n", calls, (seconds(CLOCK_MONOTONIC) - start - ran) * 1e9);
}
