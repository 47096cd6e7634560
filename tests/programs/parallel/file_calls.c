// Preloaded, it appends a line to $FILE_CALLS for each use of a name, and for each entry that is listed:
// the rank, the call, whether the name was there, and the name.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((typeof(name) *)dlsym(RTLD_NEXT, #name))

static long logged(const char *call, const char *name, long result) {
    int error = errno, log = syscall(SYS_open, getenv("FILE_CALLS"), O_WRONLY | O_APPEND | O_CREAT, 0666);
    char line[4200];
    int is_missing = result < 0 && error == ENOENT;
    if (name) (void)!write(log, line, snprintf(line, sizeof line, "%s %s %d %s\n", getenv("SLURM_PROCID"), call, !is_missing, name));
    close(log);
    errno = error;
    return result;
}

int open64(const char *name, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    return logged(flags & O_CREAT ? "create" : "look", name, REAL(open64)(name, flags, va_arg(rest, int)));
}

int statx(int at, const char *name, int flags, unsigned mask, struct statx *status) {
    return logged("look", name, REAL(statx)(at, name, flags, mask, status));
}

int mkdir(const char *name, mode_t mode) { return logged("create", name, REAL(mkdir)(name, mode)); }

int rename(const char *old, const char *name) {
    logged("replace", name, access(name, F_OK));
    return REAL(rename)(old, name);
}

struct dirent64 *readdir64(DIR *directory) {
    struct dirent64 *entry = REAL(readdir64)(directory);
    int error = errno;
    char link[40], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", dirfd(directory));
    if (entry && readlink(link, path, sizeof path - 1) > 0) logged("list", path, 0);
    errno = error;
    return entry;
}
