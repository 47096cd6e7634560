/* SCENARIOS(a, b) makes a main that runs the function that its first argument names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(9)))

#define SCENARIOS(...)                                                          \
    int main(int count, char **words) {                                         \
        void (*all_scenarios[])(void) = {__VA_ARGS__};                              \
        char names[] = #__VA_ARGS__;                                            \
        int index = 0;                                                          \
        for (char *name = strtok(names, ", "); name; name = strtok(NULL, ", ")) \
            if (count > 1 && !strcmp(name, words[1]))                           \
                return all_scenarios[index](), 0;                                   \
            else                                                                \
                index++;                                                        \
        return 2;                                                               \
    }

#define REGION(name, work) (rocsys_push_region(name), (work), rocsys_pop_region(name))

static inline __attribute__((always_inline)) double seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Until the calling thread has had this much CPU time, mostly in user mode. */
static inline __attribute__((always_inline)) void spin(double duration) {
    double end = seconds(CLOCK_THREAD_CPUTIME_ID) + duration;
    /* On a fast processor, asking after each 20,000 turns would take a tenth of the time. */
    for (double left; (left = end - seconds(CLOCK_THREAD_CPUTIME_ID)) > 0;) {
        int turns = left > 0.002 ? 200000 : 20000;
        for (volatile int turn = 0; turn < turns; turn++) {}
    }
}
