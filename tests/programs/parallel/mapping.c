/* Maps memory after MPI has put its hooks on mmap, and tells whose code dlsym gives for that. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <sys/mman.h>

__attribute__((noinline)) static void map_twice(void) {
    for (int turn = 0; turn < 2; turn++)
        if (munmap(mmap(0, 200 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 200 << 20))
            perror("munmap");
    __asm__ volatile("");
}

int main(void) {
    Dl_info info;
    MPI_Init(0, 0);
    dladdr(dlsym(dlopen("libc.so.6", RTLD_NOW), "munmap"), &info);
    puts(info.dli_fname);
    dladdr(dlsym(RTLD_DEFAULT, "munmap"), &info);
    puts(info.dli_fname);
    map_twice();
    MPI_Finalize();
}
