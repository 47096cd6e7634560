/* Holds known amounts of memory. The first argument chooses how. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define MB 1000000
#define APART __attribute__((noinline, noipa))
#define WRITABLE PROT_READ | PROT_WRITE
#define ANONYMOUS MAP_PRIVATE | MAP_ANONYMOUS

/* The compiler must not drop an allocation, or make it a tail call. */
static inline void *kept(void *block) {
    __asm__ volatile("" : "+r"(block)::"memory");
    return block;
}

APART void *by_malloc(size_t bytes) { return kept(malloc(bytes)); }
APART void *by_calloc(void) { return kept(calloc(2, MB)); }
APART void *by_realloc(void *block, size_t bytes) { return kept(realloc(block, bytes)); }
APART void *by_aligned_alloc(void) { return kept(aligned_alloc(64, 4 * MB)); }
APART void *by_memalign(void) { return kept(memalign(4096, 5 * MB)); }
APART void *by_valloc(void) { return kept(valloc(7 * MB)); }
APART void *by_reallocarray(void) { return kept(reallocarray(0, 8, MB)); }
APART void *by_mmap(size_t bytes, int protection) { return kept(mmap(0, bytes, protection, ANONYMOUS, -1, 0)); }
APART void *by_mremap(void *old, size_t from, size_t to) { return kept(mremap(old, from, to, MREMAP_MAYMOVE)); }
APART void *leak(size_t bytes) { return kept(malloc(bytes)); }
APART void *hog(size_t bytes) { return kept(memset(kept(malloc(bytes)), 1, bytes)); }

APART void *by_posix_memalign(void) {
    void *block;
    return posix_memalign(&block, 64, 6 * MB) ? 0 : kept(block);
}

APART void churn(long turns) {
    for (long turn = 0; turn < turns; turn++) free(kept(malloc(40 + turn % 200)));
}

static void family(void) {
    void *resized = by_realloc(by_malloc(1200000), 3 * MB);
    /* A block that cannot grow stays. */
    if (by_realloc(resized, (size_t)1 << 60)) abort();
    void *blocks[] = {by_malloc(1100000), by_calloc(), resized, by_aligned_alloc(), by_memalign(),
                      by_posix_memalign(), by_valloc(), by_reallocarray()};
    for (int index = 0; index < 8; index++) free(blocks[index]);
    leak(1234567);
}

static void mappings(void) {
    by_mmap(1 << 30, PROT_NONE);
    char *first = by_mmap(16 << 20, WRITABLE);
    munmap(first + (4 << 20), 4 << 20);
    munmap(by_mremap(by_mmap(1 << 20, WRITABLE), 1 << 20, 32 << 20), 32 << 20);
}

APART void **list_of(void **next, long count, size_t bytes) {
    while (count--) {
        void **node = kept(malloc(bytes));
        *node = next, next = node;
    }
    return next;
}

APART void **short_nodes(void **next) { return kept(list_of(next, 100, 48)); }
APART void **long_nodes(void **next) { return kept(list_of(next, 20, 720)); }

/* The short nodes have 48 MB and the long ones 144 MB, amid 300 MB of churn. */
static void small(void) {
    void **list = 0;
    for (int round = 0; round < 10000; round++) list = long_nodes(short_nodes(list)), churn(200);
    for (void **next; list; list = next) next = *list, free(list);
}

static void *_Atomic mailbox;
static pthread_barrier_t barrier;

/* Each frees what others have allocated, so one address goes round all threads. */
APART void *exchange(void *unused) {
    for (int turn = 0; turn < 20000; turn++) free(__atomic_exchange_n((void **)&mailbox, by_malloc(1000), __ATOMIC_SEQ_CST));
    pthread_barrier_wait(&barrier);
    void *block = hog(10 * MB);
    pthread_barrier_wait(&barrier);
    free(block);
    return unused;
}

static void threads(void) {
    pthread_t all[4];
    pthread_barrier_init(&barrier, 0, 4);
    for (int index = 0; index < 4; index++) pthread_create(&all[index], 0, exchange, 0);
    for (int index = 0; index < 4; index++) pthread_join(all[index], 0);
}

static void *churn_for_ever(void *unused) {
    for (;;) churn(1000);
    return unused;
}

/* Another thread is in the allocator at every fork. */
static void forks(void) {
    pthread_t other;
    void *inherited = hog(5 * MB);
    pthread_create(&other, 0, churn_for_ever, 0);
    for (int turn = 0; turn < 10; turn++) {
        if (!fork()) free(inherited), leak(turn == 3 ? 20 * MB : 2 * MB), _exit(0);
        wait(0);
    }
}

static void on_signal(int signal) { leak(2 * MB), kept(0); }
static void in_fiber(void) { hog(3 * MB), kept(0); }

APART void realigned(int count) {
    _Alignas(64) char aligned[64], variable[count];
    kept(aligned), kept(variable), by_malloc(4 * MB), kept(0);
}

APART void recurse(int depth) { depth ? recurse(depth - 1) : (void)by_calloc(), kept(0); }

static void stacks(void) {
    ucontext_t own, fiber;
    signal(SIGUSR1, on_signal), raise(SIGUSR1);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = mmap(0, 65536, WRITABLE, ANONYMOUS | MAP_STACK, -1, 0), .ss_size = 65536};
    fiber.uc_link = &own;
    makecontext(&fiber, in_fiber, 0), swapcontext(&own, &fiber);
    realigned(100), recurse(1000);
}

/* The second library comes to lie where the first was. */
static void plugins(char **paths) {
    for (; *paths; paths++) {
        void *library = dlopen(*paths, RTLD_NOW);
        ((void (*)(void))dlsym(library, "run"))();
        dlclose(library);
    }
    if (chdir("/")) abort();
}

int main(int count, char **words) {
    const char *mode = words[1];
    if (!strcmp(mode, "family")) family();
    if (!strcmp(mode, "mappings")) mappings();
    if (!strcmp(mode, "small")) small();
    if (!strcmp(mode, "threads")) threads();
    if (!strcmp(mode, "forks")) forks();
    if (!strcmp(mode, "stacks")) stacks();
    if (!strcmp(mode, "plugins")) plugins(words + 2);
    if (!strcmp(mode, "churn")) churn(atol(words[2]));
    if (!strcmp(mode, "holds")) free(hog(atol(words[2]) * MB));
    if (!strcmp(mode, "waits")) hog(60 * MB), puts("holding"), fflush(0), pause();
    if (!strcmp(mode, "ranks")) leak(4 * MB), free(hog(atoi(getenv("OMPI_COMM_WORLD_RANK")) == 1 ? 50 * MB : 2 * MB));
    if (!strcmp(mode, "outlives") && !fork()) usleep(400000), leak(9 * MB), _exit(0);
    if (!strcmp(mode, "untouched")) by_mmap(128 << 20, WRITABLE), hog(fork() ? 5 * MB : 20 * MB), wait(0);
    if (!strcmp(mode, "refused")) {
        setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, 1 << 30});
        return !by_malloc(2000L * MB);
    }
    if (!strcmp(mode, "killed")) {
        /* Its peak is elsewhere than what it holds at the end. */
        free(by_malloc(90 * MB)), hog(60 * MB), leak(10 * MB);
        if (count > 2 && system(words[2])) abort();
        kill(getpid(), SIGKILL);
    }
    puts("done");
}
