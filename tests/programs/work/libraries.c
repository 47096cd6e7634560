/* Usage: libraries dgemm|fft|sine SIZE REPEATS. For fft, it prints what FFTW says its plan does. */
#include <cblas.h>
#include <fftw3.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double *filled(long count) {
    double *array = fftw_malloc(count * sizeof(double));
    for (long i = 0; i < count; i++)
        array[i] = (double)(i % 13);
    return array;
}

int main(int count, char **words) {
    int n = atoi(words[2]), repeats = atoi(words[3]);
    if (!strcmp(words[1], "dgemm")) {
        double *a = filled((long)n * n), *b = filled((long)n * n), *c = filled((long)n * n);
        for (int round = 0; round < repeats; round++)
            cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a, n, b, n, 0, c, n);
        printf("%.0f\n", c[n + 1]);
    } else if (!strcmp(words[1], "fft")) {
        fftw_complex *in = (fftw_complex *)filled(2 * n), *out = (fftw_complex *)filled(2 * n);
        fftw_plan plan = fftw_plan_dft_1d(n, in, out, FFTW_FORWARD, FFTW_ESTIMATE);
        double additions, multiplications, fused;
        fftw_flops(plan, &additions, &multiplications, &fused);
        for (int round = 0; round < repeats; round++)
            fftw_execute(plan);
        printf("%.0f %.6g\n", additions + multiplications + 2 * fused, ((double *)out)[2]);
    } else {
        double *a = filled(n), *b = filled(n), sum = 0;
        for (int round = 0; round < repeats; round++) {
            memmove(b, a, n * sizeof(double));
            sum += sin(b[round % n] + round);
        }
        printf("%g\n", sum);
    }
}
