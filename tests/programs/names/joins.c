/* Joins three threads. */
#include <pthread.h>

static void *nothing(void *argument) { return argument; }

int main(void) {
    for (int count = 0; count < 3; count++) {
        pthread_t thread;
        pthread_create(&thread, 0, nothing, 0);
        pthread_join(thread, 0);
    }
    return 0;
}
