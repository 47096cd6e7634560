/* Does nothing, and prints the CPU time that it has taken for that, as the shell's `times` does. */
#include <stdio.h>
#include <time.h>

int main(void) {
    struct timespec spent;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &spent);
    printf("0m%fs\n", spent.tv_sec + spent.tv_nsec / 1e9);
}
