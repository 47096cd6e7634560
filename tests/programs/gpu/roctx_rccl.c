/* With -DLIBRARY, a stand-in for ROCTx and RCCL. Otherwise a program for them. */
#include <stddef.h>
#include <stdint.h>

int roctxRangePushA(const char *), roctxRangePop(void);
uint64_t roctxRangeStartA(const char *);
void roctxRangeStop(uint64_t);
int ncclAllReduce(const void *, void *, size_t count, int type, int operation, void *communicator, void *stream);
int ncclSend(const void *, size_t count, int type, int peer, void *communicator, void *stream);
typedef struct { char bytes[128]; } Id;
int ncclCommInitRank(void **communicator, int ranks, Id id, int rank);

#ifdef LIBRARY
int ncclCommInitRank(void **communicator, int ranks, Id id, int rank) { return id.bytes[0] + id.bytes[127] != rank; }
int roctxRangePushA(const char *name) { return 3; }
int roctxRangePop(void) { return 3; }
uint64_t roctxRangeStartA(const char *name) { return 0; }
void roctxRangeStop(uint64_t id) {}
int ncclAllReduce(const void *from, void *to, size_t count, int type, int operation, void *communicator, void *stream) {
    return stream != (void *)77;
}
int ncclSend(const void *from, size_t count, int type, int peer, void *communicator, void *stream) { return 0; }
#else
int main(void) {
    enum { HALF = 6, DOUBLE = 8 };
    uint64_t id = roctxRangeStartA("whole");
    int failed = ncclCommInitRank(0, 4, (Id){{1, [127] = 2}}, 3) || roctxRangePushA("exchange") != 3 || ncclAllReduce(0, 0, 100, DOUBLE, 0, 0, (void *)77) ||
                 ncclSend(0, 5, HALF, 1, 0, 0) || roctxRangePop() != 3;
    roctxRangeStop(id);
    return failed;
}
#endif
