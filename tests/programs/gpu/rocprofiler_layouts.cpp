/* Compiles only if the mock's records are those of the installed rocprofiler-sdk. */
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/rocprofiler.h>

#define VERSION (10000 * ROCPROFILER_VERSION_MAJOR + 100 * ROCPROFILER_VERSION_MINOR)
#include "rocprofiler_records.h"

#define FIELD(mock, own, type, field) static_assert(offsetof(mock, own) == offsetof(rocprofiler_##type, field))
#define VALUE(own, name) static_assert(int(own) == int(ROCPROFILER_##name))

FIELD(Call, correlation, callback_tracing_record_t, correlation_id.internal);
FIELD(Call, kind, callback_tracing_record_t, kind);
FIELD(Call, operation, callback_tracing_record_t, operation);
FIELD(Call, phase, callback_tracing_record_t, phase);
FIELD(Call, payload, callback_tracing_record_t, payload);
FIELD(Record, correlation, buffer_tracing_kernel_dispatch_record_t, correlation_id.internal);
FIELD(Record, start, buffer_tracing_kernel_dispatch_record_t, start_timestamp);
FIELD(Record, end, buffer_tracing_kernel_dispatch_record_t, end_timestamp);
FIELD(Record, info, buffer_tracing_kernel_dispatch_record_t, dispatch_info);
FIELD(Record, correlation, buffer_tracing_memory_copy_record_t, correlation_id.internal);
FIELD(Record, start, buffer_tracing_memory_copy_record_t, start_timestamp);
FIELD(Record, end, buffer_tracing_memory_copy_record_t, end_timestamp);
FIELD(Record, copy.to, buffer_tracing_memory_copy_record_t, dst_agent_id);
FIELD(Record, copy.from, buffer_tracing_memory_copy_record_t, src_agent_id);
FIELD(Record, copy.bytes, buffer_tracing_memory_copy_record_t, bytes);
FIELD(Info, agent, kernel_dispatch_info_t, agent_id);
FIELD(Info, queue, kernel_dispatch_info_t, queue_id);
FIELD(Info, kernel, kernel_dispatch_info_t, kernel_id);
FIELD(Info, group, kernel_dispatch_info_t, workgroup_size);
FIELD(Info, grid, kernel_dispatch_info_t, grid_size);
#if VERSION >= 500
FIELD(Dispatch, correlation, dispatch_counting_service_data_t, correlation_id.internal);
FIELD(Dispatch, start, dispatch_counting_service_data_t, start_timestamp);
FIELD(Dispatch, end, dispatch_counting_service_data_t, end_timestamp);
FIELD(Dispatch, info, dispatch_counting_service_data_t, dispatch_info);
#else
FIELD(Dispatch, correlation, profile_counting_dispatch_data_t, correlation_id.internal);
FIELD(Dispatch, info, profile_counting_dispatch_data_t, dispatch_info);
#endif
FIELD(Counted, value, record_counter_t, counter_value);
FIELD(Counter, name, counter_info_v0_t, name);
FIELD(Counter, description, counter_info_v0_t, description);
FIELD(Dimension, size, record_dimension_info_t, instance_size);
FIELD(Dimension, id, record_dimension_info_t, id);
FIELD(Header, kind, record_header_t, kind);
FIELD(Header, payload, record_header_t, payload);
FIELD(Agent, id, agent_v0_t, id);
FIELD(Agent, type, agent_v0_t, type);
FIELD(Agent, location, agent_v0_t, location_id);
FIELD(Agent, domain, agent_v0_t, domain);
FIELD(Symbol, kernel, callback_tracing_code_object_kernel_symbol_register_data_t, kernel_id);
FIELD(Symbol, name, callback_tracing_code_object_kernel_symbol_register_data_t, kernel_name);
FIELD(Tool, initialize, tool_configure_result_t, initialize);
FIELD(Tool, finalize, tool_configure_result_t, finalize);
static_assert(sizeof(Counted) == sizeof(rocprofiler_record_counter_t));
static_assert(sizeof(Counter) == sizeof(rocprofiler_counter_info_v0_t));
static_assert(sizeof(Dimension) == sizeof(rocprofiler_record_dimension_info_t));
static_assert(sizeof(Tool) == sizeof(rocprofiler_tool_configure_result_t));

VALUE(HSA_CORE, CALLBACK_TRACING_HSA_CORE_API);
VALUE(HSA_AMD, CALLBACK_TRACING_HSA_AMD_EXT_API);
VALUE(HIP, CALLBACK_TRACING_HIP_RUNTIME_API);
VALUE(CODE_OBJECT, CALLBACK_TRACING_CODE_OBJECT);
VALUE(KERNEL_SYMBOL, CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER);
VALUE(COPY, BUFFER_TRACING_MEMORY_COPY);
VALUE(DISPATCH, BUFFER_TRACING_KERNEL_DISPATCH);
VALUE(ENTER, CALLBACK_PHASE_ENTER);
VALUE(ENTER, CALLBACK_PHASE_LOAD);
VALUE(EXIT, CALLBACK_PHASE_EXIT);
VALUE(TRACING, BUFFER_CATEGORY_TRACING);
VALUE(LOSSLESS, BUFFER_POLICY_LOSSLESS);
VALUE(GPU, AGENT_TYPE_GPU);
VALUE(FIRST_VERSION, AGENT_INFO_VERSION_0);
VALUE(FIRST_VERSION, COUNTER_INFO_VERSION_0);
