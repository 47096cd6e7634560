/* The kinds of program that upstream's tests run. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenarios.h"

#define KEPT __attribute__((noipa))
#define STAY() __asm__ volatile("" ::: "memory")

static pthread_barrier_t barrier;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile long sink;

static inline __attribute__((always_inline)) void on_threads(int count, void *(*work)(void *), int joins_in) {
    pthread_t threads[count];
    for (int index = 0; index < count; index++) pthread_create(&threads[index], NULL, work, NULL);
    if (joins_in) work(NULL);
    for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);
}

KEPT long fib(long n) {
    long first = n < 2 ? n : fib(n - 1), second = n < 2 ? 0 : fib(n - 2);
    STAY();
    return first + second;
}

KEPT void *run(void *unused) {
    pthread_barrier_wait(&barrier);
    for (int turn = 0; turn < 20; turn++) sink += fib(10);
    spin(0.15);
    return unused;
}

static void fibonacci(void) {
    pthread_barrier_init(&barrier, NULL, 3);
    on_threads(2, run, 1);
}

static void endless(void) {
    pthread_barrier_init(&barrier, NULL, 1);
    puts("ready"), fflush(stdout);
    while (access("stop", F_OK)) run(NULL);
}

static void *lock_often(void *unused) {
    for (int turn = 0; turn < 1000; turn++) pthread_mutex_lock(&mutex), sink++, pthread_mutex_unlock(&mutex);
    return unused;
}

static void locks(void) { on_threads(4, lock_often, 0); }

KEPT void inner(long microseconds) { sink += usleep(microseconds); }

#define OUTER(name) KEPT void name(long microseconds) { inner(microseconds), sink++; }
OUTER(outer) OUTER(outer_a) OUTER(outer_b) OUTER(outer_c) OUTER(outer_d) OUTER(outer_e)

/* Through pointers, so that it is no caller of anything. */
static void callers(void) {
    void (*volatile function)(long) = outer;
    for (int turn = 0; turn < 17; turn++) function(1);
}

static void windows(void) { outer_a(500000), outer_b(500000), outer_c(500000), outer_d(500000), outer_e(500000); }

static void forks(void) {
    if (!fork()) exit(fib(5) != 5);
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}

KEPT void *brief(void *unused) { return sink += fib(3), unused; }

static void many_threads(void) {
    for (int turn = 0; turn < 131; turn++) on_threads(8, brief, 0);
}

#ifdef WITH_USER_API
#include <rocprofiler-systems/user.h>

static rocprofsys_user_callbacks_t original;

KEPT int custom_push_region(const char *name) { return printf("pushing %s\n", name), original.push_region(name); }

KEPT void user(void) {
    rocprofsys_user_callbacks_t own = ROCPROFSYS_USER_CALLBACKS_INIT;
    own.push_region = custom_push_region;
    if (!rocprofsys_user_get_callbacks(&original) && original.push_region)
        rocprofsys_user_configure(ROCPROFSYS_USER_UNION_CONFIG, own, NULL);
    rocprofsys_user_push_region("run(10) x 1000");
    for (int turn = 0; turn < 1000; turn++) sink += fib(1);
    rocprofsys_user_pop_region("run(10) x 1000");
}
#else
static void user(void) {}
#endif

SCENARIOS(fibonacci, endless, locks, callers, windows, forks, many_threads, user)
