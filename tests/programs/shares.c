/* Threads that work beside threads that wait. usage: shares SCENARIO
 *
 * idle      the main thread works, and three others only pause
 * joins     the main thread only joins the one that works
 * pool      a second thread works for a fifth of the time, and otherwise waits
 * sleeps    the main thread only sleeps, and three others pause
 * parallel  four requests wait at the same time
 * serial    they wait one after another
 */
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

#include "names/burn.h"

#define TRACED __attribute__((noipa))

static sem_t has_task;

TRACED void *solve(void *result) { return burn(300), result; }
TRACED void task(void) { burn(60); }
TRACED void *helper(void *result) { return pause(), result; }
TRACED void *request(void *result) { return usleep(200000), result; }

TRACED void *serve(void *result) {
    while (sem_wait(&has_task) == 0) task();
    return result;
}

static inline __attribute__((always_inline)) void start(pthread_t *threads, int count, void *(*run)(void *)) {
    for (int thread = 0; thread < count; thread++) pthread_create(threads + thread, NULL, run, NULL);
}

int main(int count, char **words) {
    const char *scenario = count > 1 ? words[1] : "";
    pthread_t threads[4];
    if (!strcmp(scenario, "idle")) {
        start(threads, 3, helper);
        solve(NULL);
    } else if (!strcmp(scenario, "joins")) {
        start(threads, 1, solve);
        pthread_join(threads[0], NULL);
    } else if (!strcmp(scenario, "pool")) {
        sem_init(&has_task, 0, 1);
        start(threads, 1, serve);
        solve(NULL);
    } else if (!strcmp(scenario, "sleeps")) {
        start(threads, 3, helper);
        request(NULL);
    } else if (!strcmp(scenario, "parallel")) {
        start(threads, 4, request);
        for (int thread = 0; thread < 4; thread++) pthread_join(threads[thread], NULL);
    } else if (!strcmp(scenario, "serial")) {
        for (int call = 0; call < 4; call++) request(NULL);
    } else {
        return 2;
    }
    return 0;
}
