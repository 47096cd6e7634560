/* TIME prints the nanoseconds that some code takes, over its number of calls or events. It runs in
   bursts of 100, between which the program computes for as many microseconds as PAUSE says. */
#include <stdio.h>
#include <stdlib.h>

#include "now.h"

#define TIME(name, calls, code)                                                 \
    do {                                                                        \
        long pause = 1000 * atol(getenv("PAUSE")), total = 0;                   \
        for (int burst = 0; burst < 2000; burst++) {                            \
            long start = now();                                                 \
            for (int turn = 0; turn < 100; turn++) { code; }                    \
            long end = now();                                                   \
            total += end - start;                                               \
            while (now() < end + pause) {}                                      \
        }                                                                       \
        printf("%s: %f\n", name, total / 2e5 / calls);                          \
    } while (0)
