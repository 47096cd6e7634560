/* Each scenario has functions that take turns, and prints the CPU time and the elapsed time of each. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "scenarios.h"

#define APART __attribute__((noipa))

struct phase {
    const char *name;
    void (*run)(void);
};
#define PHASE(function) {#function, function}

/* The rounds end after a fixed CPU time, so that a fast machine gives as many samples. */
#ifndef SECONDS
#define SECONDS 0.8
#endif
static void take_turns(int count, const struct phase *phases) {
    double cpu[8] = {0}, wall[8] = {0};
    for (double all = 0; all < SECONDS;)
        for (int index = 0; index < count; index++) {
            double wall_before = seconds(CLOCK_MONOTONIC), before = seconds(CLOCK_THREAD_CPUTIME_ID);
            phases[index].run();
            double spent = seconds(CLOCK_THREAD_CPUTIME_ID) - before;
            wall[index] += seconds(CLOCK_MONOTONIC) - wall_before, cpu[index] += spent, all += spent;
        }
    for (int index = 0; index < count; index++)
        printf("%s %f %f\n", phases[index].name, cpu[index], wall[index]);
}
#define TAKE_TURNS(...) \
    take_turns(sizeof (struct phase[]){__VA_ARGS__} / sizeof(struct phase), (struct phase[]){__VA_ARGS__})

static volatile double sink;
static inline __attribute__((always_inline)) void iterate(long steps) {
    double value = 1;
    for (long step = 0; step < steps; step++) value = value * 1.0000001 + 1e-9;
    sink = value;
}

APART void compute(void) { iterate(20000000); }
APART void compute_more(void) { iterate(50000000); }
APART void call_libm(void) {
    for (int step = 0; step < 1500000; step++) sink = pow(1 + step * 1e-6, 1.7) + exp(-step * 1e-6);
}
static void arithmetic(void) { TAKE_TURNS(PHASE(compute), PHASE(compute_more), PHASE(call_libm)); }

static char state[32 << 20];
APART void checkpoint(void) {
    int file = memfd_create("checkpoint", 0);
    for (int part = 0; part < 2; part++) CHECK(write(file, state, sizeof state) == sizeof state);
    CHECK(!close(file));
}
APART void logging(void) {
    int file = memfd_create("log", 0);
    for (int line = 0; line < 100000; line++) CHECK(write(file, "x\n", 2) == 2);
    CHECK(!close(file));
}
static void system_calls(void) { TAKE_TURNS(PHASE(checkpoint), PHASE(logging), PHASE(compute)); }

APART void first_touch(void) {
    enum { PAGES = 16000 };
    char *memory = mmap(0, PAGES << 12, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, PAGES << 12, MADV_NOHUGEPAGE);
    for (long page = 0; page < PAGES; page++) memory[page << 12] = 1;
    CHECK(!munmap(memory, PAGES << 12));
}
APART void copy(void) {
    for (int turn = 0; turn < 8; turn++) sink = *(char *)memmove(state + turn, state + (16 << 20), 16 << 20);
}
static void page_faults(void) { TAKE_TURNS(PHASE(first_touch), PHASE(copy), PHASE(compute)); }

static size_t frame_bytes;
APART void below_frame(void (*callee)(void)) {
    volatile char frame[frame_bytes];
    frame[0] = 1, callee(), sink = frame[0];
}
APART void assemble(void) { below_frame(compute), sink = 0; }
APART void solve(void) { below_frame(compute_more), sink = 1; }
static void with_frames_of(size_t bytes) {
    frame_bytes = bytes;
    TAKE_TURNS(PHASE(assemble), PHASE(solve), PHASE(call_libm));
}
static void large_frames(void) { with_frames_of(64 << 10); }
static void huge_frames(void) { with_frames_of(4 << 20); }

static void fiber(void) {
    static ucontext_t own, back;
    getcontext(&own);
    own.uc_stack = (stack_t){.ss_sp = malloc(1 << 20), .ss_size = 1 << 20}, own.uc_link = &back;
    makecontext(&own, large_frames, 0), swapcontext(&back, &own);
}

static void *in_thread(void *unused) { return system_calls(), NULL; }
static void second_thread(void) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, 0, in_thread, 0) && !pthread_join(thread, 0));
}

APART double force(double value) {
    for (int step = 0; step < 16; step++) value = value * 0.999 + 1e-3;
    return value;
}
APART void many_calls(void) {
    double value = 0.5;
    for (int call = 0; call < 2000000; call++) value = force(value);
    sink = value;
}
static void short_calls(void) { TAKE_TURNS(PHASE(many_calls), PHASE(compute), PHASE(compute_more)); }

APART long triple(long value) { return 3 * value + 1; }
APART double scale(double value) { return value * 1.0000001 + 1e-9; }
APART void quick_calls(void) {
    for (long call = 0, value = 1; call < 20000000; call++) value = triple(value);
}
APART void chained_calls(void) {
    double value = 1;
    for (long call = 0; call < 20000000; call++) value = scale(value);
}
static void tiny_calls(void) { TAKE_TURNS(PHASE(quick_calls), PHASE(chained_calls), PHASE(compute)); }

SCENARIOS(arithmetic, system_calls, page_faults, large_frames, huge_frames, fiber, second_thread, short_calls,
          tiny_calls)
