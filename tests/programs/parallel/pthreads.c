// Four threads that take locks, and wait at a barrier for the one that is named "slow".
#define _GNU_SOURCE
#include <numa.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../stamps.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spin;
static pthread_barrier_t barrier;
static long count;

static void *run(void *number) {
    for (int turn = 0; turn < 1000; turn++) {
        pthread_mutex_lock(&mutex);
        count++;
        pthread_mutex_unlock(&mutex);
    }
    pthread_rwlock_rdlock(&shared);
    pthread_rwlock_unlock(&shared);
    pthread_spin_lock(&spin);
    pthread_spin_unlock(&spin);
    if ((long)number == 3) {
        prctl(PR_SET_NAME, "slow");
        usleep(400000);
    }
    stamp("barrier", (long)number);
    pthread_barrier_wait(&barrier);
    return 0;
}

int main(void) {
    pthread_t threads[4];
    pthread_spin_init(&spin, 0);
    pthread_barrier_init(&barrier, 0, 4);
    pthread_rwlock_wrlock(&shared);
    for (long index = 0; index < 4; index++) pthread_create(&threads[index], 0, run, (void *)index);
    pthread_setname_np(threads[0], "first <&>");
    usleep(200000);
    pthread_rwlock_unlock(&shared);
    for (int index = 0; index < 4; index++) pthread_join(threads[index], 0);
    numa_free(numa_alloc_local(8192), 8192);
    printf("%ld\n", count);
    save_stamps(0);
}
