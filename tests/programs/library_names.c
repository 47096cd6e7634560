/* Prints its id and the names of its libraries, and does so again at each line of its input. */
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static int print(struct dl_phdr_info *library, size_t size, void *unused) {
    return printf(" %s", library->dlpi_name), 0;
}

int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    do printf("%d", getpid()), dl_iterate_phdr(print, NULL), puts(""), fflush(stdout);
    while (getchar() == '\n');
}
