/* Uses a mock device. With a number, it launches so many kernels as fast as it can. */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../traced.h"
#include "mock_device.h"

__attribute__((weak)) int hipMalloc(void **, size_t), cuptiActivityRegisterCallbacks(void *, void *);
__attribute__((weak)) void device_fill_and_copy_within(uint64_t bytes, uint64_t ns);
__attribute__((weak)) void *device_allocate(size_t bytes), device_free(void *block);

TRACED void prepare(void) {
    usleep(60000);
    STAY();
}

TRACED void step(void) {
    device_copy(1, 8000000, 1000000);
    usleep(1100);
    device_launch(0, 0, 1, 2000000);
    device_launch(1, 0, 2, 500000);
    usleep(2100);
    STAY();
}

/* It has ended by the time that its records come. */
TRACED void *helper(void *unused) {
    device_launch(1, 1, 1, 500000);
    return unused;
}

static void overlap(void) {
    usleep(200000);
    device_launch(0, 0, 1, 200000000);
    device_launch(1, 0, 2, 100000000);
    device_launch(1, 1, 1, 100000000);
    usleep(400000);
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    /* As the constructors of a program with kernels do. */
    if (strcmp(mode, "forks") == 0 && (hipMalloc(0, 0), fork())) return wait(0) < 0;
    device_start();
    if (strcmp(mode, "forks") == 0) step();
    if (strcmp(mode, "dies") == 0) step(), _exit(0);
    if (strcmp(mode, "profiles") == 0) cuptiActivityRegisterCallbacks(0, 0);
    if (strcmp(mode, "within") == 0) device_fill_and_copy_within(1000, 5000);
    if (strcmp(mode, "allocates") == 0) device_allocate(200000000), device_free(device_allocate(500000000));
    if (strcmp(mode, "environment") == 0) return system("env");
    if (strcmp(mode, "overlap") == 0) overlap();
    for (long left = count > 1 ? atol(mode) : 0; left > 0; left--) device_launch(1, 0, 1, 100);
    for (int turn = 0; turn < 3 && count == 1; turn++) {
        prepare();
        step();
    }
    if (count == 1) on_another_thread(helper, 0);
    puts("done");
}
