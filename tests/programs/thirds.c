/* Two of its three functions beside main are called. */
static volatile int sink;

#define FUNCTION(name) __attribute__((noipa)) void name(void) { sink++, sink++, sink++; }
FUNCTION(first) FUNCTION(called) FUNCTION(never)

int main(int count, char **words) {
    first();
    count > 5 ? never() : called();
    return !words;
}
