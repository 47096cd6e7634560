/* Handles faults by their address, in functions so short that a patch moves all of them.
 * With -DLIBRARY it is those functions alone, and with -DOPENS it takes them from that library. */
#define _GNU_SOURCE
#ifndef OPENS
__asm__(".intel_syntax noprefix\n"
        ".macro FUNCTION name\n .globl \\name\n .type \\name, @function\n .balign 16\n \\name: .cfi_startproc\n .endm\n"
        ".macro END name\n .cfi_endproc\n .size \\name, . - \\name\n .endm\n"
        "FUNCTION load\n mov eax, [rdi]\n inc eax\n ret\n END load\n"
        "FUNCTION divide\n xor edx, edx\n div edi\n ret\n END divide\n"
        "FUNCTION trap\n ud2\n END trap\n"
        ".balign 16\n .att_syntax");
#endif

#ifndef LIBRARY
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "scenarios.h"

static char *function, *page;
static long offset, reported;
static sigjmp_buf way_out;

static int call(const char *name, void *argument) {
#ifdef OPENS
    function = dlsym(dlopen(OPENS, RTLD_NOW), name);
#else
    function = dlsym(RTLD_DEFAULT, name);
#endif
    return ((int (*)(void *))function)(argument);
}

static void handle(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    offset = (char *)registers[REG_RIP] - function, reported = (char *)info->si_addr - function;
    if (number == SIGILL) siglongjmp(way_out, 1);
    if (number == SIGSEGV && info->si_addr == page)
        mprotect(page, 1, PROT_READ);
    else
        registers[REG_RAX] = 41, registers[REG_RIP] += 2;
}

int main(void) {
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO}, old;
    for (int *number = (int[]){SIGSEGV, SIGFPE, SIGILL, 0}; *number; number++) sigaction(*number, &action, NULL);
    page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    int result = call("load", page);
    printf("tried again at %ld: %d\n", offset, result);
    result = call("load", NULL);
    printf("skipped at %ld: %d\n", offset, result);
    result = call("divide", NULL);
    printf("skipped at %ld, %ld: %d\n", offset, reported, result);
    if (!sigsetjmp(way_out, 1)) call("trap", NULL);
    printf("left at %ld, %ld\n", offset, reported);

    CHECK(!sigaction(SIGSEGV, NULL, &old) && old.sa_sigaction == handle);
    CHECK((void *)signal(SIGFPE, SIG_DFL) == handle);
}
#endif
