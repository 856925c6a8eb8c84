/* The main job, as C and as C++. It compares bits, so that it means the same under fast math. */
#include <lanewise/fused.h>
#include <lanewise/lanewise.h>
#include <stdio.h>
#include <string.h>

int main(void) {
    /* silu(100) rounds to 100. The last output is true only if NaNs are taken seriously. */
    float x[] = {0, 100, 100}, y[] = {1, 2, -0.5F}, out[3];
    const float expected[] = {0, 200, -50};
    unsigned char is_nan[3];
    int64_t shape[] = {3};
    lw_array inputs[] = {{x, LW_FLOAT32, 1, shape, NULL, 0}, {y, LW_FLOAT32, 1, shape, NULL, 0}};
    lw_array outputs[] = {{out, LW_FLOAT32, 1, shape, NULL, 0},
                          {is_nan, LW_BOOL, 1, shape, NULL, 0}};
    lw_kernel *kernel;
    if (lw_compile("silu(x) * y, isnan(x / x) & isnan(inf - inf)", NULL, &kernel) ||
        lw_run(kernel, inputs, 2, outputs, 2) || lw_soft_threshold(NULL, 0, NULL, 0)) {
        fprintf(stderr, "%s\n", lw_error_message());
        return 1;
    }
    lw_kernel_free(kernel);
    return memcmp((char *)out, (const char *)expected, sizeof out) != 0 ||
           memcmp(is_nan, "\1\0\0", 3) != 0;
}
