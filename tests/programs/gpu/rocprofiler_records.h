/* The records of rocprofiler-sdk, whose headers no distribution has. -DVERSION is 400 for ROCm 6.2,
   500 for 6.3 and 10000 for 7.0. rocprofiler_layouts.cpp compares this with the real ones. */
#include <stddef.h>
#include <stdint.h>

typedef struct { uint64_t internal, external; } Correlation;
typedef struct {
    uint64_t context, thread;
    Correlation correlation;
#if VERSION >= 10000
    uint64_t ancestor;
#endif
    uint32_t kind, operation, phase;
    void *payload;
} Call;
typedef struct { uint64_t size, agent, queue, kernel, dispatch; uint32_t segments[2], group[3], grid[3]; char rest[56]; } Info;
typedef struct {
    uint64_t size;
    uint32_t kind, operation;
    Correlation correlation;
    uint64_t thread, start, end;
    union {
        struct { uint64_t to, from, bytes; } copy;
        Info info;
    };
} Record;
typedef struct {
    uint64_t size;
    Correlation correlation;
#if VERSION >= 500
    uint64_t start, end;
#endif
    Info info;
} Dispatch;
typedef struct {
    uint64_t id;
    double value;
    uint64_t dispatch, data;
#if VERSION >= 500
    uint64_t agent;
#endif
} Counted;
typedef struct { uint64_t id; const char *name, *description, *block, *expression; uint8_t is_constant : 1; } Counter;
typedef struct { const char *name; size_t size; uint64_t id; } Dimension;
typedef struct { uint32_t category, kind; Record *payload; } Header;
typedef struct { uint64_t size, id; uint32_t type, counts[21]; uint16_t vendor, model; uint32_t location, domain; } Agent;
typedef struct { uint64_t size, kernel, code_object; const char *name; } Symbol;
typedef struct { size_t size; int (*initialize)(void *, void *); void (*finalize)(void *); void *data; } Tool;

enum { HSA_CORE = 1, HSA_AMD, HIP = 5, CODE_OBJECT = 10, KERNEL_SYMBOL = 2, COPY = 10, DISPATCH = 11, ENTER = 1, EXIT };
enum { TRACING = 1, LOSSLESS = 2, GPU = 2, FIRST_VERSION = 1 };
