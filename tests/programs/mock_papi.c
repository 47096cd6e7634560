/* PAPI 6, which does not tell its version, with three events: a thread's, a host's and a level. */
#include <string.h>

enum { VERSION = 6 << 24, INVALID = -1, NO_EVENT = -7, NATIVE = 1 << 30 };

static const char *names[] = {"appio:::READS", "rapl:::PACKAGE_ENERGY:PACKAGE0", "nvml:::GPU:device_0:power"};
static int is_started;
/* Each set has the one event of a component. */
static __thread struct { int event; long long reads; } sets[256];
static __thread int count;

int PAPI_is_initialized(void) { return is_started; }
int PAPI_get_opt(int option, void *result) { return -16; }
int PAPI_library_init(int version) { return version == VERSION ? (is_started = 1, version) : INVALID; }
int PAPI_thread_init(void *id) { return 0; }
int PAPI_register_thread(void) { return 0; }
int PAPI_unregister_thread(void) { return 0; }
const char *PAPI_strerror(int error) { return "refused"; }
int PAPI_num_components(void) { return 0; }
int PAPI_get_event_component(int code) { return code - NATIVE; }
int PAPI_create_eventset(int *set) { return *set = count++, 0; }
int PAPI_add_event(int set, int code) { return sets[set].event = code - NATIVE, 0; }
int PAPI_assign_eventset_component(int set, int component) { return 0; }
int PAPI_enum_cmp_event(int *code, int modifier, int component) { return NO_EVENT; }
int PAPI_get_event_info(int code, void *info) { return NO_EVENT; }
int PAPI_multiplex_init(void) { return 0; }
int PAPI_set_multiplex(int set) { return 0; }
int PAPI_start(int set) { return 0; }
int PAPI_stop(int set, long long *values) { return 0; }
int PAPI_cleanup_eventset(int set) { return 0; }
int PAPI_destroy_eventset(int *set) { return 0; }

int PAPI_event_name_to_code(const char *name, int *code) {
    for (int index = 0; index < 3; index++)
        if (!strcmp(name, names[index])) return *code = NATIVE + index, 0;
    return NO_EVENT;
}

int PAPI_read(int set, long long *values) {
    long long all[] = {++sets[set].reads, 5000, 250};
    return *values = all[sets[set].event], 0;
}
