/* Marks a region through the installed headers. With -DROCPROFSYS or -DOMNITRACE, they are upstream's. */
#if defined ROCPROFSYS
#include <rocprofiler-systems/causal.h>
#define PUSH rocprofsys_user_push_region
#define POP ROCPROFSYS_CAUSAL_END
#elif defined OMNITRACE
#include <omnitrace/causal.h>
#define PUSH omnitrace_user_push_region
#define POP OMNITRACE_CAUSAL_END
#else
#include <rocsys.h>
#define PUSH rocsys_push_region
#define POP rocsys_pop_region
#endif

__attribute__((noinline, weak)) int f(int n) { return n * 5 + 2; }

int main(void) {
    int sum = 0;
    PUSH("marked");
    for (int n = 0; n < 10; n++) sum += f(n);
    POP("marked");
    return sum != 245;
}
