/* Programs whose time goes to known places. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenarios.h"

#ifdef __clang__
#define APART __attribute__((noinline, disable_tail_calls))
#else
#define APART __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

APART void sixty(void) { spin(0.30); }
APART void thirty(void) { spin(0.15); }
APART void ten(void) { spin(0.05); }
APART void work(double duration) { spin(duration); }

/* The timer fires on the kernel's tick, so each change of function may misplace 10 ms. */
APART void split(void) {
    for (int round = 0; round < 3; round++) sixty(), thirty(), ten();
}

APART void brief(void) { work(0.3); }

APART void early(void) { spin(0.4); }
APART void late(void) { spin(0.4); }
APART void phases(void) { early(), late(); }

static const struct timespec A_WHILE = {0, 300000000};
#define WAITS(call) \
    double start = seconds(CLOCK_MONOTONIC); \
    CHECK((call) == 0 && seconds(CLOCK_MONOTONIC) - start >= 0.3); \
    printf("%s %f\n", __func__, seconds(CLOCK_MONOTONIC) - start)
APART void in_poll(void) { WAITS(poll(0, 0, 300)); }
APART void in_ppoll(void) { WAITS(ppoll(0, 0, &A_WHILE, 0)); }
APART void in_select(void) { WAITS(select(0, 0, 0, 0, &(struct timeval){0, 300000})); }
APART void in_pselect(void) { WAITS(pselect(0, 0, 0, 0, &A_WHILE, 0)); }
APART void waits(void) { in_poll(), in_ppoll(), in_select(), in_pselect(), work(0.3); }

static pthread_barrier_t together;

/* A thread that lost its CPU while it mapped or freed a stack would hold up the collector's reads. */
APART void *worker(void *unused) {
    pthread_barrier_wait(&together);
    work(0.06);
    pthread_barrier_wait(&together);
    return NULL;
}

APART void *named_worker(void *unused) {
    pthread_setname_np(pthread_self(), "a \"worker\"");
    return work(0.2), NULL;
}
APART void *long_worker(void *unused) { return work(0.6), NULL; }
APART void *nothing(void *unused) { return work(0.0003), NULL; }
APART void *endless(void *unused) { return work(1000), NULL; }

static void start_and_join(int count, void *(*routine)(void *)) {
    pthread_t threads[count];
    for (int index = 0; index < count; index++) CHECK(!pthread_create(&threads[index], 0, routine, 0));
    for (int index = 0; index < count; index++) pthread_join(threads[index], 0);
}

APART void two_threads(void) { start_and_join(2, long_worker); }
APART void three_threads(void) { start_and_join(3, named_worker); }

APART void many_threads(void) {
    pthread_barrier_init(&together, NULL, 64);
    start_and_join(64, worker);
}

APART void short_threads(void) {
    for (int turn = 0; turn < 1000; turn++) start_and_join(1, nothing);
    printf("%f\n", seconds(CLOCK_PROCESS_CPUTIME_ID));
}

APART void leaves_a_thread(void) {
    pthread_t thread;
    pthread_create(&thread, 0, endless, 0);
    usleep(300000);
}

APART void in_child(void) { spin(0.3); }
APART void children(void) {
    if (!fork()) in_child(), _exit(0);
    wait(0);
    if (!fork()) execl("/proc/self/exe", "second", "brief", NULL), _exit(1);
    wait(0);
}

APART int recurse(int depth) {
    volatile char frame[4096];
    frame[0] = depth;
    depth > 1 ? recurse(depth - 1) : (work(0.5), 0);
    return frame[0];
}
APART void deep(void) { recurse(50); }

APART int descend(int depth) { return depth ? descend(depth - 1) + 1 : (work(0.2), 0); }
APART void bottomless(void) { descend(10000); }

static inline __attribute__((always_inline)) void inlined(void) {
    for (volatile long turn = 0; turn < 1000000; turn++) {} /* the hot line */
}
APART void inlines(void) {
    while (seconds(CLOCK_THREAD_CPUTIME_ID) < 0.4) inlined();
}

APART void asks_the_time(void) {
    for (double end = seconds(CLOCK_MONOTONIC) + 0.3; seconds(CLOCK_MONOTONIC) < end;) {}
}

APART void reads_zeros(void) {
    static char buffer[1 << 16];
    int zeros = open("/dev/zero", O_RDONLY);
    for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + 0.5; seconds(CLOCK_THREAD_CPUTIME_ID) < end;) {
        CHECK(read(zeros, buffer, sizeof buffer) > 0);
        for (volatile int turn = 0; turn < 300; turn++) {}
    }
}
APART void half_in_kernel(void) { reads_zeros(), work(0.5); }

APART void load(int file) {
    static char buffer[4 << 20];
    for (int turn = 0; turn < 4; turn++) CHECK(read(file, buffer, sizeof buffer) > 0);
}
APART void compute(int turns) { for (volatile int turn = 0; turn < turns; turn++) {} }
/* Rounds of one length could fall in step with the kernel's tick, and short ones would time the clock. */
APART void loads_and_computes(void) {
    double loading = 0, computing = 0;
    for (int zeros = open("/dev/zero", O_RDONLY); loading + computing < 6;) {
        double start = seconds(CLOCK_THREAD_CPUTIME_ID), middle;
        load(zeros), middle = seconds(CLOCK_THREAD_CPUTIME_ID), compute(rand() % 800000);
        loading += middle - start, computing += seconds(CLOCK_THREAD_CPUTIME_ID) - middle;
    }
    printf("%f %f\n", loading, computing);
}

#define ASK_FOR(duration) \
    for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + duration; seconds(CLOCK_THREAD_CPUTIME_ID) < end;) {}
APART void most(void) { ASK_FOR(0.3); }
APART void some(void) { ASK_FOR(0.15); }
APART void least(void) { ASK_FOR(0.05); }
APART void split_in_calls(void) { for (int round = 0; round < 3; round++) most(), some(), least(); }

APART void touch(long pages) {
    char *memory = mmap(0, pages << 12, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages << 12, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) memory[page << 12] = 1;
}
/* A few ticks of the long time in the kernel may go to what follows, so that is long too. */
APART void faults(void) { usleep(100000), touch(50000), work(0.8); }

APART void on_signal(int number) { work(0.3); }
APART void in_handler(void) { signal(SIGUSR1, on_signal), raise(SIGUSR1); }

static volatile int caught;
static void count(int number) { caught++; }
APART void returns_from_handlers(void) {
    for (signal(SIGUSR1, count); seconds(CLOCK_THREAD_CPUTIME_ID) < 0.5;) raise(SIGUSR1);
}
APART void takes_all_signals(void) {
    sigset_t all;
    for (int number = 1; number < 32; number++) signal(number, count);
    raise(SIGURG);
    sigfillset(&all), sigprocmask(SIG_BLOCK, &all, 0);
    work(0.3);
    CHECK(caught == 1);
}

APART void generated(void) {
    /* push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret */
    static const char CODE[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
    char path[40], *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, CODE, sizeof CODE);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx %zx compiled loop\n", (long)code, sizeof CODE), fclose(map);
    while (seconds(CLOCK_THREAD_CPUTIME_ID) < 0.3) ((void (*)(long))code)(1000000);
    puts(path);
}

APART int tiny(int value) { return value * 3 + 1; }
APART void many_calls(void) {
    for (volatile int turn = 0, value; turn < 10000000; turn++) value = tiny(turn);
}

APART void is_killed(void) { work(0.3), raise(SIGKILL); }

SCENARIOS(split, brief, phases, waits, two_threads, three_threads, many_threads, short_threads,
          leaves_a_thread, children, deep, bottomless, inlines, asks_the_time, half_in_kernel, faults, returns_from_handlers, in_handler,
          takes_all_signals, generated, many_calls, is_killed, loads_and_computes, split_in_calls)
