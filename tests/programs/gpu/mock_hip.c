/* A HIP without rocprofiler-sdk. -DMAJOR is 5, 6 or 7. The sizes are those that its hip_prof_api.h and
   prof_protocol.h give in ROCm 5.6 and 5.7, and in 6.0 to 7.1. */
#include <string.h>

#include "mock_device.h"

typedef struct Call {
    uint64_t correlation;
    char arguments[MAJOR == 5 ? 832 : 1512];
    uint64_t times_and_data[2];
    void (*enter)(uint32_t, struct Call *), (*exit)(uint32_t, struct Call *);
} Call;
typedef struct {
    uint32_t domain, kind, operation;
    uint64_t correlation, begin, end;
    int node;
    uint64_t queue;
    union { size_t bytes; const char *name; };
} Record;
enum { WORK = 2, CALL, DISPATCH = 0, COPY, BARRIER };

static int (*hook)(uint32_t, uint32_t, void *);

void hipRegisterTracerCallback(void *given) { hook = given; }

const char *hipApiName(uint32_t number) { return number == 1 ? "hipLaunchKernel" : "hipMemcpy"; }

int hipMalloc(void **memory, size_t bytes) { return 0; }

void hipArray3DGetDescriptor(void) {}
#if MAJOR > 5
void hipGetDevicePropertiesR0600(void) {}
#endif
#if MAJOR > 6
void hipStreamBatchMemOp(void) {}
#endif

void device_start(void) { hipMalloc(0, 0); }

static void *report(void *record) {
    if (hook(WORK, BARRIER, 0) == 0) abort();
    if (hook(WORK, ((Record *)record)->operation, 0) == 0) hook(WORK, ((Record *)record)->operation, record);
    return 0;
}

/* The arguments follow the phase, and are filled in only for a hook that has a function for the entry. */
static void run(int number, const uint64_t arguments[8], Record record, uint64_t ns) {
    Call call;
    if (!hook) return;
    memset(&call, 0xff, sizeof call);
    int is_traced = hook(CALL, number, &call) == 0;
    if (is_traced && call.enter) {
        memcpy(call.arguments + 8, arguments, 8 * sizeof *arguments);
        call.enter(number, &call);
    }
    record.correlation = is_traced ? call.correlation : 0;
    record.end = ns + (record.begin = read_clock(CLOCK_BOOTTIME) + 5000);
    /* The work may be reported before its call returns. */
    on_another_thread(report, &record);
    if (is_traced && call.exit) call.exit(number, &call);
}

void device_launch(int kernel, int device, int queue, uint64_t ns) {
    union { struct { void *function; uint32_t grid[3], block[3]; void *arguments[2]; size_t shared, stream; }; uint64_t words[8]; } given = {
        {KERNEL_ADDRESS, {4, 2, 1}, {64, 1, 2}, {0}, SHARED_BYTES, queue}};
    run(1, given.words, (Record){WORK, 0x11f0, DISPATCH, .node = 1 + device, .queue = queue, .name = kernel ? "scale" : "_Z5solvePfi"}, ns);
}

void device_copy(int to_device, uint64_t bytes, uint64_t ns) {
    run(2, (uint64_t[8]){(uint64_t)TARGET, (uint64_t)SOURCE, bytes, HOST_TO_DEVICE}, (Record){WORK, to_device ? 0x11f4 : 0x11f3, COPY, .node = 1, .queue = 1, .bytes = bytes}, ns);
}
