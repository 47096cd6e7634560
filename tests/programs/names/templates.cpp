/* Without optimisation, the standard library's templates are functions. */
#include <algorithm>
#include <vector>

int main() {
    std::vector<int> numbers(10, 1);
    numbers.push_back(2);
    std::sort(numbers.begin(), numbers.end(), [](auto a, auto b) { return a > b; });
    return numbers[0] != 2;
}
