// Keeps its threads in the kind of place that is named.
#include "common.h"
#include <fcntl.h>
#include <link.h>
#include <sys/wait.h>

#define IS(name) (strcmp(argv[1], name) == 0)

volatile long ticks;
__thread volatile long words[3];
long words_offset;
static volatile int is_done;

static void *tick(void *unused) {
    for (; !is_done; ticks++) usleep(200);
    return unused;
}

static void *finish_at_end_of_input(void *unused) {
    await_end_of_input();
    exit(ok());
    return unused;
}

static void wait_in_handler(int signal) {
    ready();
    await_end_of_input();
    is_done = signal;
}

static int wait_in_callback(struct dl_phdr_info *info, size_t size, void *data) {
    wait_in_handler(1);
    return 1;
}

static int nap_in_callback(struct dl_phdr_info *info, size_t size, void *data) {
    return usleep(300) == 0;
}

static void *iterate(void *unused) {
    for (; !is_done; usleep(100)) dl_iterate_phdr(nap_in_callback, NULL);
    return unused;
}

static void *allocate(void *unused) {
    for (unsigned i = 0; !is_done; i++) {
        void *volatile block = malloc(2000 + i % 5000);
        free(block);
    }
    return unused;
}

static void *load(void *unused) {
    for (; !is_done; usleep(100)) CHECK(dlclose(dlopen("libm.so.6", RTLD_NOW)) == 0);
    return unused;
}

static void *check_words(void *barrier) {
    words[0] = words[1] = words[2] = 5;
    if (pthread_barrier_wait(barrier) == PTHREAD_BARRIER_SERIAL_THREAD) ready();
    await_end_of_input();
    CHECK(words[0] == 0 && words[1] == 5 && words[2] == 0);
    return NULL;
}

static void finish(int signal) { is_done = signal; }

// Leaves no idle thread to borrow.
static void ready_without_waiting(void) {
    signal(SIGIO, finish);
    CHECK(fcntl(0, F_SETOWN, getpid()) == 0 && fcntl(0, F_SETFL, O_ASYNC) == 0);
    ready();
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    if (IS("idle")) {
        wait_in_handler(1);
    } else if (IS("ticking")) {
        start(tick);
        wait_in_handler(1);
    } else if (IS("handler")) {
        start(tick);
        signal(SIGUSR1, wait_in_handler);
        raise(SIGUSR1);
    } else if (IS("callback")) {
        start(tick);
        dl_iterate_phdr(wait_in_callback, NULL);
    } else if (IS("malloc")) {
        // glibc locks only once there has been a second thread.
        is_done = 1;
        pthread_join(start(tick), NULL);
        is_done = 0;
        ready_without_waiting();
        allocate(NULL);
    } else if (IS("loader")) {
        pthread_t loader = start(load);
        ready_without_waiting();
        iterate(NULL);
        pthread_join(loader, NULL);
    } else if (IS("copying")) {
        static char buffer[1 << 20];
        int zeros = open("/dev/zero", O_RDONLY), file = fileno(tmpfile());
        ready_without_waiting();
        while (!is_done) CHECK(read(zeros, buffer, sizeof buffer) > 0 && pwrite(file, buffer, sizeof buffer, 0) > 0);
    } else if (IS("zombie")) {
        start(finish_at_end_of_input);
        ready();
        pthread_exit(NULL);
    } else if (IS("words")) {
        pthread_barrier_t barrier;
        pthread_barrier_init(&barrier, NULL, 2);
        words_offset = (char *)words - (char *)pthread_self();
        pthread_t other;
        pthread_create(&other, NULL, check_words, &barrier);
        check_words(&barrier);
        pthread_join(other, NULL);
    } else if (IS("exec")) {
        ready();
        char byte;
        CHECK(read(0, &byte, 1) == 1);
        execl("/proc/self/exe", "places", "idle", NULL);
    }
    CHECK(is_done || IS("words"));
    return ok();
}
