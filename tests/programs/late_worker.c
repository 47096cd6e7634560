/* The third thread that it makes is the first to make a traced call, as after MPI has started. */
#include <pthread.h>
#include <unistd.h>

#include "scenarios.h"
#include "traced.h"

TRACED void *work(void *unused) {
    spin(0.1);
    return unused;
}

int main(void) {
    pthread_t threads[3];
    for (int n = 0; n < 2; n++) pthread_create(&threads[n], NULL, (void *(*)(void *))pause, NULL);
    pthread_create(&threads[2], NULL, work, NULL);
    return pthread_join(threads[2], NULL);
}
