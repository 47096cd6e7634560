def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def _sum(values):
    return sum(values)


def inefficient(n):
    return _sum(range(n))


def run(n):
    return fib(n) + inefficient(n)


class Solver:
    def step(self, size, name, scale=0.5):
        return run(size)


if __name__ == "__main__":
    print(Solver().step(3, "x"))
