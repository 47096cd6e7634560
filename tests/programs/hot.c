/* hot HOW: calls tiny functions far too often to time them all. */
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenarios.h"
#include "traced.h"

enum { CALLS = 10000000 };

TRACED long tiny(long n) { return n * 3 + 1; }

TRACED void slow(void) { spin(0.001); }

TRACED void *caller(void *unused) {
    long sum = 0;
    for (long n = 0; n < CALLS; n++) sum += tiny(n);
    CHECK(sum == 3L * CALLS * (CALLS - 1) / 2 + CALLS);
    return unused;
}

static void alone(void) {
    caller(NULL);
    for (int n = 0; n < 10; n++) slow();
}

static void in_threads(void) {
    pthread_t threads[4];
    for (int wave = 0; wave < 2; wave++) {
        for (int n = 0; n < 4; n++) pthread_create(&threads[n], NULL, caller, NULL);
        for (int n = 0; n < 4; n++) pthread_join(threads[n], NULL);
    }
}

static void in_children(void) {
    for (int n = 0; n < 2; n++) {
        if (fork() == 0) caller(NULL), execl("/proc/self/exe", "hot", "alone", NULL);
        caller(NULL);
    }
    while (wait(NULL) > 0) {}
}

static void killed(void) {
    caller(NULL);
    raise(SIGKILL);
}

TRACED long fibonacci(long n) {
    long result = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    STAY();
    return result;
}

static void recursive(void) {
    CHECK(fibonacci(33) == 3524578);
    slow();
}

static jmp_buf landing;

TRACED void jumper(long n) {
    if (n % 100 == 0) longjmp(landing, 1);
}

static void jumping(void) {
    for (volatile long n = 0; n < CALLS; n++)
        if (!setjmp(landing)) jumper(n);
    slow();
}

static volatile long signals;

static void on_signal(int number) { signals += tiny(number) > 0; }

static void interrupted(void) {
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    for (int n = 0; n < 5; n++) caller(NULL);
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", signals);
}

static void in_a_plugin(void) {
    for (int round = 0; round < 3; round++) {
        void *plugin = dlopen("./library.so", RTLD_NOW);
        int (*leaf)(int) = dlsym(plugin, "library_leaf");
        for (int n = 0; n < CALLS; n++) CHECK(leaf(n) == 7 * n + 1);
        dlclose(plugin);
    }
}

SCENARIOS(alone, in_threads, in_children, killed, recursive, jumping, interrupted, in_a_plugin)
