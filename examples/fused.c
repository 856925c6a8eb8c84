/* Fused loops with no expression text. */
#include <lanewise/fused.h>
#include <stdio.h>

int main(void) {
    double x[] = {-1, 0.25, 4};
    lw_inner percent = {.form = LW_INNER_AFFINE, .a = 100, .b = 0};
    if (lw_affine_clamp(x, 0.5, 0.125, 0, 1, x, 3) || lw_map(x, &percent, LW_OUTER_SQRT, x, 3)) {
        fprintf(stderr, "%s\n", lw_error_message());
        return 1;
    }
    printf("%g %g %g\n", x[0], x[1], x[2]);
    return 0;
}
