/* Pops a region that it never pushed, and ends a call on another thread than it began on. */
#include <pthread.h>
#include <rocsys.h>
#include <ucontext.h>

#include "traced.h"

static ucontext_t fiber, home;
static char stack[1 << 16];

static inline __attribute__((always_inline)) void yield(void) { swapcontext(&fiber, &home); }

TRACED void migrant(void) {
    yield();
    STAY();
}

static void *resume(void *unused) {
    swapcontext(&home, &fiber);
    return unused;
}

int main(void) {
    for (int n = 0; n < 2; n++) rocsys_pop_region("never pushed");
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &home;
    makecontext(&fiber, migrant, 0);
    resume(NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, resume, NULL);
    return pthread_join(thread, NULL);
}
