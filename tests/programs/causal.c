/* Programs of two threads, with a knob that really shortens one function.
   usage: causal SCENARIO ROUNDS [FUNCTION PERCENT]. It prints the seconds of a round. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#if defined(WITH_COZ)
#include <coz.h>
#define PROGRESS COZ_PROGRESS;
#elif defined(WITH_MACROS)
#include <rocprofiler-systems/causal.h>
#define PROGRESS ROCPROFSYS_CAUSAL_PROGRESS
#define BEGIN ROCPROFSYS_CAUSAL_BEGIN("request")
#define END ROCPROFSYS_CAUSAL_END("request")
#elif defined(WITH_HEADER)
#include <rocsys.h>
#define PROGRESS rocsys_progress("round");
#else
#define PROGRESS
#endif
#ifndef BEGIN
#define BEGIN
#define END
#endif

static const char *shortened = "";
static long rounds, percent, lengths[2];

/* A chain of multiplications keeps its speed, whatever the other thread of its core does. */
#define WORK(name) \
    __attribute__((noipa)) void name(long units) { \
        long steps = units * 500 * (strcmp(shortened, #name) ? 100 : 100 - percent), value = 3; \
        for (long step = 0; step < steps; step++) __asm__ volatile("imul %0, %0" : "+r"(value)); \
    }
WORK(slow)
WORK(fast)
WORK(inside)
WORK(outside)
WORK(parse)
WORK(transform)
WORK(store)

static double seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Work that lasts until the thread's CPU clock has advanced, by 0.1 ms for each unit. It takes a lock
   of its own all the time, at which rocsys makes it pause. */
#define SPIN(name) \
    __attribute__((noipa)) void name(long units) { \
        double length = units * 1e-6 * (strcmp(shortened, #name) ? 100 : 100 - percent); \
        static pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER; \
        struct timespec time; \
        for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + length;;) { \
            for (volatile int turn = 0; turn < 10000; turn++) {} \
            pthread_mutex_lock(&own), pthread_mutex_unlock(&own); \
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time); \
            if (time.tv_sec + time.tv_nsec / 1e9 >= end) break; \
        } \
    }
SPIN(long_spin)
SPIN(short_spin)

__attribute__((noipa)) void finish_round(void) {
    static long finished;
    __atomic_add_fetch(&finished, 1, __ATOMIC_RELAXED);
    PROGRESS
}

static pthread_barrier_t barrier;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t change = PTHREAD_COND_INITIALIZER;
static long queued, wake_ups;

static void *meet(void *is_second) {
    for (long round = 0; round < rounds; round++) {
        if (is_second) fast(lengths[1]); else slow(lengths[0]);
        pthread_barrier_wait(&barrier);
        if (!is_second) finish_round();
    }
    return NULL;
}

static void *meet_by_the_clock(void *is_second) {
    for (long round = 0; round < rounds; round++) {
        if (is_second) short_spin(160); else long_spin(200);
        pthread_barrier_wait(&barrier);
        if (!is_second) finish_round();
    }
    return NULL;
}

static void *contend(void *unused) {
    for (long round = 0; round < rounds / 2; round++) {
        outside(25);
        pthread_mutex_lock(&mutex);
        inside(70);
        pthread_mutex_unlock(&mutex);
        finish_round();
    }
    return unused;
}

static void *pass_on(void *is_second) {
    for (long round = 0; round < rounds; round++) {
        if (!is_second) parse(60);
        pthread_mutex_lock(&mutex);
        while (queued == (is_second ? 0 : 2)) pthread_cond_wait(&change, &mutex);
        queued += is_second ? -1 : 1;
        pthread_cond_broadcast(&change);
        pthread_mutex_unlock(&mutex);
        if (is_second) transform(55), store(35), finish_round();
    }
    return NULL;
}

static void *run_fast(void *unused) {
    fast(50);
    return unused;
}

static void *spawn(void *is_second) {
    for (long round = 0; round < rounds && !is_second; round++) {
        pthread_t thread;
        pthread_create(&thread, NULL, run_fast, NULL);
        slow(80);
        pthread_join(thread, NULL);
        finish_round();
    }
    return NULL;
}

static void *rest(void *is_second) {
    for (long round = 0; round < rounds && !is_second; round++) {
        BEGIN
        slow(80);
        END
        usleep(4000);
        finish_round();
    }
    return NULL;
}

static void *idle(void *unused) {
    for (pthread_mutex_lock(&mutex);; wake_ups++) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += 30000000, until.tv_sec += until.tv_nsec / 1000000000, until.tv_nsec %= 1000000000;
        pthread_cond_timedwait(&change, &mutex, &until);
    }
    return unused;
}

/* Beside an idle thread of a pool, with a library that comes and goes, and after main has left.
   It prints how often the idle thread woke, and how often that held the lock. */
static void *serve(void *unused) {
    long held = 0;
    for (long round = 0; round < rounds; round++) {
        slow(80);
        dlclose(dlopen("libm.so.6", RTLD_NOW));
        if (pthread_mutex_trylock(&mutex)) held++, pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
        finish_round();
    }
    printf("%ld %ld\n", wake_ups, held);
    exit(unused != NULL);
}

/* As a shell does, it only waits for a child. It prints how often it sleeps at its next lock. */
static int wait_for_a_child(void) {
    struct rusage before, after;
    if (fork() == 0) slow(80 * rounds), exit(0);
    wait(NULL);
    getrusage(RUSAGE_THREAD, &before);
    pthread_mutex_lock(&mutex);
    getrusage(RUSAGE_THREAD, &after);
    return printf("%ld\n", after.ru_nvcsw - before.ru_nvcsw) < 0;
}

int main(int count, char **words) {
    void *(*run)(void *) = sscanf(words[1], "%ld:%ld", lengths, lengths + 1) == 2 ? meet
        : !strcmp(words[1], "lock") ? contend : !strcmp(words[1], "pipeline") ? pass_on
        : !strcmp(words[1], "spawn") ? spawn : !strcmp(words[1], "clocked") ? meet_by_the_clock : rest;
    rounds = atol(words[2]);
    if (count > 4) shortened = words[3], percent = atol(words[4]);
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t second;
    if (!strcmp(words[1], "parent")) return wait_for_a_child();
    if (!strcmp(words[1], "pool")) {
        pthread_create(&second, NULL, idle, NULL);
        pthread_create(&second, NULL, serve, NULL);
        pthread_exit(NULL);
    }
    double start = seconds(CLOCK_MONOTONIC);
    pthread_create(&second, NULL, run, &second);
    run(NULL);
    pthread_join(second, NULL);
    printf("%.9f\n", (seconds(CLOCK_MONOTONIC) - start) / rounds);
}
