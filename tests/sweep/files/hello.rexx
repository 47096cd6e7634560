say 6 * 7
