// Holds memory through the containers and the operators of C++, and writes through its streams.
#include <cstdio>
#include <fstream>
#include <memory>
#include <new>
#include <vector>

struct alignas(256) Aligned {
    char bytes[4096000];
};

static void *volatile sink;

__attribute__((noinline)) std::vector<double> by_vector() { return std::vector<double>(1000000); }
__attribute__((noinline)) std::unique_ptr<char[]> by_array() { return std::make_unique<char[]>(3000000); }
__attribute__((noinline)) std::unique_ptr<Aligned> by_aligned() { return std::make_unique<Aligned>(); }

int main(int count, char **) {
    for (int turn = 0; turn < 2; turn++) {
        auto vector = by_vector();
        auto array = by_array();
        auto aligned = by_aligned();
        sink = vector.data(), sink = array.get(), sink = aligned.get();
    }
    try {
        sink = new char[size_t(count) << 60];
    } catch (const std::bad_alloc &) {
        std::puts("caught");
    }
    std::ofstream("stream.txt") << std::string(20000, 'x') << std::endl;
    std::string line;
    std::getline(std::ifstream("stream.txt"), line);
    return line.size() != 20000;
}
