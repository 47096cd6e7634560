/* The functions of upstream's preloaded library, as librocsys.so has them. */
#ifndef ROCPROFSYS_DL_HPP_
#define ROCPROFSYS_DL_HPP_

#include "../user.h"

extern "C" {
/* A recording of the program's own, where no launcher has begun one. */
void rocprofsys_set_env(const char *name, const char *value);
void rocprofsys_init(const char *mode, bool is_rewritten, const char *program);
void rocprofsys_init_tooling(void);
void rocprofsys_finalize(void);

void rocprofsys_push_trace(const char *name);
void rocprofsys_pop_trace(const char *name);
int rocprofsys_push_region(const char *name);
int rocprofsys_pop_region(const char *name);
int rocprofsys_push_category_region(rocprofsys_category_t, const char *name, rocprofsys_annotation_t *, size_t);
int rocprofsys_pop_category_region(rocprofsys_category_t, const char *name, rocprofsys_annotation_t *, size_t);
void rocprofsys_progress(const char *name);
void rocprofsys_annotated_progress(const char *name, rocprofsys_annotation_t *, size_t);

/* These do nothing: the collector finds out for itself what they tell. */
void rocprofsys_init_library(void);
void rocprofsys_set_mpi(bool is_used, bool is_attached);
void rocprofsys_set_instrumented(int mode);
void rocprofsys_register_source(const char *file, const char *function, size_t line, size_t address, const char *source);
void rocprofsys_register_coverage(const char *file, const char *function, size_t address);
}

#endif
