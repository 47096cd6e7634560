/* librocsys.so on Arm: two threads count the instructions of their own loops, and a group has values. */
#include <math.h>
#include <pthread.h>
#include <rocsys.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double measured(const char *group, const char *formula, const char *name, long instructions) {
    rocsys_stopwatch_t *watch = rocsys_stopwatch_open_metrics(group, formula);
    if (!watch) puts(rocsys_last_error()), exit(1);
    double values[32], found = NAN;
    long rounds = instructions / 2;
    rocsys_push_region("loop");
    rocsys_stopwatch_restart(watch);
    __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(rounds) : : "cc");
    if (rocsys_stopwatch_read(watch, values, 32)) puts(rocsys_last_error()), exit(1);
    rocsys_pop_region("loop");
    for (size_t index = 0; index < rocsys_stopwatch_count(watch); index++)
        if (!strcmp(rocsys_stopwatch_name(watch, index), name)) found = values[index];
    rocsys_stopwatch_close(watch);
    return found;
}

static void expect(const char *what, double found, double expected, double tolerance) {
    printf("%s: %.4f, of %.4f\n", what, found, expected);
    if (!(fabs(found - expected) <= tolerance)) exit(1);
}

static void *count(void *instructions) {
    expect("instructions", measured(NULL, "all = instructions", "all", (long)instructions), (long)instructions, 3000);
    return NULL;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, count, (void *)300000000);
    count((void *)100000000);
    pthread_join(other, NULL);
    /* The emulator takes a cycle and a nanosecond for each instruction. */
    expect("ipc", measured("CLOCK", NULL, "ipc", 10000000), 1, 0.001);
}
