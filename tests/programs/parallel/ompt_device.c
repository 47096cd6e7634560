// Stands in for an OpenMP runtime with a device, and tells its tool of one offloaded region.
#include <dlfcn.h>
#include <omp-tools.h>
#include <string.h>

static ompt_callback_t callbacks[64];

static ompt_set_result_t set_callback(ompt_callbacks_t event, ompt_callback_t callback) {
    callbacks[event] = callback;
    return ompt_set_always;
}

static ompt_interface_fn_t look_up(const char *name) {
    return strcmp(name, "ompt_set_callback") == 0 ? (ompt_interface_fn_t)set_callback : 0;
}

#define TELL(event, ...) ((ompt_callback_##event##_t)callbacks[ompt_callback_##event])(__VA_ARGS__)

__attribute__((noinline)) static void offload(void) {
    void *code = __builtin_return_address(0);
    ompt_data_t task = {0};
    TELL(device_initialize, 0, "mock", 0, look_up, 0);
    TELL(target, ompt_target, ompt_scope_begin, 0, &task, 1, code);
    TELL(target_data_op, 1, 2, ompt_target_data_transfer_to_device, 0, 1, 0, 0, 4096, code);
    TELL(target_submit, 1, 3, 8);
    TELL(target, ompt_target, ompt_scope_end, 0, &task, 1, code);
    TELL(target, ompt_target_update_nowait, ompt_scope_begin, 0, &task, 4, code);
    TELL(target, ompt_target_update_nowait, ompt_scope_end, 0, &task, 4, code);
}

int main(void) {
    ompt_start_tool_result_t *(*start)(unsigned, const char *) = dlsym(RTLD_DEFAULT, "ompt_start_tool");
    ompt_start_tool_result_t *tool = start(201811, "mock");
    tool->initialize(look_up, 1, &tool->tool_data);
    offload();
    tool->finalize(&tool->tool_data);
}
