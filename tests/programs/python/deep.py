import sys
import threading


class Ones:
    def __getitem__(self, index):
        return 1


def down(depth, ones):
    return depth and ones[0] + down(depth - 1, ones)


def main():
    print(down(50_000, Ones()))


sys.setrecursionlimit(100_000)
main()
threading.stack_size(1 << 18)
threading.Thread(target=main).start()
