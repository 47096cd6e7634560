/* Stands in for a function whose calls rocsys records as regions. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>

int pthread_join(pthread_t thread, void **result) {
    int (*next)(pthread_t, void **) = dlsym(RTLD_NEXT, "pthread_join");
    volatile int status = next(thread, result);
    return status;
}
