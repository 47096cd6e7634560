/* Kernels of known work. Usage: kernels KERNEL SIZE REPEATS [THREADS], where each thread does all. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef REAL
#define REAL double
#endif
#ifdef __clang__
#define KERNEL __attribute__((noinline))
#else
#define KERNEL __attribute__((noipa))
#endif
#define ROWS 16

KERNEL void triad(long n, REAL *restrict a, const REAL *b, const REAL *c, REAL s) {
    for (long i = 0; i < n; i++)
        a[i] = b[i] + s * c[i];
}

/* One row of a plane. The neighbours come apart, so that no compiler can spare a load. */
KERNEL void stencil(long n, REAL *restrict out, const REAL *up, const REAL *down, const REAL *left,
                    const REAL *right, REAL weight) {
    for (long i = 0; i < n; i++)
        out[i] = weight * (up[i] + down[i] + left[i] + right[i]);
}

KERNEL void sparse(const long *starts, const int *columns, const REAL *values, const REAL *x,
                   REAL *restrict y) {
    for (int row = 0; row < ROWS; row++) {
        REAL sum = 0;
        for (long k = starts[row]; k < starts[row + 1]; k++)
            sum += values[k] * x[columns[k]];
        y[row] = sum;
    }
}

KERNEL void quotients(long n, REAL *restrict a, const REAL *b, const REAL *c) {
    for (long i = 0; i < n; i++)
        a[i] = b[i] / c[i] / c[i];
}

static const char *kernel;
static long size, repeats;

static REAL *filled(long count, REAL value) {
    REAL *array = aligned_alloc(64, (count + 64) / 16 * 16 * sizeof(REAL));
    for (long i = 0; i < count; i++)
        array[i] = value + (REAL)(i % 7);
    return array;
}

static void *work(void *result) {
    long n = size, side = n < 4096 ? n : 2048, starts[ROWS + 1];
    REAL *a = filled(n + ROWS, 0), *b = filled(n + 2 * side + 2, 1), *c = filled(n, 2);
    int *columns = malloc(n * sizeof(int));
    for (long k = 0; k < n && !strcmp(kernel, "sparse"); k++)
        columns[k] = (int)(k * 7 % side);
    for (int row = 0; row <= ROWS; row++)
        starts[row] = n / ROWS * row;
    char first = kernel[0], second = kernel[1];
    for (long round = 0; round < repeats; round++) {
        if (first == 't')
            triad(n, a, b, c, 3);
        else if (first == 'q')
            quotients(n, a, b, c);
        else if (second == 't')
            stencil(n, a, b, b + 2 * side, b + side - 1, b + side + 1, 0.25);
        else
            sparse(starts, columns, c, b, a);
    }
    *(double *)result = a[0] + a[n - 1];
    return NULL;
}

int main(int count, char **words) {
    kernel = words[1], size = atol(words[2]), repeats = atol(words[3]);
    int others = count > 4 ? atoi(words[4]) - 1 : 0;
    pthread_t threads[64];
    double results[65];
    for (int i = 0; i < others; i++)
        pthread_create(&threads[i], NULL, work, &results[i + 1]);
    work(&results[0]);
    for (int i = 0; i < others; i++)
        pthread_join(threads[i], NULL);
    printf("%g\n", results[others]);
}
