/* TIME prints the nanoseconds that some code takes, over its number of calls or events. */
#include <stdio.h>

#include "now.h"

#define TIME(name, calls, code)                                       \
    do {                                                              \
        long start = now();                                           \
        for (int turn = 0; turn < 200000; turn++) { code; }           \
        printf("%s: %f\n", name, (now() - start) / 2e5 / calls);      \
    } while (0)
