/* Two of its three functions are called. */
static volatile int sink;

#define FUNCTION(name) __attribute__((noipa)) void name(void) { sink++, sink++, sink++; }
FUNCTION(called) FUNCTION(never)

int main(int count, char **words) {
    count > 5 ? never() : called();
    return !words;
}
