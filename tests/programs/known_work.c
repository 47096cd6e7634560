/* Regions that each do a known amount of one kind of work. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <rocsys.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <netinet/in.h>
#include <unistd.h>

#include "scenarios.h"
#include "traced.h"

enum { PAGE = 4096, PAGES = 4000, BYTES = 1 << 20 };

static char buffer[BYTES] __attribute__((aligned(PAGE)));
static void *volatile kept;

static char *reserve(void) {
    char *pages = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, PAGES * PAGE, MADV_NOHUGEPAGE);
    return pages;
}

TRACED void touch(volatile char *pages, int count) {
    for (int page = 0; page < count; page++) pages[page * PAGE] = 1;
}

TRACED void nap(int times, int microseconds) {
    while (times-- > 0) usleep(microseconds);
}

static void in_kernel(double duration) {
    int zeros = open("/dev/zero", O_RDONLY);
    double end = seconds(CLOCK_THREAD_CPUTIME_ID) + duration;
    while (seconds(CLOCK_THREAD_CPUTIME_ID) < end) CHECK(read(zeros, buffer, BYTES) > 0);
}

static void timing(void) {
    REGION("spin", spin(0.2));
    REGION("nap", nap(20, 10000));
    REGION("kernel", in_kernel(0.2));
}

static void memory(void) {
    char *pages;
    REGION("reserve", pages = reserve());
    REGION("touch", touch(pages, PAGES));
    REGION("release", munmap(pages, PAGES * PAGE));
    REGION("allocate", (kept = malloc(1000), kept = realloc(kept, 3000), kept = calloc(50, 100)));
}

/* It rests at both ends, so that polls see them, and prints its seconds in each mode. */
static void grows(void) {
    struct rusage usage;
    usleep(100000);
    char *blocks[12];
    for (int turn = 0; turn < 12; turn++) touch(blocks[turn] = reserve(), PAGES);
    spin(0.2);
    /* Or the last poll may find the kernel freeing them, after the times were printed. */
    for (int turn = 0; turn < 12; turn++) munmap(blocks[turn], PAGES * PAGE);
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld.%06ld %ld.%06ld\n", usage.ru_utime.tv_sec, usage.ru_utime.tv_usec, usage.ru_stime.tv_sec, usage.ru_stime.tv_usec);
    usleep(100000);
}

static void files(void) {
    int file = open("data", O_RDWR | O_CREAT, 0600);
    memset(buffer, 1, BYTES);
    REGION("write", (CHECK(write(file, buffer, BYTES) == BYTES), fsync(file)));
    REGION("read cached", CHECK(pread(file, buffer, BYTES, 0) == BYTES));
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    REGION("read cold", CHECK(pread(file, buffer, BYTES, 0) == BYTES));
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    volatile char *pages = mmap(NULL, BYTES, PROT_READ, MAP_SHARED, file, 0);
    madvise((void *)pages, BYTES, MADV_RANDOM);
    rocsys_push_region("fault");
    for (int page = 0; page < 100; page++) CHECK(pages[page * PAGE] == 1);
    rocsys_pop_region("fault");
    REGION("idle", REGION("inner", 0));
}

static void network(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int own = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK(!bind(own, (void *)&address, length) && !getsockname(own, (void *)&address, &length));
    rocsys_push_region("send");
    for (int packet = 0; packet < 50; packet++)
        CHECK(sendto(own, buffer, 1000, 0, (void *)&address, length) == 1000);
    rocsys_pop_region("send");
}

static void *work(void *pages) {
    int null = open("/dev/null", O_WRONLY);
    REGION("worker", (touch(pages, PAGES), spin(0.2), CHECK(write(null, buffer, BYTES)), kept = malloc(BYTES)));
    return NULL;
}

static void threads(void) {
    pthread_t workers[2];
    rocsys_push_region("waiter");
    for (int index = 0; index < 2; index++) pthread_create(&workers[index], NULL, work, reserve());
    for (int index = 0; index < 2; index++) pthread_join(workers[index], NULL);
    rocsys_pop_region("waiter");
}

/* Both threads have one CPU, so each is preempted. */
static void crowded(void) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    CHECK(!sched_setaffinity(0, sizeof one, &one));
    threads();
}

TRACED void outer(char *pages) {
    touch(pages, 100);
    touch(pages + 100 * PAGE, 200);
    for (int page = 300; page < 350; page++) ((volatile char *)pages)[page * PAGE] = 1;
}

static void functions(void) {
    errno = EDOM;
    outer(reserve());
    CHECK(errno == EDOM);
}

/* A known number of instructions: two in each turn. */
static void instructions(void) {
    long turns = 50000000;
    rocsys_push_region("loop");
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns));
    rocsys_pop_region("loop");
}

static void closes_descriptors(void) {
    REGION("before", touch(reserve(), 100));
    closefrom(3);
    for (int count = 0; count < 100; count++) CHECK(open("/dev/zero", O_RDONLY) == 3 + count);
    REGION("after", touch(reserve(), 100));
}

SCENARIOS(timing, memory, grows, files, network, threads, crowded, functions, instructions, closes_descriptors)
