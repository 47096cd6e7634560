/* Loops over arrays in the cache. In the first six, each iteration needs a result of an earlier one. */
#include <time.h>

#include "../scenarios.h"

#define COUNT 1000
#define LOOP(name, step)                                                  \
    __attribute__((noinline)) double name##_loop(double *a, double *b) {  \
        double x = 0, y = 0, z;                                           \
        for (long at = 2; at < count; at++) { step; }                     \
        return x + y;                                                     \
    }                                                                     \
    void name(void) {                                                     \
        while (clock() < CLOCKS_PER_SEC / 4)                              \
            for (int round = 0; round < 1000; round++) result = name##_loop(to, from); \
    }

double to[COUNT + 1], from[COUNT + 1];
volatile double result;
long count = COUNT;

LOOP(filter, x = 0.5 * x + b[at])
LOOP(prefix_sum, a[at] = x += b[at])
LOOP(second_order, z = x; x = 0.25 * y + b[at]; y = z)
LOOP(in_place, a[at] = (a[at - 1] + a[at + 1]) * 0.5)
LOOP(substitution, a[at] = a[at - 2] * b[at] + 1; b[at] = 0.5)
LOOP(backwards, a[count - at] = a[count - at + 1] * b[at] + 1; b[at] = 0.5)
LOOP(dot, x += a[at] * b[at])
LOOP(stencil, a[at] = (b[at - 1] + b[at] + b[at + 1]) * 0.25)
LOOP(shift, a[at - 1] = a[at] * 0.5 + b[at])

SCENARIOS(filter, prefix_sum, second_order, in_place, substitution, backwards, dot, stencil, shift)
