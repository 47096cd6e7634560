"""Keeps the interpreter busy with calls, containers, text and regular expressions."""

import json
import re


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


total = 0
for _ in range(12):
    table = {f"key{i}": [i, i / 7, str(i)] for i in range(40_000)}
    text = json.dumps(table)
    total += len(re.findall(r"\d+\.\d", text)) + len(json.loads(text))
    total += len(sorted(table, key=lambda key: key[::-1])) + fibonacci(27)
print(total)
