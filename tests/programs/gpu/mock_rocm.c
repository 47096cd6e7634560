/* HIP and rocprofiler-sdk in one. */
#include "mock_device.h"
#include "rocprofiler_records.h"

#if VERSION >= 500
#define SERVE_COUNTERS rocprofiler_configure_callback_dispatch_counting_service
#else
#define SERVE_COUNTERS rocprofiler_configure_callback_dispatch_profile_counting_service
#endif
#if VERSION >= 10000
#define CONFIGURE_COUNTERS rocprofiler_create_counter_config
#else
#define CONFIGURE_COUNTERS rocprofiler_create_profile_config
#endif

/* With -DSECOND=0x1001, the second GPU is a partition of the first. */
#ifndef SECOND
#define SECOND 0x1100
#endif

enum { CAPACITY = 8192, OF_INSTANCES = 7 };

static void (*callbacks[32])(Call, void *, void *);
static void (*delivery)(uint64_t, uint64_t, Header **, size_t, void *, uint64_t);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Record records[CAPACITY];
static uint64_t kinds, count, correlation, dropped, is_started, has_table;
static Tool *tool;
/* The processor comes first, and the GPUs are not in the order of their addresses. */
static Agent agents[] = {{sizeof(Agent), 70, 1}, {sizeof(Agent), 72, GPU, .location = SECOND}, {sizeof(Agent), 71, GPU, .location = 0x1000}};

int rocprofiler_create_context(uint64_t *context) { return !(*context = 9); }

int rocprofiler_start_context(uint64_t context) { return !(is_started = context == 9); }

int rocprofiler_query_available_agents(int version, int (*visit)(int, Agent **, size_t, void *), size_t size, void *data) {
    return version != FIRST_VERSION || size > sizeof(Agent) || visit(version, (Agent *[]){agents, agents + 1, agents + 2}, 3, data);
}

int rocprofiler_configure_callback_tracing_service(uint64_t context, int kind, int *some, size_t number, void *callback, void *data) {
    callbacks[kind] = callback;
    return 0;
}

int rocprofiler_query_callback_tracing_kind_operation_name(int kind, int operation, const char **name, uint64_t *length) {
    *name = kind == HSA_CORE ? "hsa_signal_store_relaxed" : operation == 1 ? "hipLaunchKernel" : operation == 2 ? "hipMemcpy" : operation == 5 ? "hipMemset" : "hipGetDevice";
    return 0;
}

int rocprofiler_create_buffer(uint64_t context, size_t size, size_t mark, int policy, void *callback, void *data, uint64_t *buffer) {
    delivery = callback;
    return policy != LOSSLESS || !(*buffer = 3);
}

int rocprofiler_configure_buffer_tracing_service(uint64_t context, int kind, int *some, size_t number, uint64_t buffer) {
    kinds |= 1 << kind;
    return buffer != 3;
}

static void *deliver(void *unused) {
    static Header headers[CAPACITY], *pointers[CAPACITY];
    for (size_t index = 0; index < count; index++) {
        headers[index] = (Header){TRACING, records[index].kind, &records[index]};
        pointers[count - 1 - index] = &headers[index];
    }
    delivery(9, 3, pointers, count, 0, dropped);
    count = dropped = 0;
    return unused;
}

int rocprofiler_flush_buffer(uint64_t buffer) {
    pthread_mutex_lock(&lock);
    on_another_thread(deliver, 0);
    return pthread_mutex_unlock(&lock);
}

/* Each has two engines with two instances. An instance's value is the counter's id times its number from 1. */
static Counter counters[] = {{0, "SE_NUM", "Engines.", .is_constant = 1}, {1, "SQ_WAVES", "Waves sent. To the sequencers."}, {2, "TA_TA_BUSY", "Busy cycles."}};
static void (*choose)(Dispatch, uint64_t *, void *, void *), (*counted)(Dispatch, Counted *, size_t, uint64_t, void *);

int rocprofiler_iterate_agent_supported_counters(uint64_t agent, int (*visit)(uint64_t, uint64_t *, size_t, void *), void *data) {
    return visit(agent, (uint64_t[]){0, 1, 2}, 3, data);
}

int rocprofiler_query_counter_info(uint64_t id, int version, Counter *counter) { return *counter = counters[id], version != FIRST_VERSION; }

int rocprofiler_iterate_counter_dimensions(uint64_t id, int (*visit)(uint64_t, Dimension *, size_t, void *), void *data) {
    return visit(id, (Dimension[]){{"DIMENSION_SHADER_ENGINE", 2, 3}, {"DIMENSION_INSTANCE", 2, OF_INSTANCES}}, 2, data);
}

int rocprofiler_query_record_counter_id(uint64_t id, uint64_t *counter) { return *counter = id / 4, 0; }

int rocprofiler_query_record_dimension_position(uint64_t id, uint64_t dimension, size_t *position) {
    return *position = dimension == OF_INSTANCES ? id % 2 : id / 2 % 2, 0;
}

int CONFIGURE_COUNTERS(uint64_t agent, uint64_t *ids, size_t number, uint64_t *set) {
    while (number--) *set |= 1 << ids[number];
    return setting("MOCK_REFUSES_COUNTERS", 0);
}

int SERVE_COUNTERS(uint64_t context, void *before, void *data, void *after, void *more_data) { return choose = before, counted = after, 0; }

static void run_counters(const Record *record) {
    Dispatch dispatch = {sizeof dispatch, record->correlation, .info = record->info};
    Counted values[12];
    uint64_t set = 0, data = 0, number = 0;
    choose(dispatch, &set, &data, 0);
    for (uint64_t id = 0; id < 12; id++)
        if (set >> id / 4 & 1) values[number++] = (Counted){id, id / 4 * (1 + id % 2)};
#if VERSION >= 500
    dispatch.start = record->start, dispatch.end = record->end;
#endif
    if (set) counted(dispatch, values, number, data, 0);
}

static void tell(int kind, int operation, int phase, uint64_t id, void *payload) {
    Call call = {.correlation = {id}, .kind = kind, .operation = operation, .phase = phase, .payload = payload};
    if (is_started && has_table && callbacks[kind]) callbacks[kind](call, &id, 0);
}

static void finish(void) { tool->finalize(tool->data); }

int rocprofiler_force_configure(Tool *(*configure)(uint32_t, const char *, uint32_t, void *)) {
    struct {
#if VERSION >= 10000
        size_t size;
#endif
        const char *name;
        uint32_t handle;
    } client = {VERSION >= 10000 ? sizeof client : 0};
    if (has_table || getenv("MOCK_IS_TAKEN")) return 16;
    dropped = setting("MOCK_DROPPED", 0);
    tool = configure(setting("MOCK_VERSION", VERSION), "", 0, &client);
    if (tool && (!client.name || strcmp(client.name, "rocsys"))) abort();
    if (tool && tool->initialize(0, tool->data) == 0) atexit(finish);
    return 0;
}

/* For mock_register.c, whose runtime then calls these in place of its own. */
void rocprofiler_set_api_table(void **table) {
    has_table = 1;
    memcpy(table, (void *[]){device_start, device_launch, device_copy}, 3 * sizeof *table);
}

int rocprofiler_register_library_api_table(void **table) {
    if (from_environ("ROCPROFILER_REGISTER_FORCE_LOAD")) rocprofiler_set_api_table(table);
    return 0;
}

/* Any first call offers the runtime to profilers. */
static void register_library(void) {
    static int is_done;
    if (!is_done++ && !has_table) rocprofiler_register_library_api_table((void *[3]){0});
}

const char *hipApiName(uint32_t number) {
    register_library();
    tell(HIP, 3, ENTER, 0, 0);
    tell(HIP, 3, EXIT, 0, 0);
    return "unknown";
}

int hipMalloc(void **memory, size_t bytes) { return register_library(), 0; }

/* Only one route may time the kernels. */
void hipRegisterTracerCallback(void *hook) { abort(); }

void device_start(void) {
    hipMalloc(0, 0);
    tell(CODE_OBJECT, KERNEL_SYMBOL, ENTER, 0, &(Symbol){sizeof(Symbol), 40, 1, "_Z5solvePfi.kd"});
    tell(CODE_OBJECT, KERNEL_SYMBOL, ENTER, 0, &(Symbol){sizeof(Symbol), 41, 1, "scale.kd"});
    tell(CODE_OBJECT, KERNEL_SYMBOL, ENTER, 0, &(Symbol){sizeof(Symbol), 42, 1, "__amd_rocclr_copyBuffer.kd"});
    tell(CODE_OBJECT, KERNEL_SYMBOL, ENTER, 0, &(Symbol){sizeof(Symbol), 43, 1, "__amd_rocclr_fillBufferAligned.kd"});
}

/* The arguments follow their size. */
static void run(int operation, void *arguments, Record record, uint64_t ns) {
    uint64_t id = ++correlation;
    tell(HIP, operation, ENTER, id, arguments);
    /* Work gets the id of the innermost call that is traced. */
    record.correlation.internal = callbacks[HSA_CORE] ? ++correlation : id;
    record.end = ns + (record.start = read_clock(CLOCK_BOOTTIME) + 5000);
    pthread_mutex_lock(&lock);
    if (is_started && has_table && kinds >> record.kind & 1) records[count++] = record;
    if (count == CAPACITY) on_another_thread(deliver, 0);
    pthread_mutex_unlock(&lock);
    if (choose && record.kind == DISPATCH) run_counters(&record);
    tell(HSA_CORE, 4, ENTER, record.correlation.internal, 0);
    tell(HSA_CORE, 4, EXIT, record.correlation.internal, 0);
    tell(HIP, operation, EXIT, id, arguments);
}

void device_call(void) {
    tell(HIP, 3, ENTER, 0, 0);
    tell(HIP, 3, EXIT, 0, 0);
}

static Record dispatch(int kernel, int device, int queue) {
    uint64_t agent = 71 + device + setting("HIP_VISIBLE_DEVICES", 0);
    return (Record){sizeof(Record), DISPATCH, .info = {0, agent, queue, 40 + kernel, .group = {64, 1, 2}, .grid = {256, 2, 2}}};
}

void device_launch(int kernel, int device, int queue, uint64_t ns) {
    struct { uint64_t size; void *function; uint32_t grid[3], block[3]; void **arguments; size_t shared, stream; } arguments = {
        0, KERNEL_ADDRESS, {4, 2, 1}, {64, 1, 2}, 0, SHARED_BYTES, queue};
    run(1, &arguments, dispatch(kernel, device, queue), ns);
}

void device_copy(int to_device, uint64_t bytes, uint64_t ns) {
    uint64_t arguments[] = {0, (uint64_t)TARGET, (uint64_t)SOURCE, bytes, HOST_TO_DEVICE};
    run(2, arguments, (Record){80, COPY, .copy = {70 + to_device, 71 - to_device, bytes}}, ns);
}

/* HIP does both with kernels of its own. */
void device_fill_and_copy_within(uint64_t bytes, uint64_t ns) {
    run(5, (uint64_t[]){0, (uint64_t)TARGET, 7, bytes}, dispatch(3, 0, 1), ns);
    run(2, (uint64_t[]){0, (uint64_t)TARGET, (uint64_t)SOURCE, 2 * bytes, DEVICE_TO_DEVICE}, dispatch(2, 0, 1), ns);
}
