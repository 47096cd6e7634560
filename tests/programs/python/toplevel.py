"""Does its work at the top level, in a lambda and in a generator expression, and times each."""

import time

times = [time.perf_counter()]
total = 0
for number in range(1_500_000):
    total += number
times.append(time.perf_counter())
(lambda: sum(range(2_000_000)))()
times.append(time.perf_counter())
total = max(sum(range(500_000)) for _ in range(3))
times.append(time.perf_counter())
for index in range(3):
    print(times[index + 1] - times[index])
