// With -DLIBRARY, an MPI whose handles are small numbers. Otherwise a program for it.
#include <stdio.h>

int MPI_Init(int *count, char ***words);
int MPI_Send(const void *data, int count, int type, int peer, int tag, int communicator);
int MPI_Finalize(void);

#ifdef LIBRARY
int MPI_Init(int *count, char ***words) { return count || words; }
int MPI_Send(const void *data, int count, int type, int peer, int tag, int communicator) {
    return printf("%s %d %d %d %d %d\n", (const char *)data, count, type, peer, tag, communicator) < 0;
}
int MPI_Finalize(void) { return 0; }
#else
int main(void) { return MPI_Init(0, 0) || MPI_Send("text", 1, 2, 3, 4, 5) || MPI_Finalize(); }
#endif
