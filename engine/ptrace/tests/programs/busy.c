// Threads that compute, come and go, take signals and spawn, and check every result.
#include "common.h"
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#define APART __attribute__((noinline))

// Its exits are too short for a long jump, and no padding follows them.
long cramped(long);
// Its entry is patched with a jump that lies across the edge of a page.
long astride(long);
// Its read, which is never moved, starts again right after the short jump at its entry.
long read_by_window(int file, char *byte, long count);
// Its load faults, so the handler returns into those bytes.
long fault_in_window(volatile char *page);
__asm__(
    ".intel_syntax noprefix; .text\n"
    ".macro begin name; .globl \\name; .type \\name, @function; \\name: .cfi_startproc; .endm\n"
    ".macro finish name; .cfi_endproc; .size \\name, . - \\name; .endm\n"
    ".p2align 4; begin cramped\n"
    "mov rax, rdi; add rax, 1000; xor rax, 1000000; and eax, 0x7fffffff; test al, 1; jz 1f\n"
    "push rax; push rax; push rax; call astride; pop rcx; pop rcx; pop rcx; ret\n"
    "1: push rax; call astride; pop rcx; ret\n"
    "finish cramped\n"
    "begin read_by_window; xor eax, eax; syscall; add rax, 1000; ret; finish read_by_window\n"
    ".p2align 4; begin fault_in_window\n"
    "xor eax, eax; mov al, [rdi]; add rax, 1000; ret; finish fault_in_window\n"
    ".p2align 12; .skip 4094, 0xcc; begin astride\n"
    "push rbx; mov rbx, rdi; lea rax, [rbx + rbx * 2 + 1000]; pop rbx; ret; finish astride\n"
    ".att_syntax");

static volatile int is_done;
static unsigned long expected;
volatile long rounds;

APART static unsigned long fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

APART static unsigned long choose(unsigned long x) {
    switch (x % 7) {
    case 0: return x + 1;
    case 1: return cramped(x);
    case 2: return x * x;
    case 3: return fibonacci(x % 9);
    case 4: return astride(x) ^ 5;
    case 5: return x >> 3;
    default: return cramped(x + 1) + 1;
    }
}

APART static double blend(double a, double b) { return a > b ? a - b : a * 0.5 + b; }

APART static void leave(jmp_buf *place) { longjmp(*place, 1); }

APART static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }

APART static unsigned long compute(void) {
    volatile unsigned long sum = 0;
    int numbers[32];
    for (int i = 0; i < 32; i++) numbers[i] = (sum += choose(sum + i) + blend(i, 9)) % 1000;
    qsort(numbers, 32, sizeof *numbers, compare);
    jmp_buf place;
    if (!setjmp(place)) leave(&place);
    return sum + numbers[9];
}

static void on_timer(int signal) { CHECK(compute() == expected); }

static void *work(void *unused) {
    for (; !is_done; rounds++) CHECK(compute() == expected);
    return unused;
}

static void *work_briefly(void *unused) {
    CHECK(compute() == expected);
    return unused;
}

static void *come_and_go(void *unused) {
    for (int round = 0; !is_done; round++) {
        pthread_t first = start(work_briefly), second = start(work_briefly);
        CHECK(pthread_join(first, NULL) == 0 && pthread_join(second, NULL) == 0);
        if (round % 16) continue;
        int status;
        pid_t child = vfork();
        if (child == 0) _exit(compute() != expected);
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    return unused;
}

static char *page;
static volatile int is_in_handler;

static void on_fault(int signal) {
    is_in_handler = 1;
    await_end_of_input();
    mprotect(page, 1, PROT_READ);
}

static void *fault(void *unused) {
    static char signal_stack[1 << 16];
    CHECK(sigaltstack(&(stack_t){signal_stack, 0, sizeof signal_stack}, NULL) == 0);
    CHECK(fault_in_window(page) == 1000);
    return unused;
}

int main(void) {
    expected = compute();
    page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK | SA_RESETHAND}, NULL);
    pthread_t faulting = start(fault);
    while (!is_in_handler) usleep(100);

    signal(SIGPROF, on_timer);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    pthread_t threads[] = {faulting, start(work), start(work), start(come_and_go)};
    ready();
    char byte;
    CHECK(read_by_window(0, &byte, 1) == 1000);
    is_done = 1;
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    return ok();
}
