/* Prints the nanoseconds of a call of an empty function, nearly all for tracing. It goes by the quickest of
 * many short rounds, since others also fill the ring's pages or wake the collector, which is timed apart. */
#include "scenarios.h"
#include "traced.h"

enum { CALLS = 500, ROUNDS = 400 };

TRACED long tiny(long n) { return n * 3 + 1; }

int main(void) {
    double least = 1;
    for (int round = 0; round < ROUNDS; round++) {
        double start = seconds(CLOCK_MONOTONIC);
        for (long call = 0; call < CALLS; call++) tiny(call);
        double time = seconds(CLOCK_MONOTONIC) - start;
        least = time < least ? time : least;
    }
    printf("%f\n", least / CALLS * 1e9);
}
