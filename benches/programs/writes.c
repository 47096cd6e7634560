/* Writes 64 bytes at a time, ten calls deep, within the first pages of a file. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((noinline, noipa)) int descend(int depth, int file) {
    static char data[64];
    int result = depth ? descend(depth - 1, file) : write(file, data, sizeof data);
    __asm__ volatile("" : "+r"(result));
    return result;
}

int main(int count, char **words) {
    int file = open("written", O_WRONLY | O_CREAT, 0600);
    for (long turn = atol(words[1]); turn > 0; turn--) {
        if (descend(10, file) != 64) return 1;
        if (turn % 4096 == 0) lseek(file, 0, SEEK_SET);
    }
}
