/* Rewrites the files of tools/fake-amdgpu while it runs. */
#include <pthread.h>
#include <unistd.h>

#include "rocsys.h"
#include "scenarios.h"
#include "stamps.h"

#define CARD "/sys/class/drm/card0/device/"

static void put(const char *path, long value) {
    FILE *file = fopen(path, "r+");
    if (!file) return;
    int length = fprintf(file, "%ld\n", value);
    CHECK(!fflush(file) && !ftruncate(fileno(file), length) && !fclose(file));
}

static void set_gpu(long percent, long watts) {
    put(CARD "gpu_busy_percent", percent);
    put(CARD "mem_info_vram_used", percent * 1000000);
    put(CARD "hwmon/hwmon0/temp2_input", percent * 1000);
    put(CARD "hwmon/hwmon0/power1_average", watts * 1000000);
    put(CARD "hwmon/hwmon0/power1_input", watts * 1000000);
}

static void steps(void) {
    set_gpu(10, 100), stamp("step", 0), usleep(100000);
    REGION("idle", usleep(400000));
    /* Or a late poll would spread the step back into the region. */
    usleep(100000);
    set_gpu(90, 300), stamp("step", 0), usleep(100000);
    REGION("busy", usleep(400000));
    REGION("instant", (void)0);
    stamp("step", 0), save_stamps(0);
}

static void *beside(void *unused) { return REGION("second", usleep(400000)), NULL; }

static void two_threads(void) {
    pthread_t thread;
    set_gpu(50, 200), usleep(100000);
    rocsys_push_region("first");
    usleep(400000);
    pthread_create(&thread, 0, beside, 0), pthread_join(thread, 0);
    rocsys_pop_region("first");
}

/* The counters start at 90 J, and wrap around at 100. */
static void draw(int joules) {
    static long used = 90;
    for (int turn = 0; turn < joules / 5; turn++) {
        used += 5;
        put("/sys/class/powercap/intel-rapl:0/energy_uj", used % 100 * 1000000);
        put("/sys/class/powercap/intel-rapl:0:0/energy_uj", used % 100 * 1000000);
        usleep(10000);
    }
}

static void wraps(void) {
    usleep(100000);
    REGION("small", (usleep(50000), draw(50), usleep(50000)));
    REGION("large", (usleep(50000), draw(250), usleep(50000)));
}

SCENARIOS(steps, two_threads, wraps)
