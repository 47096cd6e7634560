/* A PMU for machines without one, to be preloaded. Each hardware event is opened as a software one, and
 * what is read of it is changed: every encoding has its own rate, and groups that do not fit take turns.
 *
 * MOCK_PMU_ROOT      a directory that stands for / in the paths of PMUs and of the watchdog
 * MOCK_PMU_COUNTERS  how many there are. AMD's event 3 takes two
 * MOCK_PMU_HELD      how many of them another user holds, of which opening an event knows nothing
 * MOCK_PMU_RATES     words CONFIG=RATE, for each nanosecond on a CPU. With a rate of 0 it counts page faults
 * MOCK_PMU_FIXED     every count is that of one second, so that two tools read the same
 * MOCK_PMU_HYBRID    cores of the PMU with type 8 run a quarter of the time, and those of type 4 the rest
 * MOCK_PMU_SOCKETS   events of whole sockets are allowed, and always have the count of one second */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { TURN_NS = 4000000, MAX_MEMBERS = 40, DESCRIPTORS = 1 << 14, SLOTS = 0x400, SMALL_CORES = 8 };

struct group {
    struct group *next;
    int references, members, counters, owner, cpu, kind_of_core;
    bool is_of_socket;
    uint64_t format, first_config, enabled_ns, running_ns;
    struct { double rate, count; uint64_t real; } events[MAX_MEMBERS];
};

static struct group *groups, *led_by[DESCRIPTORS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static long kernel(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
    return number < 0 && number > -4096 ? (errno = -number, -1) : number;
}

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

static struct group *group_of(long descriptor) { return descriptor >= 0 && descriptor < DESCRIPTORS ? led_by[descriptor] : NULL; }

/* The tests have the same function. */
static double rate_of(uint64_t config) {
    for (char *rest = getenv("MOCK_PMU_RATES"); rest && *rest;) {
        uint64_t own = strtoull(rest, &rest, 16);
        double rate = strtod(rest + 1, &rest);
        if (own == config) return rate;
    }
    return 0.1 + config % 997 / 997.0;
}

static long refuse(int error) { return errno = error, -1; }

static long open_event(struct perf_event_attr *given, int pid, int cpu, int leader, long flags) {
    if (given->type == PERF_TYPE_SOFTWARE) return kernel(SYS_perf_event_open, (long)given, pid, cpu, leader, flags, 0);
    struct perf_event_attr own = {0};
    memcpy(&own, given, given->size && given->size < sizeof own ? given->size : sizeof own);
    bool is_generic = own.type == PERF_TYPE_HARDWARE || own.type == PERF_TYPE_HW_CACHE, is_of_socket = pid == -1;
    uint64_t config = is_generic ? (uint32_t)own.config : own.config;
    int counters = !is_generic && (config & 0xf000000ff) == 3 && config >> 8 ? 2 : 1;
    struct group *group = group_of(leader);
    if (is_of_socket && !getenv("MOCK_PMU_SOCKETS")) return refuse(EACCES);
    if (is_of_socket && (own.exclude_kernel || own.exclude_hv)) return refuse(EINVAL);
    if (!is_generic && (config & ~0x700) == 0x8000 && (!group || group->first_config != SLOTS)) return refuse(EINVAL);
    if (group && (group->counters + counters > setting("MOCK_PMU_COUNTERS", 6) || group->members == MAX_MEMBERS)) return refuse(EINVAL);

    int kind_of_core = is_generic && own.config >> 32 ? own.config >> 32 : PERF_TYPE_RAW;
    own.type = PERF_TYPE_SOFTWARE, own.size = sizeof own, own.config1 = own.config2 = 0, own.exclude_kernel = 1;
    own.config = rate_of(config) ? PERF_COUNT_SW_TASK_CLOCK : PERF_COUNT_SW_PAGE_FAULTS;
    long descriptor = kernel(SYS_perf_event_open, (long)&own, is_of_socket ? 0 : pid, is_of_socket ? -1 : cpu, leader, flags, 0);
    if (descriptor < 0) return descriptor;
    pthread_mutex_lock(&lock);
    if (!group) {
        group = led_by[descriptor] = calloc(1, sizeof *group);
        int owner = pid > 0 ? pid : kernel(SYS_gettid, 0, 0, 0, 0, 0, 0);
        *group = (struct group){groups, 1, 0, 0, owner, cpu, kind_of_core, is_of_socket, own.read_format, config};
        groups = group;
    }
    group->counters += counters;
    group->events[group->members++].rate = rate_of(config);
    pthread_mutex_unlock(&lock);
    return descriptor;
}

/* The time up to `ns` that lies in the turns from `first` to `last` of each round. */
static uint64_t in_turns(uint64_t ns, int first, int last, int turns) {
    uint64_t rest = ns % ((uint64_t)turns * TURN_NS), length = (uint64_t)(last - first + 1) * TURN_NS;
    rest = rest < (uint64_t)first * TURN_NS ? 0 : rest - (uint64_t)first * TURN_NS;
    return ns / ((uint64_t)turns * TURN_NS) * length + (rest < length ? rest : length);
}

static uint64_t running_until(const struct group *group, uint64_t ns) {
    int free_counters = setting("MOCK_PMU_COUNTERS", 6) - setting("MOCK_PMU_HELD", 0), turn = 0, turns = 0, wanted = 0;
    if (group->is_of_socket) return ns;
    if (group->counters > free_counters) return 0;
    if (getenv("MOCK_PMU_HYBRID")) return group->kind_of_core == SMALL_CORES ? in_turns(ns, 3, 3, 4) : in_turns(ns, 0, 2, 4);
    for (const struct group *other = groups; other; other = other->next) {
        if (other->references == 0 || other->is_of_socket || other->owner != group->owner || other->cpu != group->cpu) continue;
        if (other == group) turn = turns;
        turns++, wanted += other->counters;
    }
    return wanted <= free_counters || getenv("MOCK_PMU_FIXED") ? ns : in_turns(ns, turn, turn, turns);
}

/* Both tools ask for the two times, which come second and third. */
static void change_answer(struct group *group, uint64_t *words) {
    uint64_t more_ns = words[2] - group->enabled_ns;
    uint64_t counted_ns = running_until(group, words[2]) - running_until(group, group->enabled_ns);
    int stride = 1 + !!(group->format & PERF_FORMAT_ID) + !!(group->format & 16);
    for (int index = 0; index < group->members; index++) {
        uint64_t *count = group->format & PERF_FORMAT_GROUP ? &words[3 + index * stride] : &words[0];
        __auto_type event = &group->events[index];
        if (more_ns) event->count += (event->rate ?: 1) * (*count - event->real) * counted_ns / more_ns;
        event->real = *count;
        *count = getenv("MOCK_PMU_FIXED") || group->is_of_socket ? event->rate * 1e9 : event->count;
    }
    group->enabled_ns = words[2];
    words[2] = group->running_ns += counted_ns;
}

ssize_t read(int descriptor, void *buffer, size_t size) {
    long result = kernel(SYS_read, descriptor, (long)buffer, size, 0, 0, 0);
    if (result >= 24 && group_of(descriptor)) {
        pthread_mutex_lock(&lock);
        change_answer(group_of(descriptor), buffer);
        pthread_mutex_unlock(&lock);
    }
    return result;
}

int close(int descriptor) {
    if (group_of(descriptor)) led_by[descriptor]->references--, led_by[descriptor] = NULL;
    return kernel(SYS_close, descriptor, 0, 0, 0, 0, 0);
}

int fcntl(int descriptor, int command, ...) {
    va_list rest;
    va_start(rest, command);
    long result = kernel(SYS_fcntl, descriptor, command, va_arg(rest, long), 0, 0, 0);
    if (command == F_DUPFD_CLOEXEC && result >= 0 && group_of(descriptor)) (led_by[result] = led_by[descriptor])->references++;
    return result;
}

long syscall(long number, ...) {
    long given[6];
    va_list rest;
    va_start(rest, number);
    for (int index = 0; index < 6; index++) given[index] = va_arg(rest, long);
    if (number == SYS_perf_event_open) return open_event((void *)given[0], given[1], given[2], given[3], given[4]);
    if (number == SYS_read) return read(given[0], (void *)given[1], given[2]);
    if (number == SYS_close) return close(given[0]);
    return kernel(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}

static const char *moved(const char *path, char *room) {
    const char *starts[] = {"/sys/bus/event_source", "/sys/devices/system/cpu/smt", "/proc/sys/kernel/nmi_watchdog"};
    for (int index = 0; index < 3 && path && getenv("MOCK_PMU_ROOT"); index++)
        if (!strncmp(path, starts[index], strlen(starts[index]))) return snprintf(room, PATH_MAX, "%s%s", getenv("MOCK_PMU_ROOT"), path), room;
    return path;
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    return kernel(SYS_open, (long)moved(path, (char[PATH_MAX]){0}), flags, va_arg(rest, long), 0, 0, 0);
}

int statx(int directory, const char *path, int flags, unsigned mask, struct statx *result) {
    const char *volatile may_be_null = path;
    return kernel(SYS_statx, directory, (long)moved(may_be_null, (char[PATH_MAX]){0}), flags, mask, (long)result, 0);
}

DIR *opendir(const char *path) {
    DIR *(*real)(const char *) = dlsym(RTLD_NEXT, "opendir");
    return real(moved(path, (char[PATH_MAX]){0}));
}
