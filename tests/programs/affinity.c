/* Prints how many processors it may use at first, and then the one of each of its four threads, or -1. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

static int allowed(void) {
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    return CPU_COUNT(&set);
}

static pthread_barrier_t barrier;

static void *tell(void *unused) {
    usleep(500000);
    printf("%d\n", allowed() == 1 ? sched_getcpu() : -1);
    pthread_barrier_wait(&barrier);
    return unused;
}

int main(void) {
    usleep(50000);
    printf("%d\n", allowed());
    pthread_barrier_init(&barrier, NULL, 4);
    pthread_t thread;
    /* The later ones inherit the binding of the first. */
    for (int count = 1; count < 4; count++) pthread_create(&thread, NULL, tell, NULL), usleep(50000);
    tell(NULL);
}
