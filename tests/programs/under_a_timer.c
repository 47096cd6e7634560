/* Programs that a timer's signal could harm, or that could stop it. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <threads.h>
#include <ucontext.h>
#include <unistd.h>

#include "scenarios.h"

__attribute__((noipa)) void work(void) { spin(0.3); }

static void *guarded(void) {
    char *memory = mmap(0, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!mprotect(memory + (1 << 16), 1 << 16, PROT_READ | PROT_WRITE));
    return memory + (1 << 16);
}

static void tiny_signal_stack(void) {
    stack_t stack = {.ss_sp = guarded(), .ss_size = 2048}, seen;
    CHECK(!sigaltstack(0, &seen) && seen.ss_flags == SS_DISABLE);
    if (!sigaltstack(&stack, 0)) CHECK(!sigaltstack(0, &seen) && seen.ss_sp == stack.ss_sp);
    work();
}

static void tiny_fiber(void) {
    static ucontext_t fiber, back;
    seconds(CLOCK_THREAD_CPUTIME_ID);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = guarded(), .ss_size = 1024}, fiber.uc_link = &back;
    makecontext(&fiber, work, 0), swapcontext(&back, &fiber);
}

static sigjmp_buf way_out;
static void jump(int signal) { siglongjmp(way_out, 1); }

static void jumps(void) {
    signal(SIGALRM, jump);
    if (!sigsetjmp(way_out, 1)) ualarm(100, 100);
    while (seconds(CLOCK_THREAD_CPUTIME_ID) < 0.5) {}
    ualarm(0, 0);
    work();
}

static volatile int caught;
static void count(int signal) { caught++; }

static void iso_signal(void) { __sysv_signal(SIGURG, count), work(), CHECK(!caught); }

static void *interrupt(void *thread) { return usleep(100000), pthread_kill((pthread_t)thread, SIGURG), NULL; }

static void interrupts_itself(void) {
    pthread_t thread;
    int ends[2];
    sigaction(SIGURG, &(struct sigaction){.sa_handler = count}, 0);
    pthread_create(&thread, 0, interrupt, (void *)pthread_self());
    CHECK(!pipe(ends) && read(ends[0], ends, 1) == -1 && errno == EINTR && caught == 1);
    work();
}

static void *outlive(void *unused) { return usleep(50000), work(), NULL; }

static void main_ends_first(void) {
    pthread_t thread;
    pthread_create(&thread, 0, outlive, 0), pthread_exit(0);
}

static int seven(void *unused) { return work(), 7; }

static void c11_thread(void) {
    thrd_t thread;
    int result;
    CHECK(thrd_create(&thread, seven, 0) == thrd_success && !thrd_join(thread, &result) && result == 7);
}

static void *replace(void *unused) { return work(), execl("/bin/true", "true", NULL), NULL; }

static void exec_from_a_thread(void) {
    pthread_t thread;
    pthread_create(&thread, 0, replace, 0), pause();
}

static void waits_for_the_signal(void) {
    sigset_t urgent, pending;
    sigemptyset(&urgent), sigaddset(&urgent, SIGURG), sigprocmask(SIG_BLOCK, &urgent, 0);
    work();
    CHECK(!sigpending(&pending) && !sigismember(&pending, SIGURG));
    kill(getpid(), SIGURG);
    CHECK(sigtimedwait(&urgent, 0, &(struct timespec){0}) == SIGURG);
}

/* Any signal handler that returns ends this process. */
static void filters_its_calls(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){4, code}));
    work();
}

static void shows_its_timers(void) {
    FILE *timers = fopen("/proc/self/timers", "r");
    for (int byte; (byte = getc(timers)) != EOF;) putchar(byte);
}

SCENARIOS(work, tiny_signal_stack, tiny_fiber, jumps, iso_signal, interrupts_itself, main_ends_first,
          c11_thread, exec_from_a_thread, waits_for_the_signal, filters_its_calls, shows_its_timers)
