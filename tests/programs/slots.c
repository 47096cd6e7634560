/* A loop that is paced at 100 Hz, and spends a millisecond in each of ten functions. It prints the
   time of each by the clock that its samples follow. */
#include "scenarios.h"

enum { SLOTS = 10, ROUNDS = 300 };
static struct timespec next;
static int sleeps;

static inline __attribute__((always_inline)) void finish_slot(void) {
    next.tv_nsec += 1000000;
    if (next.tv_nsec >= 1000000000) next.tv_nsec -= 1000000000, next.tv_sec++;
    if (sleeps) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, 0);
    while (seconds(CLOCK_MONOTONIC) < next.tv_sec + next.tv_nsec / 1e9) {}
}

#define SLOT(number) __attribute__((noipa)) void slot##number(void) { finish_slot(); }
SLOT(0) SLOT(1) SLOT(2) SLOT(3) SLOT(4) SLOT(5) SLOT(6) SLOT(7) SLOT(8) SLOT(9)

static void pace(clockid_t clock) {
    void (*slots[SLOTS])(void) = {slot0, slot1, slot2, slot3, slot4, slot5, slot6, slot7, slot8, slot9};
    double spent[SLOTS] = {0}, all = 0, before = seconds(clock);
    clock_gettime(CLOCK_MONOTONIC, &next);
    for (int turn = 0; all < ROUNDS * SLOTS * 1e-3; turn++) {
        slots[turn % SLOTS]();
        double now = seconds(clock);
        spent[turn % SLOTS] += now - before, all += now - before, before = now;
    }
    for (int slot = 0; slot < SLOTS; slot++) printf("slot%d %f\n", slot, spent[slot]);
}

static void sleeping(void) { sleeps = 1, pace(CLOCK_MONOTONIC); }
static void running(void) { pace(CLOCK_THREAD_CPUTIME_ID); }

SCENARIOS(sleeping, running)
