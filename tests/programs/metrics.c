/* Work whose metrics are known, for software events and for the mock of a PMU. */
#define _GNU_SOURCE
#include <rocsys.h>
#include <sys/mman.h>

#include "scenarios.h"
#include "traced.h"

enum { PAGE = 4096 };

static uint64_t cells;

static uint64_t read_cells(void *unused) { return cells; }

TRACED void touch(int count) {
    volatile char *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, count * PAGE, MADV_NOHUGEPAGE);
    for (int page = 0; page < count; page++) pages[page * PAGE] = 1;
    munmap((void *)pages, count * PAGE);
}

TRACED void compute(long rounds) { __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds)); }

/* The ratio of the totals is far from the mean of the ratios. In a job, later ranks touch more. */
static void uneven(void) {
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    rocsys_register_component("cells", "Cells", "count", read_cells, NULL);
    REGION("warm-up", touch(1));
    REGION("step", (touch(100), cells += 1));
    REGION("step", (touch(rank && atoi(rank) ? 2900 : 900), cells += 99));
}

/* Calls that are far shorter than the turns of multiplexed groups, and differ in what they count. */
static void alternating(void) {
    REGION("first", 0);
    for (int round = 0; round < 1500; round++) REGION("touching", touch(20)), REGION("computing", compute(100000));
}

static void half_asleep(void) {
    REGION("half_asleep", (spin(0.2), usleep(200000)));
}

static void busy(void) {
    REGION("busy", spin(0.3));
}

TRACED void brief(void) { __asm__ volatile("mov $1000, %%ecx; 1: dec %%ecx; jnz 1b" : : : "ecx", "cc"); }

TRACED void brief_calls(void) {
    for (int call = 0; call < 1000000; call++) brief();
}

static void stopwatch(void) {
    CHECK(!rocsys_stopwatch_open_metrics(NULL, "a = page-fault * 2")), puts(rocsys_last_error());
    rocsys_stopwatch_t *watch = rocsys_stopwatch_open_metrics("clock", "touched [bytes] = 4096 * page-faults; none = 1 / 0");
    CHECK(watch);
    double values[16];
    touch(1), rocsys_stopwatch_read(watch, values, 16), rocsys_stopwatch_restart(watch);
    touch(300);
    CHECK(rocsys_stopwatch_read(watch, values, 16) == 0);
    for (size_t index = 0; index < rocsys_stopwatch_count(watch); index++)
        printf("%s %s %f\n", rocsys_stopwatch_name(watch, index), rocsys_stopwatch_unit(watch, index), values[index]);
}

SCENARIOS(uneven, alternating, half_asleep, busy, brief_calls, stopwatch)
