// Prints how many ranks its process has had MPI translate. Open MPI searches the group for each.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

static int translated;

int PMPI_Group_translate_ranks(MPI_Group from, int count, const int *ranks, MPI_Group to, int *results) {
    translated += count;
    return ((typeof(PMPI_Group_translate_ranks) *)dlsym(RTLD_NEXT, __func__))(from, count, ranks, to, results);
}

__attribute__((destructor)) static void print(void) { printf("%d\n", translated); }
