/* phase_a only ever reaches kernel_a, and phase_b kernel_b, through a frame of SIZE doubles. They
   take turns far more often than a sample is taken. */
#include "scenarios.h"

#define APART __attribute__((noipa))
#define KERNEL(name, sign) \
    APART double name(const double *values) { \
        double sum = 0; \
        for (int turn = 0; turn < 300; turn++) \
            for (int index = 0; index < 1000; index++) sum sign values[index] * turn; \
        return sum; \
    }
KERNEL(kernel_a, +=)
KERNEL(kernel_b, -=)

APART double solve(double (*kernel)(const double *)) {
    double values[SIZE];
    for (int index = 0; index < 1000; index++) values[index] = index;
    return kernel(values) + 1;
}
APART double phase_a(void) { return solve(kernel_a) + 1; }
APART double phase_b(void) { return solve(kernel_b) + 2; }

int main(void) {
    double sum = 0;
    /* Long enough that a pause of a virtual machine is a small part of it. */
    while (seconds(CLOCK_THREAD_CPUTIME_ID) < 1.5)
        for (int turn = 0; turn < 10; turn++) sum += phase_a() + phase_b();
    return sum == 0;
}
