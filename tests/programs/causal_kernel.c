/* A function that is mostly in the kernel takes brief turns with one that never is.
   It prints the CPU seconds of both. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "scenarios.h"
#include "traced.h"

enum { PAGE = 4096, MOST_PAGES = 256 };
static char buffer[MOST_PAGES * PAGE] __attribute__((aligned(PAGE)));
static int zeros;

TRACED void enters_kernel(int by_faults, int pages) {
    if (by_faults) {
        for (int page = 0; page < pages; page++) ((volatile char *)buffer)[page * PAGE] = 1;
        CHECK(!madvise(buffer, sizeof buffer, MADV_DONTNEED));
    } else {
        for (int turn = 0; turn < 16; turn++) CHECK(read(zeros, buffer, pages * PAGE) > 0);
    }
}

TRACED void computes(long steps) {
    for (long value = 3; steps > 0; steps--) __asm__ volatile("imul %0, %0" : "+r"(value));
}

static inline __attribute__((always_inline)) void take_turns(int by_faults) {
    double in_kernel = 0, computing = 0;
    zeros = open("/dev/zero", O_RDONLY);
    while (in_kernel + computing < 1.5) {
        double start = seconds(CLOCK_THREAD_CPUTIME_ID);
        enters_kernel(by_faults, 1 + rand() % MOST_PAGES);
        double middle = seconds(CLOCK_THREAD_CPUTIME_ID);
        computes(rand() % 400000);
        in_kernel += middle - start, computing += seconds(CLOCK_THREAD_CPUTIME_ID) - middle;
    }
    printf("%f %f\n", in_kernel, computing);
}

static void calls(void) { take_turns(0); }
static void faults(void) { take_turns(1); }

SCENARIOS(calls, faults)
