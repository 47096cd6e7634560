/* server HOW: says "ready", and then runs until its input ends. Link it with workload.c's main as `job`. */
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenarios.h"
#include "traced.h"

#undef main

int job(void);

static volatile int is_over;

static inline __attribute__((always_inline)) int next_request(void) {
    char line[16];
    puts("ready");
    fflush(stdout);
    return fgets(line, sizeof line, stdin) != NULL;
}

/* Under Yama, only an ancestor may trace a process that has not allowed it. */
__attribute__((constructor)) static void allow_tracing(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

static void jobs(void) {
    while (next_request()) job();
}

static void jobs_in_children(void) {
    while (next_request()) {
        if (fork() == 0) exit(job());
        CHECK(wait(NULL) > 0 && system("/bin/echo spawned") == 0);
    }
}

TRACED double add(double sum, double term) { return sum + term; }

TRACED long fibonacci(long n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

TRACED void *one_round(void *unused) {
    double sum = 0;
    char *text;
    for (int term = 1; term <= 100; term++) sum = add(sum, term);
    CHECK(asprintf(&text, "%ld %.0f", fibonacci(10), sum) > 0 && !strcmp(text, "55 5050"));
    free(text);
    return unused;
}

static void *rounds(void *in_new_threads) {
    for (pthread_t thread; !is_over;)
        if (in_new_threads)
            CHECK(!pthread_create(&thread, NULL, one_round, NULL) && !pthread_join(thread, NULL));
        else
            one_round(NULL);
    return NULL;
}

static void busy(void) {
    pthread_t threads[3];
    /* Or its threads would leave rocsys little of a small machine. */
    CHECK(nice(12) >= 0);
    for (long n = 0; n < 3; n++) pthread_create(&threads[n], NULL, rounds, (void *)(n / 2));
    while (next_request()) {}
    is_over = 1;
    for (int n = 0; n < 3; n++) pthread_join(threads[n], NULL);
}

static int wake_up[2];
static sem_t posted;

/* Each call must last until it is woken. */
static void *wait_in(void *kind) {
    struct epoll_event event = {EPOLLIN};
    int input = wake_up[0], set = epoll_create(1), result = 0;
    fd_set readable;
    char byte;
    FD_ZERO(&readable);
    FD_SET(input, &readable);
    epoll_ctl(set, EPOLL_CTL_ADD, input, &event);
    switch ((long)kind) {
    case 0: result = read(input, &byte, 1) == 0; break;
    case 1: result = poll(&(struct pollfd){input, POLLIN}, 1, 100000); break;
    case 2: result = select(input + 1, &readable, NULL, NULL, NULL); break;
    case 3: result = epoll_wait(set, &event, 1, 100000); break;
    case 4: result = sem_wait(&posted) == 0; break;
    case 5:
        do CHECK(nanosleep(&(struct timespec){0, 100000000}, NULL) == 0);
        while (!(result = is_over));
    }
    CHECK(result == 1 && is_over);
    return NULL;
}

static void blocked(void) {
    pthread_t threads[6];
    CHECK(!pipe(wake_up) && !sem_init(&posted, 0, 0));
    for (long n = 0; n < 6; n++) pthread_create(&threads[n], NULL, wait_in, (void *)n);
    while (next_request()) one_round(NULL);
    is_over = 1;
    close(wake_up[1]);
    sem_post(&posted);
    for (int n = 0; n < 6; n++) pthread_join(threads[n], NULL);
}

SCENARIOS(jobs, jobs_in_children, busy, blocked)
