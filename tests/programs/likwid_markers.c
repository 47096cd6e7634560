/* A program for likwid-perfctr, which knows nothing of rocsys. */
#include <likwid-marker.h>
#include <stdio.h>
#include <sys/mman.h>

static void touch(int count) {
    volatile char *pages = mmap(NULL, count * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, count * 4096, MADV_NOHUGEPAGE);
    for (int page = 0; page < count; page++) pages[page * 4096] = 1;
}

int main(void) {
    LIKWID_MARKER_INIT;
#pragma omp parallel num_threads(2)
    {
        LIKWID_MARKER_THREADINIT;
        LIKWID_MARKER_REGISTER("triad");
        for (int round = 0; round < 3; round++) {
            LIKWID_MARKER_START("triad");
            touch(500);
            LIKWID_MARKER_STOP("triad");
        }
    }
    printf("%d\n", likwid_markerStartRegion("last"));
    LIKWID_MARKER_STOP("last");
    LIKWID_MARKER_CLOSE;
}
