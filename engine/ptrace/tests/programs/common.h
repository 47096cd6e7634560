// A program says "ready", runs until its input ends, checks itself, and says "ok".
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: %s (errno %d)\n", __FILE__, __LINE__, #condition, errno); \
            _exit(1); \
        } \
    } while (0)

static inline void ready(void) {
    // Under Yama, a tracer that is not our parent needs leave.
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    CHECK(write(1, "ready\n", 6) == 6);
}

static inline void await_end_of_input(void) {
    char byte;
    CHECK(read(0, &byte, 1) == 0);
}

static inline int ok(void) { return write(1, "ok\n", 3) != 3; }

static inline pthread_t start(void *(*work)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    return thread;
}
