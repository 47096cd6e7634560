/* Functions of one name. It is linked with two builds of `unit.c`. */
#include "burn.h"

extern "C" void first(), second();

struct Dense {};
struct Sparse {};

SEPARATE void multiply(Dense) { burn(300); }
SEPARATE void multiply(Sparse) { burn(100); }

struct Grid {
    SEPARATE Grid() { burn(30); }
    template <typename T> SEPARATE Grid(T) { burn(31); }
    SEPARATE void at() { burn(32); }
    SEPARATE void at() const { burn(33); }
};

template <typename T> SEPARATE void fill(T) { burn(30 + sizeof(T)); }

int main() {
    multiply(Dense{});
    multiply(Sparse{});
    Grid grid;
    const Grid fixed(1);
    grid.at();
    fixed.at();
    fill('a');
    fill(1.0);
    []() SEPARATE { burn(35); }();
    []() SEPARATE { burn(36); }();
    first();
    second();
}
