// Functions whose names take some finding.
#include <cstdio>
#include <cstdlib>

volatile int sink;

namespace shapes {
struct Square {
    int side;
    __attribute__((always_inline)) int edge(int scale) const { return side * scale + sink; }
    __attribute__((always_inline)) int area(int scale) const { return edge(scale) * edge(sink); }
};

__attribute__((noinline)) int measure(const Square &square) { return square.area(3) + sink; }
}

__attribute__((cold, noinline)) void complain(int value) { std::printf("%d\n", value); }

extern "C" {
__attribute__((noinline)) static int hidden(int value) {
    for (int i = 0; i < value; i++) sink = sink + std::rand();
    return sink;
}

__attribute__((noinline)) int with_cold_part(int value) {
    int result = hidden(value);
    if (result == 42) {
        complain(value);
        complain(result);
        std::abort();
    }
    return result + hidden(result);
}

int w(int) __attribute__((weak, alias("with_cold_part")));
int with_cold_part_too(int) __attribute__((alias("with_cold_part")));
}

int main(int argc, char **) { return shapes::measure({argc}) + with_cold_part(argc) == 7; }
