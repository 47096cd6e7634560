print(factor(2^64 + 1)); quit
