/* Programs with one planted cause each: `planted NAME` has it, and `planted NAME fixed` does not. It prints
 * the elapsed seconds of its steps, and those of the planted part where that can be timed. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../scenarios.h"
#include "../traced.h"

enum { STEPS = 40 };
static int is_fixed, rank;
static double planted;

#define TIMED(work) do { planted -= seconds(CLOCK_MONOTONIC); work; planted += seconds(CLOCK_MONOTONIC); } while (0)
#define EACH_STEP for (int step = 0; step < STEPS; step++)

/* Each takes the same CPU time on any machine. */
TRACED void culprit(double milliseconds) { spin(milliseconds / 1e3); STAY(); }
TRACED void innocent(double milliseconds) { spin(milliseconds / 1e3); STAY(); }

/* The planted part comes first, so that the last code before a wait is not its cause. */
static inline __attribute__((always_inline)) void uneven(int is_late) { culprit(is_fixed ? 10 : is_late ? 19 : 1), innocent(8); }

/* To the first or the second of the CPUs that the program may use. */
static void bind_to(int place) {
    cpu_set_t all, one;
    memset(&all, -1, sizeof all), memset(&one, 0, sizeof one);
    CHECK(!sched_setaffinity(0, sizeof all, &all) && !sched_getaffinity(0, sizeof all, &all));
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &all) && place-- == 0) CPU_SET(cpu, &one);
    CHECK(!sched_setaffinity(0, sizeof one, &one));
}

#if defined WITH_MPI
#include <mpi.h>
#define WORLD MPI_COMM_WORLD

static void sum(void) { MPI_Allreduce(MPI_IN_PLACE, &(int){0}, 1, MPI_INT, MPI_SUM, WORLD); }
static void imbalance(void) { EACH_STEP uneven(rank), sum(); }
static void moving(void) { EACH_STEP uneven((rank + step) % 2), sum(); }
static void at_the_end(void) { EACH_STEP uneven(rank); }

static void halo(void) {
    EACH_STEP {
        MPI_Request requests[2];
        int in, out = 0;
        uneven((rank + step) % 2);
        MPI_Irecv(&in, 1, MPI_INT, !rank, 0, WORLD, requests), MPI_Isend(&out, 1, MPI_INT, !rank, 0, WORLD, requests + 1);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
}

static void polled(void) {
    EACH_STEP {
        MPI_Request request;
        uneven(rank), MPI_Ibarrier(WORLD, &request);
        for (int is_done = 0; !is_done;) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    }
}

TRACED void consumer(void) { spin(0.01); STAY(); }

static void late(int is_receiver) {
    EACH_STEP {
        int word = 0, is_sender = rank == is_receiver;
        innocent(5);
        if (rank == 0 && !is_fixed) culprit(10);
        if (is_sender) MPI_Ssend(&word, 1, MPI_INT, !rank, 0, WORLD);
        else MPI_Recv(&word, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) consumer();
        else if (is_fixed) culprit(10);
        sum();
    }
}
static void late_sender(void) { late(0); }
static void late_receiver(void) { late(1); }

static void in_turns(void) {
    EACH_STEP {
        int word = 0;
        if (rank == 0) culprit(11), MPI_Send(&word, 1, MPI_INT, 1, 0, WORLD);
        if (rank == 1 || !is_fixed) MPI_Recv(&word, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) consumer();
        if (rank == 1 && !is_fixed) MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD);
    }
}

TRACED void exchange(void) {
    enum { WORDS = 1000 };
    static int out[WORDS], in[WORDS];
    for (int at = 0, count = is_fixed ? WORDS : 1; at < WORDS; at += count)
        MPI_Sendrecv(out + at, count, MPI_INT, !rank, 0, in + at, count, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
}
static void flood(void) { EACH_STEP { innocent(15); TIMED(exchange()); } }
static void placement(void) { bind_to(is_fixed ? rank : 0); EACH_STEP culprit(15), sum(); }
#define ALL imbalance, moving, halo, at_the_end, polled, late_sender, late_receiver, in_turns, flood, placement

#elif defined _OPENMP
#include <omp.h>
#define IN_PARALLEL(work) do { _Pragma("omp parallel num_threads(2)") { work; } } while (0)
#define OWN omp_get_thread_num()

static void imbalance(void) { EACH_STEP IN_PARALLEL(uneven(OWN)); }
static void moving(void) { IN_PARALLEL(EACH_STEP { uneven((OWN + step) % 2); _Pragma("omp barrier") }); }
static void serial(void) { EACH_STEP { culprit(is_fixed ? 0 : 16); IN_PARALLEL(culprit(is_fixed ? 8 : 0); innocent(10)); } }
static void placement(void) { IN_PARALLEL(bind_to(is_fixed ? OWN : 0)); EACH_STEP IN_PARALLEL(culprit(15)); }

static void lock(void) {
    EACH_STEP IN_PARALLEL(innocent(8); culprit(is_fixed ? 10 : 0); _Pragma("omp critical") culprit(is_fixed ? 0 : 10));
}

TRACED void in_pieces(void) {
    static volatile int cells[64];
    for (int left = is_fixed ? 1 : 300; left > 0; left--) IN_PARALLEL(cells[32 * OWN]++);
}
static void granularity(void) { EACH_STEP { IN_PARALLEL(innocent(15)); TIMED(in_pieces()); } }
#define ALL imbalance, moving, serial, placement, lock, granularity

#elif defined WITH_GPU
void device_start(void), device_run(uint64_t ns), mockSynchronize(void), mockMemcpy(uint64_t bytes);

static void idle(void) {
    device_start();
    EACH_STEP culprit(is_fixed ? 0 : 8), device_run(12000000), culprit(is_fixed ? 8 : 0), mockSynchronize();
}

TRACED void upload(void) { for (int left = is_fixed ? 0 : 4; left > 0; left--) mockMemcpy(2000000); }
static void transfer(void) { device_start(); EACH_STEP upload(), device_run(12000000), mockSynchronize(); }
#define ALL idle, transfer

#else
static void on_two_threads(void *(*work)(void *)) {
    pthread_t threads[2];
    for (long own = 0; own < 2; own++) pthread_create(threads + own, 0, work, (void *)own);
    for (int own = 0; own < 2; own++) pthread_join(threads[own], 0);
}

static void *work_unevenly(void *own) { EACH_STEP uneven(own != 0); return 0; }
static void imbalance(void) { on_two_threads(work_unevenly); }

static void *work_on_one_cpu(void *own) { bind_to(is_fixed && own), culprit(600); return 0; }
static void placement(void) { on_two_threads(work_on_one_cpu); }

static void *work_locked(void *own) {
    static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_t *lock = locks + (is_fixed && own);
    EACH_STEP innocent(3), pthread_mutex_lock(lock), culprit(12), pthread_mutex_unlock(lock);
    return 0;
}
static void lock(void) { on_two_threads(work_locked); }

TRACED void touch(void) {
    enum { BYTES = 24 << 20 };
    static char *block;
    if (!block) madvise(block = mmap(0, BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), BYTES, MADV_NOHUGEPAGE);
    for (long at = 0; at < BYTES; at += 4096) block[at] = 1;
    if (!is_fixed) munmap(block, BYTES), block = 0;
}
static void faults(void) { EACH_STEP { innocent(15); TIMED(touch()); } }

TRACED void churn(void) {
    static void *volatile blocks[64];
    for (unsigned turn = 0; turn < (is_fixed ? 64 : 300000); turn++)
        free(blocks[turn % 64]), blocks[turn % 64] = malloc(1100 + turn * 37 % 200);
}
static void allocator(void) { EACH_STEP { innocent(15); TIMED(churn()); } }

TRACED void save(int file) {
    static char text[20000];
    for (int at = 0, count = is_fixed ? sizeof text : 1; at < (int)sizeof text; at += count)
        CHECK(pwrite(file, text + at, count, at) == count);
}
static void io(void) {
    int file = open("saved", O_CREAT | O_WRONLY, 0600);
    EACH_STEP { innocent(15); TIMED(save(file)); }
}

/* It has integers, since a scalar loop over reals would still get a finding. */
#define SMOOTH(name, level)                                                        \
    TRACED __attribute__((optimize(level))) void name(unsigned *to, unsigned *from, int count) { \
        for (int round = 0; round < 8000; round++)                                 \
            for (int at = 1; at < count - 1; at++) to[at] = (from[at - 1] + from[at] + from[at + 1]) / 3; \
    }
SMOOTH(smooth, "O0")
SMOOTH(smooth_quickly, "O2")
static void build(void) {
    static unsigned cells[2][1000];
    EACH_STEP { innocent(5); TIMED((is_fixed ? smooth_quickly : smooth)(cells[0], cells[1], 1000)); }
}
#define ALL imbalance, placement, lock, faults, allocator, io, build
#endif

#define NAMES(...) #__VA_ARGS__
#define NAMES_OF(...) NAMES(__VA_ARGS__)

int main(int count, char **words) {
    void (**scenario)(void) = (void (*[])(void)){ALL};
    char names[] = NAMES_OF(ALL);
    for (char *name = strtok(names, ", "); strcmp(name, words[1]); name = strtok(0, ", ")) scenario++;
    is_fixed = count > 2;
#ifdef WITH_MPI
    MPI_Init(0, 0), MPI_Comm_rank(WORLD, &rank), sum();
#endif
    double start = seconds(CLOCK_MONOTONIC);
    (*scenario)();
    printf("%f %f\n", seconds(CLOCK_MONOTONIC) - start, planted);
#ifdef WITH_MPI
    MPI_Finalize();
#endif
}
