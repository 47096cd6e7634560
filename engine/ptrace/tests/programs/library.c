// What the tests load in place of the guest.
#include "common.h"
#include <poll.h>
#include <sys/mman.h>

long digits(long a, long b, long c, long d) { return a * 1000 + b * 100 + c * 10 + d; }

void *address_of_digits(void) { return digits; }

long thread_id(void) { return syscall(SYS_gettid); }

long nap(void) { return usleep(100); }

// Spoils all that a function may, and more.
long clobber(void) {
    if (__builtin_cpu_supports("avx")) __asm__ volatile("vzeroall");
    unsigned rounding = 0x7f80;
    __asm__ volatile("ldmxcsr %0; fninit" : : "m"(rounding));
    volatile char stack[4096];
    for (size_t i = 0; i < sizeof stack; i++) stack[i] = 0;
    poll(NULL, 0, 1);
    errno = EDOM;
    return 7;
}

// Takes the locks of the allocator and of the loader.
long take_locks(void) {
    void *volatile block = malloc(5000);
    free(block);
    void *library = dlopen("libm.so.6", RTLD_NOW);
    return library && dlclose(library) == 0;
}

long queue_signals(long count) {
    for (long i = 0; i < count; i++) CHECK(pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){0}) == 0);
    return count;
}

// Returns once another thread has changed the word.
long await_change(volatile long *word) {
    for (long before = *word; *word == before;) poll(NULL, 0, 1);
    return 1;
}

void quit(void) { _exit(3); }

// Room for stubs within reach of an address.
void *map_near(char *address, size_t size) {
    for (long step = -32; step < 32; step++) {
        void *room = mmap(address + (step << 24), size, PROT_READ | PROT_WRITE | PROT_EXEC,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        if (room != MAP_FAILED && room) return room;
    }
    return NULL;
}
