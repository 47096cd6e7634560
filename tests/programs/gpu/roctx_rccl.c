/* With -DLIBRARY, a stand-in for ROCTx and RCCL. Otherwise a program for them. */
#include <stddef.h>
#include <stdint.h>

int roctxRangePushA(const char *), roctxRangePop(void);
uint64_t roctxRangeStartA(const char *);
void roctxRangeStop(uint64_t);
int ncclAllReduce(const void *, void *, size_t count, int type, int operation, void *communicator, void *stream);
int ncclSend(const void *, size_t count, int type, int peer, void *communicator, void *stream);
int ncclAllGather(const void *, void *, size_t count, int type, void *communicator, void *stream);
int ncclAlltoAll(const void *, void *, size_t count, int type, void *communicator, void *stream);
int roctxProfilerPause(uint64_t thread), roctxProfilerResume(uint64_t thread);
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
int ncclCommCount(void *communicator, int *ranks) { return *ranks = 4, 0; }
int ncclAllGather(const void *from, void *to, size_t count, int type, void *communicator, void *stream) { return 0; }
int ncclAlltoAll(const void *from, void *to, size_t count, int type, void *communicator, void *stream) {
    for (int peer = 0; peer < 4; peer++) ncclSend(from, count, type, peer, communicator, stream);
    return 0;
}
int roctxProfilerPause(uint64_t thread) { return 0; }
int roctxProfilerResume(uint64_t thread) { return 0; }
#else
int main(int count, char **words) {
    enum { HALF = 6, DOUBLE = 8 };
    if (count > 1)
        return ncclAllGather(0, 0, 10, DOUBLE, 0, 0) || roctxProfilerPause(0) || ncclSend(0, 5, HALF, 1, 0, 0) ||
               roctxProfilerResume(0) || ncclAlltoAll(0, 0, 3, HALF, 0, 0);
    uint64_t id = roctxRangeStartA("whole");
    int failed = ncclCommInitRank(0, 4, (Id){{1, [127] = 2}}, 3) || roctxRangePushA("exchange") != 3 || ncclAllReduce(0, 0, 100, DOUBLE, 0, 0, (void *)77) ||
                 ncclSend(0, 5, HALF, 1, 0, 0) || roctxRangePop() != 3;
    roctxRangeStop(id);
    return failed;
}
#endif
