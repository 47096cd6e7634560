/* Three lines whose time is in libm, in the kernel and in their own code. It prints the percentage
 * of its CPU time that each took. */
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static volatile double sink = 1.5;
static char buffer[1 << 22];

static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

__attribute__((noipa)) void in_libm(void) {
    for (int turn = 0; turn < 50000; turn++) sink = tgamma(1.5 + turn * 1e-6); /* libm */
}

__attribute__((noipa)) void in_kernel(int zeros) {
    sink = read(zeros, buffer, sizeof buffer); /* kernel */
}

__attribute__((noipa)) void in_itself(void) {
    for (int turn = 0; turn < 500000; turn++) sink = sink * 0.5 + 1; /* itself */
}

int main(void) {
    int zeros = open("/dev/zero", O_RDONLY);
    double start = cpu_ms();
    while (cpu_ms() < start + 300) in_libm();
    double after_libm = cpu_ms();
    while (cpu_ms() < after_libm + 200) in_kernel(zeros);
    double after_kernel = cpu_ms();
    while (cpu_ms() < after_kernel + 100) in_itself();
    double end = cpu_ms();
    printf("%f %f %f\n", 100 * (after_libm - start) / end, 100 * (after_kernel - after_libm) / end,
           100 * (end - after_kernel) / end);
}
