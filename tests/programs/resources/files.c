/* Uses files in known ways. The first argument chooses how. */
#define _GNU_SOURCE
#include <aio.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#define APART __attribute__((noinline, noipa))
#define CHECK(condition) ((condition) ? (void)0 : abort())

static char data[4 << 20];

static int create(const char *path) { return open(path, O_RDWR | O_CREAT | O_TRUNC, 0600); }

APART void put(int file, size_t bytes) { CHECK(write(file, data, bytes) == bytes); }
APART void first_caller(int file) { put(file, 10); __asm__ volatile(""); }
APART void second_caller(int file) { put(file, 20); __asm__ volatile(""); }

static void calls(void) {
    struct stat status;
    int file = create("posix.bin");
    put(file, 2 << 20), put(file, 50);
    CHECK(writev(file, (struct iovec[]){{data, 300}, {data, 200}}, 2) == 500);
    CHECK(pwrite(file, data, 5000, 100) == 5000 && !fsync(file) && !fstat(file, &status));
    CHECK(lseek(file, 0, SEEK_SET) == 0 && read(file, data, 1000) == 1000 && read(file, data, 1000) == 1000);
    CHECK(mmap(0, 8192, PROT_READ, MAP_SHARED, file, 0) != MAP_FAILED);
    int copy = create("copy.bin");
    CHECK(sendfile(copy, file, 0, 700) == 700 && copy_file_range(file, 0, copy, 0, 800, 0) == 800);
    struct aiocb request = {.aio_fildes = copy, .aio_buf = data, .aio_nbytes = 900, .aio_offset = 1500};
    CHECK(!aio_write(&request) && !aio_suspend((const struct aiocb *[]){&request}, 1, 0) && aio_return(&request) == 900);
    close(file), close(copy);

    FILE *text = fopen("stdio.txt", "w+");
    for (int line = 0; line < 5000; line++) fprintf(text, "line %5d\n", line);
    rewind(text);
    while (fgets(data, 100, text)) {}
    fclose(text);
    text = fopen("wide.txt", "w");
    fwprintf(text, L"%d\n", 12345), fclose(text);
    CHECK(open("missing/file", O_RDONLY) < 0 && errno == ENOENT && stat((char *)8, &status) < 0 && errno == EFAULT);
}

static void others(void) {
    int file = create("locked");
    put(file, 100);
    CHECK(!fcntl(file, F_SETLKW, &(struct flock){F_WRLCK}) && !flock(file, LOCK_EX) && fcntl(file, F_GETFL) >= 0);
    CHECK(!msync(mmap(0, 100, PROT_WRITE, MAP_SHARED, file, 0), 100, MS_SYNC));
    DIR *listing = opendir("/usr/share/lammps");
    while (readdir(listing)) {}
    CHECK(!mkfifo("pipe", 0600));
    put(open("pipe", O_RDWR), 10);
}

static void *append(void *file) {
    for (int turn = 0; turn < 5000; turn++) first_caller(*(int *)file), second_caller(*(int *)file);
    return 0;
}

static void descriptors(void) {
    int one = create("one"), two = create("two"), copy = dup(one), ends[2];
    put(copy, 1), dup2(two, copy), put(copy, 20), close(copy);
    /* The number that was a file's is now a pipe's, and then another file's. */
    CHECK(!pipe(ends) && ends[0] == copy), put(ends[1], 7), CHECK(read(ends[0], data, 7) == 7);
    close(ends[0]), CHECK(fcntl(one, F_DUPFD, 0) == copy), put(copy, 300);
    CHECK(!mkdir("below", 0700) && !chdir("below"));
    put(create("one"), 4000), put(one, 50000);
    if (!fork()) put(two, 600000), _exit(0);
    wait(0);
    if (!vfork()) dup2(two, one), _exit(0);
    wait(0), put(one, 2000000);
    pthread_t threads[3];
    int shared = create("shared");
    for (int index = 0; index < 3; index++) pthread_create(&threads[index], 0, append, &shared);
    for (int index = 0; index < 3; index++) pthread_join(threads[index], 0);
}

static int of_handler;
static volatile int ticks;
static void on_alarm(int signal) { put(of_handler, 1), ticks++; }

static void signals(void) {
    int file = create("main"), writes = 0;
    of_handler = create("handler");
    signal(SIGALRM, on_alarm), setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, 0);
    for (; ticks < 1000; writes++) put(file, 1);
    signal(SIGALRM, SIG_IGN);
    printf("%d %d\n", writes, ticks);
}

static void many(int count) {
    CHECK(!mkdir("many", 0700));
    for (int index = 0; index < count; index++) {
        int file = create((sprintf(data, "many/%d", index), data));
        put(file, 3), close(file), unlink(data);
    }
}

static int goes_on(void) {
    static clock_t start;
    if (!start) start = clock();
    return clock() - start < CLOCKS_PER_SEC / 2;
}

APART void log_lines(void) {
    for (int file = create("log"); goes_on(); lseek(file, 0, SEEK_SET))
        for (int turn = 0; turn < 1000; turn++) CHECK(write(file, data, 16) == 16);
}

APART void poll_files(void) {
    struct stat status;
    for (close(create("flag")); goes_on();)
        for (int turn = 0; turn < 100; turn++) close(open("flag", O_RDONLY)), stat("flag", &status);
}

APART void dump(void) {
    for (int file = create("dump"); goes_on();) CHECK(pwrite(file, data, sizeof data, 0) == sizeof data);
}

int main(int count, char **words) {
    const char *mode = words[1], *rank = getenv("OMPI_COMM_WORLD_RANK");
    if (!strcmp(mode, "calls")) calls();
    if (!strcmp(mode, "descriptors")) descriptors();
    if (!strcmp(mode, "others")) others();
    if (!strcmp(mode, "signals")) signals();
    if (!strcmp(mode, "many")) many(atoi(words[2]));
    if (!strcmp(mode, "named")) put(create(words[2]), sizeof data);
    if (!strcmp(mode, "small")) log_lines();
    if (!strcmp(mode, "metadata")) poll_files();
    if (!strcmp(mode, "large")) dump();
    if (!strcmp(mode, "funnel")) atoi(rank) == 1 ? dump() : put(create("other"), 1000);
}
