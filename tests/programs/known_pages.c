/* Touches as many pages as it is told. */
#include <stdlib.h>
#include <sys/mman.h>

int main(int count, char **words) {
    long pages = atol(words[1]);
    volatile char *memory = mmap(NULL, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * 4096, MADV_NOHUGEPAGE);
    while (pages-- > 0) memory[pages * 4096] = 1;
}
