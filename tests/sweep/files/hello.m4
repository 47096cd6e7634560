define(twice, `$1$1')twice(ab)
