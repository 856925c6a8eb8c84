/* A call that is like the one before it reuses its plan, and is still checked. */
#include "calls.h"
#include "lang/numbers.h"
#include "runtime/plan_cache.h"

enum { ROWS = 3, COLUMNS = 4, LENGTH = ROWS * COLUMNS };

static int32_t numbers[4 * LENGTH];
static int32_t row[] = {100, 200, 300, 400};
static lw_kernel *kernel;

static const int64_t shape[] = {ROWS, COLUMNS};
static const int64_t backward[] = {-COLUMNS * (int64_t)sizeof(int32_t), -(int64_t)sizeof(int32_t)};

/* x and the output run backward from these indices, so that the plan flips their axes. */
typedef struct Arrays {
    lw_array inputs[3], output;
} Arrays;

static Arrays arrays_at(int x, int output, int64_t *weak) {
    return (Arrays){{{&numbers[x], LW_INT32, 2, shape, backward, 0},
                     {row, LW_INT32, 1, shape + 1, NULL, 0},
                     {weak, LW_INT64, 0, NULL, NULL, LW_WEAK}},
                    {&numbers[output], LW_INT32, 2, shape, backward, 0}};
}

static void reset_numbers(void) {
    for (int i = 0; i < 4 * LENGTH; i++) {
        numbers[i] = i;
    }
}

static lw_status run(const Arrays *arrays) {
    reset_numbers();
    return lw_run(kernel, arrays->inputs, 3, &arrays->output, 1);
}

static bool runs_from_cache(lw_kernel *cached, const lw_array *inputs, const lw_array *output) {
    return lw_try_cached_plan(cached->plan_cache, lw_find_signature(cached, inputs), inputs,
                              output);
}

/* The weak integer must fit int32, so the host passes it again as one. */
static bool repeats(const Arrays *arrays) {
    reset_numbers();
    const Numbers *host = lw_find_signature(kernel, arrays->inputs)->program.numbers;
    lw_array inputs[4] = {arrays->inputs[0], arrays->inputs[1], arrays->inputs[2]};
    uint64_t ready;
    lw_describe_numbers(host, &inputs[3], &ready);
    assert_ok(lw_compute_numbers(host, inputs, &ready));
    return runs_from_cache(kernel, inputs, &arrays->output);
}

static void check_numbers(int x, int output, int64_t weak) {
    for (int i = 0; i < 4 * LENGTH; i++) {
        int index = output - i;
        bool is_written = index >= 0 && index < LENGTH;
        assert_int_equal(numbers[i], is_written ? x - index + row[index % COLUMNS] + weak : i);
    }
}

static void the_plan_serves_other_addresses_and_values(void **state) {
    (void)state;
    int64_t weak = 7;
    Arrays arrays = arrays_at(11, 23, &weak);
    assert_ok(run(&arrays));
    assert_ok(run(&arrays));
    weak = 9;
    arrays = arrays_at(40, 13, &weak);
    assert_true(repeats(&arrays));
    check_numbers(40, 13, weak);
}

static void every_overlap_is_still_noticed(void **state) {
    (void)state;
    int64_t weak = 7;
    for (int first = 11; first <= 23; first += 12) {
        for (int output = 11; output < 4 * LENGTH; output++) {
            Arrays arrays = arrays_at(23, first, &weak);
            assert_ok(run(&arrays));
            arrays = arrays_at(23, output, &weak);
            assert_int_equal(repeats(&arrays), output == 11 || output == 23 || output >= 35);
            assert_ok(run(&arrays));
            check_numbers(23, output, weak);
        }
    }
}

static void any_other_change_is_planned_and_checked_anew(void **state) {
    (void)state;
    int64_t weak = 7;
    const Arrays good = arrays_at(11, 23, &weak);
    assert_ok(run(&good));
    Arrays bad = good;
    bad.output.flags = LW_READ_ONLY;
    assert_refused(run(&bad), LW_ERROR_VALUE, "read-only");
    bad = good;
    bad.output.dtype = LW_UINT32;
    assert_refused(run(&bad), LW_ERROR_TYPE, "uint32");
    bad = good;
    bad.output.strides = AXES(0, 4);
    assert_refused(run(&bad), LW_ERROR_VALUE, "overlaps itself");
    bad = good;
    bad.inputs[1].shape = AXES(3);
    assert_refused(run(&bad), LW_ERROR_VALUE, "do not broadcast");
    bad.inputs[1].shape = NULL;
    assert_refused(run(&bad), LW_ERROR_VALUE, "its shape is NULL");
    bad = good;
    bad.inputs[0].data = NULL;
    assert_refused(run(&bad), LW_ERROR_VALUE, "NULL data");
    assert_ok(run(&good));
    weak = INT64_MAX;
    assert_refused(run(&good), LW_ERROR_VALUE, "int32");
}

/* The first call's arrays are all one, so only their places in the call tell them apart. */
static void check_reduction(const char *source, lw_array output, const int32_t *wanted) {
    lw_kernel *reducing = kernel_for(source);
    int32_t first[LENGTH] = {0}, results[LENGTH] = {0};
    lw_array inputs[] = {DENSE(numbers, LW_INT32, ROWS, COLUMNS),
                         DENSE(numbers, LW_INT32, ROWS, COLUMNS)};
    reset_numbers();
    output.data = first;
    assert_ok(lw_run(reducing, inputs, 2, &output, 1));
    inputs[0].data = numbers + 20;
    inputs[1].data = numbers + 1;
    output.data = results;
    assert_true(runs_from_cache(reducing, inputs, &output));
    assert_memory_equal(results, wanted, sizeof results);
    output.data = numbers + 21;
    assert_false(runs_from_cache(reducing, inputs, &output));
    lw_kernel_free(reducing);
}

static void reductions_keep_their_plans_too(void **state) {
    (void)state;
    check_reduction("int32(sum(x - y, axis=-1)) + max(y, axis=-1)", DENSE(NULL, LW_INT32, ROWS),
                    (int32_t[LENGTH]){80, 84, 88});
    check_reduction("int32(mean(x) * 2) + max(y, axis=0)", DENSE(NULL, LW_INT32, COLUMNS),
                    (int32_t[LENGTH]){60, 61, 62, 63});
}

static void a_plan_of_several_tasks_in_place_serves_only_calls_in_place(void **state) {
    (void)state;
    lw_kernel *reducing = kernel_for("x - max(x, axis=-1, keepdims=True) + min(x)");
    lw_array input = DENSE(numbers, LW_INT32, ROWS, COLUMNS);
    lw_array output = input;
    assert_ok(lw_run(reducing, &input, 1, &output, 1));
    input.data = output.data = numbers + LENGTH;
    assert_true(runs_from_cache(reducing, &input, &output));
    output.data = numbers;
    assert_false(runs_from_cache(reducing, &input, &output));
    lw_kernel_free(reducing);
}

static void assert_inferred(lw_kernel *slicing, const lw_array *inputs, int64_t rows,
                            int64_t row_stride) {
    for (int time = 0; time < 2; time++) {
        lw_layout layout = {0};
        assert_ok(lw_infer(slicing, inputs, 2, &layout, 1));
        assert_int_equal(layout.shape[0], rows);
        assert_int_equal(layout.strides[0], row_stride);
    }
}

static void layouts_are_found_anew_for_other_shapes_strides_types_and_scalars(void **state) {
    (void)state;
    lw_kernel *slicing = kernel_for("x[:count] + 1");
    int64_t count = 2;
    lw_array inputs[] = {DENSE(NULL, LW_INT32, 5, 4), {.data = &count, .dtype = LW_INT64}};
    assert_inferred(slicing, inputs, 2, 16);
    count = 4;
    assert_inferred(slicing, inputs, 4, 16);
    inputs[0].shape = (int64_t[]){3, 4};
    assert_inferred(slicing, inputs, 3, 16);
    inputs[0].strides = (int64_t[]){4, 12};
    assert_inferred(slicing, inputs, 3, 4);
    inputs[0].dtype = LW_INT16;
    assert_inferred(slicing, inputs, 3, 2);
    inputs[0].shape = NULL;
    assert_refused(lw_infer(slicing, inputs, 2, &(lw_layout){0}, 1), LW_ERROR_VALUE, "NULL");
    lw_kernel_free(slicing);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_plan_serves_other_addresses_and_values),
        cmocka_unit_test(every_overlap_is_still_noticed),
        cmocka_unit_test(any_other_change_is_planned_and_checked_anew),
        cmocka_unit_test(reductions_keep_their_plans_too),
        cmocka_unit_test(a_plan_of_several_tasks_in_place_serves_only_calls_in_place),
        cmocka_unit_test(layouts_are_found_anew_for_other_shapes_strides_types_and_scalars),
    };
    kernel = kernel_for("x + row + weak");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    lw_kernel_free(kernel);
    return failures;
}
