// Does little but allocate: a map of strings to vectors, whose entries come and go.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <unordered_map>
#include <vector>

int main(int, char **words) {
    std::unordered_map<std::string, std::vector<int>> table;
    unsigned long random = 1, sum = 0;
    for (long turn = std::atol(words[1]); turn > 0; turn--) {
        random = random * 6364136223846793005 + 1;
        std::string key = "an entry with the number " + std::to_string(random >> 52);
        if (!table.erase(key)) table[key].assign(1 + (random >> 40) % 50, turn);
        sum += table.size();
    }
    std::printf("%lu\n", sum);
}
