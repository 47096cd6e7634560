"""Makes so many calls of leaves, over 1,000 call paths."""

import sys

source = "".join(f"def leaf_{index}(): pass\n" for index in range(1000))
names = {}
exec(compile(source, "leaves.py", "exec"), names)
leaves = [names[f"leaf_{index}"] for index in range(1000)]
for _ in range(int(sys.argv[1]) // 1000):
    for leaf in leaves:
        leaf()
