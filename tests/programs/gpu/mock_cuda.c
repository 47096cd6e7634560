/* The driver and CUPTI in one, from NVIDIA's own headers. libcupti.so.13 is a link to it. */
#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "mock_device.h"

typedef union {
    CUpti_ActivityKernel11 kernel;
    CUpti_ActivityMemcpy6 copy;
} Record;

static CUpti_CallbackFunc callback;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_TimestampCallbackFunc timestamp;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Record records[8192];
static uint64_t kinds, domains;
static unsigned count, correlation, dropped;

#define DOES(name, parameters, action) CUptiResult name parameters { action; return CUPTI_SUCCESS; }
DOES(cuptiGetVersion, (uint32_t *version), *version = setting("MOCK_VERSION", CUPTI_API_VERSION))
DOES(cuptiEnableDomain, (uint32_t on, CUpti_SubscriberHandle own, CUpti_CallbackDomain domain), domains |= on << domain)
DOES(cuptiActivityEnable, (CUpti_ActivityKind kind), kinds |= 1ull << kind)
DOES(cuptiActivityRegisterTimestampCallback, (CUpti_TimestampCallbackFunc given), timestamp = given)
DOES(cuptiActivityRegisterCallbacks, (CUpti_BuffersCallbackRequestFunc a, CUpti_BuffersCallbackCompleteFunc b),
     request = a; complete = b)
DOES(cuptiActivityGetNumDroppedRecords, (CUcontext context, uint32_t stream, size_t *number), *number = dropped; dropped = 0)

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *own, CUpti_CallbackFunc given, void *data) {
    if (getenv("MOCK_IS_TOO_NEW")) return CUPTI_ERROR_NOT_INITIALIZED;
    callback = given;
    return getenv("MOCK_IS_TAKEN") ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t length, CUpti_Activity **record) {
    *record = (CUpti_Activity *)(*record ? (uint8_t *)*record + sizeof(Record) : buffer);
    return (uint8_t *)*record < buffer + length ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

static void *deliver(void *unused) {
    uint8_t *buffer;
    size_t size, most;
    request(&buffer, &size, &most);
    for (unsigned index = 0; index < count; index++) ((Record *)buffer)[index] = records[count - 1 - index];
    complete(0, 0, buffer, size, count * sizeof(Record));
    count = 0;
    return unused;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    pthread_mutex_lock(&lock);
    if (flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) on_another_thread(deliver, 0);
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

static _Thread_local void *parameters;

static void tell(CUpti_CallbackDomain domain, int number, const char *name, CUpti_ApiCallbackSite site, unsigned id) {
    CUpti_CallbackData data = {.callbackSite = site, .functionName = name, .correlationId = id,
                               .functionParams = parameters, .functionReturnValue = &(int){0}};
    if (domains >> domain & 1) callback(0, domain, number, &data);
}

CUresult cuDeviceGetCount(int *devices) {
    tell(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount, "cuDeviceGetCount", CUPTI_API_ENTER, 0);
    *devices = 2;
    tell(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount, "cuDeviceGetCount", CUPTI_API_EXIT, 0);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *text, int length, CUdevice device) {
    snprintf(text, length, "0000:%02X:00.0", 0x1a + device + (int)setting("CUDA_VISIBLE_DEVICES", 0));
    return CUDA_SUCCESS;
}

static void keep(CUpti_ActivityKind kind, const Record *record) {
    pthread_mutex_lock(&lock);
    if (kinds >> kind & 1) records[count++] = *record;
    if (count == sizeof records / sizeof *records) on_another_thread(deliver, 0);
    pthread_mutex_unlock(&lock);
}

static uint64_t now(void) { return timestamp ? timestamp() : read_clock(CLOCK_REALTIME); }

CUresult cuDriverGetVersion(int *version) { return *version = setting("MOCK_DRIVER_VERSION", CUDA_VERSION), CUDA_SUCCESS; }

/* How the real driver reads the variable is not known. */
static CUresult initialize(unsigned flags) {
    const char *name = "CUDA_INJECTION64_PATH", *tool = getenv("MOCK_ASKS_GETENV") ? getenv(name) : from_environ(name);
    dropped = setting("MOCK_DROPPED", 0);
    if (tool && !((int (*)(void))dlsym(dlopen(tool, RTLD_NOW), "InitializeInjection"))()) abort();
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) { return initialize(flags); }

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags, CUdriverProcAddressQueryResult *result) {
    *function = strcmp(name, "cuInit") ? 0 : initialize;
    return CUDA_SUCCESS;
}

/* As the runtime does, which links nothing of the driver. */
void device_start(void) {
    typeof(cuGetProcAddress) *find = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
    typeof(cuInit) *start;
    find("cuInit", (void **)&start, CUDA_VERSION, 0, 0);
    start(0);
}

void device_call(void) {
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020, "cudaGetDevice", CUPTI_API_ENTER, 0);
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020, "cudaGetDevice", CUPTI_API_EXIT, 0);
}

void device_launch(int kernel, int device, int queue, uint64_t ns) {
    unsigned id = ++correlation;
    if (id == setting("MOCK_GIVES_UP_AT", 0)) {
        tell(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, 0, 0, 0);
        kinds = domains = 0;
    }
    parameters = &(cudaLaunchKernel_v7000_params){KERNEL_ADDRESS, {4, 2, 1}, {64, 1, 2}, 0, SHARED_BYTES, (void *)(size_t)queue};
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, "cudaLaunchKernel", CUPTI_API_ENTER, id);
    uint64_t start = now() + 5000;
    keep(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, &(Record){.kernel = {
        .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .start = start, .end = start + ns, .deviceId = device,
        .streamId = queue, .correlationId = id, .gridX = 4, .gridY = 2, .gridZ = 1, .blockX = 64, .blockY = 1,
        .blockZ = 2, .name = kernel ? "scale" : "_Z5solvePfi"}});
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, "cudaLaunchKernel", CUPTI_API_EXIT, id);
}

/* When the last work that can be waited for ends. */
static uint64_t busy_until;

static void await_device(void) {
    uint64_t time = now();
    if (busy_until > time) nanosleep(&(struct timespec){0, busy_until - time}, 0);
}

static inline __attribute__((always_inline)) void copy(int to_device, uint64_t bytes, uint64_t ns, int blocks) {
    unsigned id = ++correlation;
    parameters = &(cudaMemcpy_v3020_params){TARGET, SOURCE, bytes, cudaMemcpyHostToDevice};
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaMemcpy_v3020, "cudaMemcpy", CUPTI_API_ENTER, id);
    uint64_t start = now() + 5000;
    keep(CUPTI_ACTIVITY_KIND_MEMCPY, &(Record){.copy = {
        .kind = CUPTI_ACTIVITY_KIND_MEMCPY, .start = start, .end = start + ns, .bytes = bytes, .streamId = 1,
        .copyKind = to_device ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, .correlationId = id}});
    if (blocks) busy_until = start + ns, await_device();
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaMemcpy_v3020, "cudaMemcpy", CUPTI_API_EXIT, id);
}

void device_copy(int to_device, uint64_t bytes, uint64_t ns) { copy(to_device, bytes, ns, 0); }

/* For a program that waits for the device. A copy moves a byte in each nanosecond. */
void device_run(uint64_t ns) {
    device_launch(0, 0, 1, ns);
    busy_until = now() + ns;
}

void mockSynchronize(void) {
    unsigned id = ++correlation, call = CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020;
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, call, "cudaDeviceSynchronize", CUPTI_API_ENTER, id);
    await_device();
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, call, "cudaDeviceSynchronize", CUPTI_API_EXIT, id);
}

void mockMemcpy(uint64_t bytes) { copy(1, bytes, bytes, 1); }

void *device_allocate(size_t bytes) {
    static size_t next = 1ull << 44;
    void *block = (void *)(next += 1ull << 32);
    parameters = &(cudaMalloc_v3020_params){&block, bytes};
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaMalloc_v3020, "cudaMalloc", CUPTI_API_ENTER, 0);
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaMalloc_v3020, "cudaMalloc", CUPTI_API_EXIT, 0);
    return block;
}

void device_free(void *block) {
    parameters = &(cudaFree_v3020_params){block};
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaFree_v3020, "cudaFree", CUPTI_API_ENTER, 0);
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaFree_v3020, "cudaFree", CUPTI_API_EXIT, 0);
}
