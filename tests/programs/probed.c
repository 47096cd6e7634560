/* Prints the CPU nanoseconds of a call of an empty function, which are nearly all for tracing.
 * It goes by its quickest round, since the first ones also fill the pages of the ring. */
#include "scenarios.h"
#include "traced.h"

enum { CALLS = 20000, ROUNDS = 10 };

TRACED long tiny(long n) { return n * 3 + 1; }

int main(void) {
    double least = 1;
    for (int round = 0; round < ROUNDS; round++) {
        double start = seconds(CLOCK_THREAD_CPUTIME_ID);
        for (long call = 0; call < CALLS; call++) tiny(call);
        double time = seconds(CLOCK_THREAD_CPUTIME_ID) - start;
        least = time < least ? time : least;
    }
    printf("%f\n", least / CALLS * 1e9);
}
