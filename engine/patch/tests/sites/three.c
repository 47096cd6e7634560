volatile int sum;

void idle(void) {
    sum = -1;
}

void work(int n) {
    for (int i = 0; i < n; i++)
        sum += i;
}

int main(void) {
    work(5);
    work(6);
    return 0;
}
