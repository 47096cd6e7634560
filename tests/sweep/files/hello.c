int printf(const char *, ...);
int main(void) { int sum = 0; for (int n = 0; n < 99; n++) sum += n * n; printf("%d\n", sum); }
