/* What the mocks of both vendors share: a device that runs each job at once, for a time that it makes
   up, and whose records are delivered later, in reverse, on a thread of their own. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

/* Current runtimes read the environment in this way, to get round any wrapper of getenv. */
static inline const char *from_environ(const char *name) {
    extern char **environ;
    size_t length = strlen(name);
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
    return 0;
}

/* The arguments that each launch and each copy is given. */
#define KERNEL_ADDRESS ((void *)0x1234)
#define TARGET ((void *)0x1000)
#define SOURCE ((void *)0x2000)
enum { SHARED_BYTES = 256, HOST_TO_DEVICE = 1, DEVICE_TO_DEVICE = 3 };

static inline uint64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static inline void on_another_thread(void *(*deliver)(void *), void *data) {
    pthread_t thread;
    pthread_create(&thread, 0, deliver, data);
    pthread_join(thread, 0);
}

/* The interface that the program uses, whichever vendor is behind it. */
void device_start(void);
void device_call(void);
void device_launch(int kernel, int device, int queue, uint64_t ns);
void device_copy(int to_device, uint64_t bytes, uint64_t ns);
