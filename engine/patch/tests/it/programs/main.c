// Calls the library, and uses what depends on the program's headers and relocations.
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>

// Weak, so that the program links without the library.
__attribute__((weak)) int exercise(void);

static int twice(int value) { return 2 * value; }
static int square(int value) { return value * value; }
int (*table[])(int) = {twice, square};

__thread int per_thread = 7;
char large_bss[64 << 20];

static int holds_code(struct dl_phdr_info *module, size_t size, void *code) {
    int count = 0;
    for (int index = 0; index < module->dlpi_phnum; index++) {
        const ElfW(Phdr) *header = &module->dlpi_phdr[index];
        ElfW(Addr) offset = (ElfW(Addr))code - module->dlpi_addr - header->p_vaddr;
        count += header->p_type == PT_LOAD && offset < header->p_memsz;
    }
    return count;
}

int main(void) {
    large_bss[sizeof large_bss - 1] = 1;
    printf("%d %d %d\n", table[0](per_thread), table[1](per_thread), exercise());
    printf("segments that hold a function: %d\n", dl_iterate_phdr(holds_code, twice));
    return 3;
}
