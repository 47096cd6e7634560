/* Progress points for causal profiling. Each macro brings its own semicolon. */
#ifndef ROCPROFSYS_CAUSAL_H_
#define ROCPROFSYS_CAUSAL_H_

#ifndef ROCPROFSYS_CAUSAL_ENABLED
#define ROCPROFSYS_CAUSAL_ENABLED 1
#endif

#if ROCPROFSYS_CAUSAL_ENABLED
#include "user.h"

#define ROCPROFSYS_CAUSAL_QUOTED_(text) #text
#define ROCPROFSYS_CAUSAL_PLACE_(line) __FILE__ ":" ROCPROFSYS_CAUSAL_QUOTED_(line)

/* A unit of work is done. */
#define ROCPROFSYS_CAUSAL_PROGRESS rocprofsys_user_progress(ROCPROFSYS_CAUSAL_PLACE_(__LINE__));
#define ROCPROFSYS_CAUSAL_PROGRESS_NAMED(name) rocprofsys_user_progress(name);
/* A request begins and ends, and its latency counts. */
#define ROCPROFSYS_CAUSAL_BEGIN(name) rocprofsys_user_push_region(name);
#define ROCPROFSYS_CAUSAL_END(name) rocprofsys_user_pop_region(name);
#else
#define ROCPROFSYS_CAUSAL_PROGRESS
#define ROCPROFSYS_CAUSAL_PROGRESS_NAMED(name)
#define ROCPROFSYS_CAUSAL_BEGIN(name)
#define ROCPROFSYS_CAUSAL_END(name)
#endif

#endif
