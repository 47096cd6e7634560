// Frames of many shapes. Each calls `block`, which stands for a system call that waits.
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

volatile int sink, size = 3000;

FUNCTION void block(void) { sink += getppid(); }

FUNCTION void many_arguments(int a, int b, int c, int d, int e, int f, int g, int h, int i) {
    sink += getppid() + a + b + c + d + e + f + g + h + i;
}

FUNCTION void fixed(void) {
    char unused[1500];
    KEEP(unused);
    sink += getppid();
    many_arguments(sink, sink, sink, sink, sink, sink, sink, sink, sink);
    sink++;
}

// Leaves return addresses on the stack, where a later array does not overwrite them.
FUNCTION void litter(int depth) {
    void (*volatile again)(int) = litter;
    if (depth) again(depth - 1);
    sink++;
}

FUNCTION void dynamic(int bytes) {
    litter(5);
    char *unused = alloca(bytes);
    KEEP(unused);
    sink += getppid();
}

FUNCTION void through_dynamic(void) {
    dynamic(size / 100);
    sink++;
}

FUNCTION void realigned(int bytes) {
    _Alignas(64) char aligned[64];
    char variable[bytes];
    KEEP(aligned);
    KEEP(variable);
    sink += getppid();
    many_arguments(sink, sink, sink, sink, sink, sink, sink, sink, sink);
    sink++;
}

FUNCTION void choose(int choice) {
    switch (choice) {
    case 0: sink = 7; break;
    case 1: block(); break;
    case 2: sink += getppid(); break;
    case 3: litter(0); break;
    case 4: sink *= 3; break;
    case 5: sink ^= 9; break;
    }
    sink++;
}

FUNCTION void handler(int number) {
    sink += number;
    block();
    sink++;
}

FUNCTION int compare(const void *a, const void *b) {
    block();
    return *(const int *)a - *(const int *)b;
}

FUNCTION void *work(void *argument) {
    void (*volatile indirect)(int) = dynamic;
    fixed();
    through_dynamic();
    dynamic(size);
    litter(20);
    indirect(size);
    realigned(size);
    choose(size / 1500);
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    int pair[] = {2, 1};
    qsort(pair, 2, sizeof *pair, compare);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    char text[64];
    snprintf(text, sizeof text, "%f %s", 1.0 / size, "text");
    sink += strlen(text);
    return argument;
}

static ucontext_t home, away;

FUNCTION void fiber(void) {
    block();
    exit(0);
}

int main(int argc, char **argv) {
    pthread_t thread;
    if (argc > 1 && strcmp(argv[1], "fiber") == 0) {
        static char stack[1 << 16];
        getcontext(&away);
        away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        makecontext(&away, fiber, 0);
        return swapcontext(&home, &away);
    }
    if (argc > 1) return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL);
    work(NULL);
    return 0;
}
