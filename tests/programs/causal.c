/* Programs of two threads, with a knob that really shortens one function.
   usage: causal SCENARIO ROUNDS [FUNCTION PERCENT]. It prints the seconds of a round. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

__attribute__((noipa)) void finish_round(void) {
    static long finished;
    __atomic_add_fetch(&finished, 1, __ATOMIC_RELAXED);
    PROGRESS
}

static pthread_barrier_t barrier;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t change = PTHREAD_COND_INITIALIZER;
static long queued;

static void *meet(void *is_second) {
    for (long round = 0; round < rounds; round++) {
        if (is_second) fast(lengths[1]); else slow(lengths[0]);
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
    for (pthread_mutex_lock(&mutex);;) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += 30000000, until.tv_sec += until.tv_nsec / 1000000000, until.tv_nsec %= 1000000000;
        pthread_cond_timedwait(&change, &mutex, &until);
    }
    return unused;
}

/* Beside an idle thread of a pool, with a library that comes and goes, and after main has left. */
static void *serve(void *unused) {
    for (long round = 0; round < rounds; round++) {
        slow(80);
        dlclose(dlopen("libm.so.6", RTLD_NOW));
        pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
        finish_round();
    }
    exit(unused != NULL);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **words) {
    void *(*run)(void *) = sscanf(words[1], "%ld:%ld", lengths, lengths + 1) == 2 ? meet
        : !strcmp(words[1], "lock") ? contend : !strcmp(words[1], "pipeline") ? pass_on
        : !strcmp(words[1], "spawn") ? spawn : rest;
    rounds = atol(words[2]);
    if (count > 4) shortened = words[3], percent = atol(words[4]);
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t second;
    if (!strcmp(words[1], "pool")) {
        pthread_create(&second, NULL, idle, NULL);
        pthread_create(&second, NULL, serve, NULL);
        pthread_exit(NULL);
    }
    double start = now();
    pthread_create(&second, NULL, run, &second);
    run(NULL);
    pthread_join(second, NULL);
    printf("%.9f\n", (now() - start) / rounds);
}
