/* Prints the one CPU of each of its four threads, or -1. An argument binds those that it starts. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_barrier_t barrier;
static pthread_attr_t attributes;

/* Each thread starts the next, which thus inherits its binding. */
static void *tell(void *remaining) {
    pthread_t thread;
    usleep(50000);
    if (remaining) pthread_create(&thread, &attributes, tell, (void *)((long)remaining - 1));
    usleep(500000);
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    printf("%d\n", CPU_COUNT(&set) == 1 ? sched_getcpu() : -1);
    pthread_barrier_wait(&barrier);
    return NULL;
}

int main(int count, char **arguments) {
    pthread_barrier_init(&barrier, NULL, 4);
    pthread_attr_init(&attributes);
    if (count > 1) {
        cpu_set_t set;
        CPU_ZERO(&set);
        CPU_SET(atoi(arguments[1]), &set);
        pthread_attr_setaffinity_np(&attributes, sizeof set, &set);
    }
    tell((void *)3);
}
