/* Spreads heat along a rod. The profile has the time of each region, and the cells that it updated. */
#include <math.h>
#include <rocsys.h>
#include <stdio.h>

enum { CELLS = 100000, STEPS = 50 };

static double rod[CELLS + 2];
static uint64_t updated_cells;

static uint64_t read_count(void *count) { return *(uint64_t *)count; }

static double relax(void) {
    double residual = 0;
    for (int cell = 1; cell <= CELLS; cell++) {
        double mean = (rod[cell - 1] + rod[cell + 1]) / 2;
        residual += fabs(mean - rod[cell]);
        rod[cell] = mean;
    }
    updated_cells += CELLS;
    return residual;
}

int main(void) {
    if (rocsys_register_component("cells", "Cells that were updated", "count", read_count, &updated_cells)) {
        fprintf(stderr, "%s\n", rocsys_last_error());
        return 1;
    }
    rod[0] = 100;
    /* A handle spares a frequent region the lookup of its name. */
    rocsys_region_t *step = rocsys_region_create("step");
    rocsys_push_region("solve");
    for (int number = 0; number < STEPS; number++) {
        rocsys_region_begin(step);
        rocsys_counter("residual", relax());
        rocsys_region_end(step);
    }
    rocsys_pop_region("solve");
    rocsys_region_destroy(step);
    printf("%.1f degrees\n", rod[1]);
    return 0;
}
