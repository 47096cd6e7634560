// Preloaded into a tracer, this kills it before its Nth request or write to the program.
#include "common.h"

static void step(void) {
    static int steps;
    if (++steps == atoi(getenv("FATAL_STEP"))) {
        kill(getpid(), SIGKILL);
        for (;;) pause();
    }
}

long ptrace(int request, pid_t thread, void *address, void *data) {
    step();
    return syscall(SYS_ptrace, request, thread, address, data);
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    step();
    return syscall(SYS_pwrite64, file, bytes, count, offset);
}
