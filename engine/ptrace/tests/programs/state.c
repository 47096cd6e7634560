// Spins with known values in its registers and red zone until its input ends. It has one thread.
#include "common.h"
#include <fcntl.h>
#include <xmmintrin.h>

volatile int is_done, has_avx;
static volatile long queued;
unsigned char vectors_before[16 * 32], vectors_after[16 * 32];
long general_after[14], red_zone_after[16], flags_after;
double float_after;
void spin(void);

#define GENERAL "rax, rbx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15"
#define NUMBERS "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"
__asm__(
    ".intel_syntax noprefix; .text; spin:\n"
    "push rbx; push rbp; push r12; push r13; push r14; push r15\n"
    ".irp n, " NUMBERS "\n mov qword ptr [rsp - 128 + 8 * \\n], 200 + \\n\n"
    "movups xmm\\n, [rip + vectors_before + 32 * \\n]\n .endr\n"
    "cmp dword ptr [rip + has_avx], 0; je 1f\n"
    ".irp n, " NUMBERS "\n vmovups ymm\\n, [rip + vectors_before + 32 * \\n]\n .endr\n"
    "1: .set i, 0\n .irp r, " GENERAL "\n mov \\r, 100 + i\n .set i, i + 1\n .endr\n"
    "fld1; stc; std\n"
    "2: mov ecx, [rip + is_done]; jrcxz 2b\n"
    ".set i, 0\n .irp r, " GENERAL "\n mov [rip + general_after + 8 * i], \\r\n .set i, i + 1\n .endr\n"
    ".irp n, " NUMBERS "\n mov rax, [rsp - 128 + 8 * \\n]; mov [rip + red_zone_after + 8 * \\n], rax\n"
    "movups [rip + vectors_after + 32 * \\n], xmm\\n\n .endr\n"
    "pushfq; pop qword ptr [rip + flags_after]; cld; fstp qword ptr [rip + float_after]\n"
    "cmp dword ptr [rip + has_avx], 0; je 3f\n"
    ".irp n, " NUMBERS "\n vmovups [rip + vectors_after + 32 * \\n], ymm\\n\n .endr\n"
    "3: pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx; ret\n"
    ".att_syntax");

static void finish(int signal) { is_done = signal; }
static void count(int signal) { queued += signal == SIGRTMIN; }

// The argument is how many real-time signals must arrive.
int main(int argc, char **argv) {
    has_avx = __builtin_cpu_supports("avx");
    for (size_t i = 0; i < sizeof vectors_before; i++) vectors_before[i] = i % 251 + 1;
    signal(SIGIO, finish);
    signal(SIGRTMIN, count);
    CHECK(fcntl(0, F_SETOWN, getpid()) == 0 && fcntl(0, F_SETFL, O_ASYNC) == 0);
    static char signal_stack[1 << 16];
    stack_t stack = {signal_stack, 0, sizeof signal_stack};
    CHECK(sigaltstack(&stack, NULL) == 0);
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    _mm_setcsr(0x3f80);
    ready();
    errno = ENOTTY;
    spin();

    CHECK(errno == ENOTTY && _mm_getcsr() == 0x3f80 && float_after == 1);
    CHECK((flags_after & 0x401) == 0x401);
    for (int i = 0; i < 14; i++) CHECK(general_after[i] == 100 + i);
    for (int i = 0; i < 16; i++) {
        CHECK(red_zone_after[i] == 200 + i);
        CHECK(!memcmp(vectors_before + 32 * i, vectors_after + 32 * i, has_avx ? 32 : 16));
    }
    sigprocmask(SIG_SETMASK, NULL, &mask);
    for (int i = 1; i <= SIGRTMAX; i++) CHECK((sigismember(&mask, i) == 1) == (i == SIGUSR1));
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_sp == signal_stack);
    CHECK(queued == (argc > 1 ? atol(argv[1]) : 0));
    return ok();
}
