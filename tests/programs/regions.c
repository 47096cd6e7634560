/* Uses and misuses of rocsys.h. */
#include <pthread.h>
#include <rocsys.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenarios.h"
#include "traced.h"

static void nested(void) {
    char name[32];
    rocsys_region_t *hot = rocsys_region_create("hot");
    rocsys_push_region("solve");
    for (int step = 0; step < 6; step++) {
        sprintf(name, "step %d", step % 2);
        rocsys_push_region(name);
        strcpy(name, "scribbled");
        for (int turn = 0; turn < 30000; turn++) rocsys_region_begin(hot), rocsys_region_end(hot);
        rocsys_pop_region(step % 2 ? "step 1" : "step 0");
    }
    rocsys_region_begin(hot);
    rocsys_region_destroy(hot);
    rocsys_pop_region("hot");
    rocsys_pop_region_n("solver", 5);
    printf("%d\n", rocsys_is_recording());
}

static void misuse(void) {
    CHECK(rocsys_push_region(NULL) == ROCSYS_ERROR && rocsys_pop_region(NULL) == ROCSYS_ERROR);
    CHECK(rocsys_push_region("") == ROCSYS_OK);
    rocsys_region_begin(NULL), rocsys_region_end(NULL), rocsys_region_destroy(NULL);
    rocsys_region_begin(rocsys_region_create(NULL));
    rocsys_counter(NULL, 1), rocsys_mark(NULL), rocsys_annotate_string(NULL, NULL);
    rocsys_annotate_int("stray", 1);
    rocsys_pop_region("never pushed");

    rocsys_push_region("a");
    usleep(20000);
    rocsys_push_region("b");
    usleep(20000);
    rocsys_pop_region("a");
    usleep(20000);
    rocsys_pop_region("b");
    REGION("after", 0);
    rocsys_pop_region("after");
    rocsys_push_region("never popped");
}

static void odd_names(void) {
    static char long_name[20000];
    memset(long_name, 'x', sizeof long_name - 1);
    REGION("quote \" backslash \\ newline \n escape \033[31m é", 0);
    REGION("not UTF-8 \xff", 0);
    REGION(long_name, 0);
}

static void many_names(void) {
    char name[32];
    for (int index = 0; index < 50000; index++) sprintf(name, "%d", index), REGION(name, 0);
}

static void notes(void) {
    char text[] = "multigrid, with a name that takes several slots";
    for (int step = 0; step < 2; step++) {
        rocsys_push_region("solve");
        rocsys_annotate_int("step", step - 1);
        REGION("inner", rocsys_annotate_string("method", text));
        rocsys_annotate_double("residual", 0.5 / (1 + step));
        rocsys_counter("energy", 1.5 * step);
        rocsys_mark("checkpoint");
        rocsys_pop_region("solve");
        text[0] = 'M';
    }
}

static void *in_thread(void *name) {
    REGION(name, 0);
    return NULL;
}

static void on_thread(const char *name) {
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, (void *)name);
    pthread_join(thread, NULL);
}

static void switches(void) {
    rocsys_push_region("open");
    rocsys_stop();
    CHECK(!rocsys_is_recording());
    REGION("stopped", REGION("stopped", on_thread("stopped")));
    rocsys_pop_region("open");
    rocsys_push_region("begun while stopped");
    rocsys_start();
    REGION("started", on_thread("other"));
    rocsys_pop_region("begun while stopped");

    rocsys_stop_thread();
    REGION("stopped", on_thread("other"));
    rocsys_start_thread();
    REGION("started", 0);
}

static int wants_late_regions;

__attribute__((constructor)) static void early(void) {
    if ((wants_late_regions = getenv("EARLY_AND_LATE") != NULL)) REGION("constructor", 0);
}

__attribute__((destructor)) static void late(void) {
    if (wants_late_regions) REGION("destructor", 0);
}

static void lifetime(void) {
    REGION("before", 0);
    CHECK(rocsys_init() == ROCSYS_OK && rocsys_init() == ROCSYS_OK);
    REGION("during", on_thread("other"));
    CHECK(wait(NULL) == -1);
    if (getenv("CRASH")) abort();
    if (wants_late_regions) return;
    rocsys_finalize(), rocsys_finalize();
    REGION("after", 0);
    CHECK(system("ls rocsys-regions-output/*/summary-*.json >/dev/null 2>&1 && echo written; :") == 0);
}

static void failed_init(void) {
    CHECK(rocsys_init() == ROCSYS_ERROR);
    REGION("unrecorded", puts(rocsys_last_error()));
}

static void forks(void) {
    rocsys_push_region("parent");
    pid_t child = fork();
    if (child == 0) REGION("child", 0), rocsys_pop_region("parent"), exit(7);
    int status;
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
    rocsys_pop_region("parent");
}

static volatile long signals;

static void on_signal(int number) {
    REGION("handler", (rocsys_annotate_int("signal", number), signals++));
}

static void signal_storm(void) {
    long turns = 0;
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (; signals < 500; turns++) REGION("loop", 0);
    signal(SIGALRM, SIG_IGN);
    printf("%ld %ld\n", turns, signals);
}

TRACED void leaf(void) { __asm__ volatile("nop; nop; nop; nop; nop"); }
TRACED void begin_phase(void) { CHECK(!rocsys_push_region("phase")); STAY(); }
TRACED void end_phase(void) { CHECK(!rocsys_pop_region("phase")); STAY(); }

TRACED void with_functions(void) {
    REGION("user", leaf());
    begin_phase(), leaf(), end_phase();
    __asm__ volatile("");
}

/* One region in the middle of each fifth of a second, named by its number. */
static void ticks(void) {
    char name[8];
    double start = seconds(CLOCK_MONOTONIC);
    for (int tick = 0; tick < 10; tick++) {
        while (seconds(CLOCK_MONOTONIC) < start + 0.1 + 0.2 * tick) usleep(500);
        sprintf(name, "%d", tick), REGION(name, 0);
    }
}

static void *read_from_thread(void *stopwatch) {
    double value;
    CHECK(rocsys_stopwatch_read(stopwatch, &value, 1) == ROCSYS_ERROR);
    puts(rocsys_last_error());
    return NULL;
}

static void stopwatch(void) {
    CHECK(!rocsys_stopwatch_open("wal_clock", NULL)), puts(rocsys_last_error());
    CHECK(!rocsys_stopwatch_open(NULL, NULL) && rocsys_stopwatch_count(NULL) == 0);
    CHECK(rocsys_stopwatch_restart(NULL) == ROCSYS_ERROR), rocsys_stopwatch_close(NULL);

    rocsys_stopwatch_t *watch = rocsys_stopwatch_open("thread_cpu_clock, wall_clock", NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, read_from_thread, watch), pthread_join(thread, NULL);
    double values[3] = {0, 0, -1};
    spin(0.05), rocsys_stopwatch_restart(watch), spin(0.05), usleep(50000);
    CHECK(rocsys_stopwatch_read(watch, values, 3) == ROCSYS_OK && values[2] == -1);
    CHECK(rocsys_stopwatch_count(watch) == 2 && !rocsys_stopwatch_name(watch, 2));
    for (size_t index = 0; index < 2; index++)
        printf("%s %s %f\n", rocsys_stopwatch_name(watch, index), rocsys_stopwatch_unit(watch, index), values[index]);
    rocsys_stopwatch_close(watch);
}

SCENARIOS(nested, misuse, odd_names, many_names, notes, switches, lifetime, failed_init, forks,
          signal_storm, with_functions, ticks, stopwatch)
