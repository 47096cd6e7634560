/* Upstream's user API, as librocsys.so has it. Each int is a rocprofsys_user_error_t. */
#ifndef ROCPROFSYS_USER_H_
#define ROCPROFSYS_USER_H_

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The tracing of functions, in this thread and in new ones. */
int rocprofsys_user_start_trace(void);
int rocprofsys_user_stop_trace(void);
/* The same, in this thread alone. */
int rocprofsys_user_start_thread_trace(void);
int rocprofsys_user_stop_thread_trace(void);

/* Regions are recorded even while functions are not. */
int rocprofsys_user_push_region(const char *name);
int rocprofsys_user_pop_region(const char *name);
int rocprofsys_user_push_annotated_region(const char *name, rocprofsys_annotation_t *annotations, size_t count);
int rocprofsys_user_pop_annotated_region(const char *name, rocprofsys_annotation_t *annotations, size_t count);

/* A unit of work is done, for causal profiling. */
int rocprofsys_user_progress(const char *name);
int rocprofsys_user_annotated_progress(const char *name, rocprofsys_annotation_t *annotations, size_t count);

/* `before` may be null. */
int rocprofsys_user_configure(rocprofsys_user_configure_mode_t mode, rocprofsys_user_callbacks_t callbacks,
                              rocprofsys_user_callbacks_t *before);
int rocprofsys_user_get_callbacks(rocprofsys_user_callbacks_t *callbacks);
const char *rocprofsys_user_error_string(int error);

#ifdef __cplusplus
}
#endif

#endif
