/* What the library allocates, and what happens when it cannot. */
#include <lanewise/fused.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "calls.h"

enum { ROWS = 500, COLUMNS = 400, LENGTH = ROWS * COLUMNS };

static atomic_long allocations, live_blocks, allocations_until_failure;
static _Atomic size_t largest_block;
static double x[LENGTH], out[LENGTH], row[COLUMNS];

static void *allocate(void *context, size_t bytes) {
    (void)context;
    if (--allocations_until_failure == 0) {
        return NULL;
    }
    allocations++;
    live_blocks++;
    largest_block = bytes > largest_block ? bytes : largest_block;
    return malloc(bytes);
}

static void release(void *context, void *block) {
    (void)context;
    live_blocks--;
    free(block);
}

static void count_up(double *values, int length) {
    for (int i = 0; i < length; i++) {
        values[i] = i;
    }
}

/* Two passes, threads, and an input that must be copied. */
static lw_status reverse_and_scale(lw_kernel *kernel) {
    count_up(x, LENGTH);
    count_up(row, COLUMNS);
    lw_array reversed = {&x[LENGTH - 1],          LW_FLOAT64, 2, AXES(ROWS, COLUMNS),
                         AXES(-8L * COLUMNS, -8), 0};
    lw_array inputs[] = {reversed, DENSE(row, LW_FLOAT64, COLUMNS)};
    lw_array outputs[] = {DENSE(x, LW_FLOAT64, ROWS, COLUMNS), inputs[1]};
    lw_status status = lw_run(kernel, inputs, 2, outputs, 2);
    for (int i = 0; i < LENGTH; i += 37) {
        assert_true(x[i] == (status == LW_OK ? (LENGTH - 1.0 - i) * (i % COLUMNS) : i));
    }
    assert_true(row[1] == (status == LW_OK ? -1 : 1));
    return status;
}

static lw_status plan_and_emit(lw_kernel *kernel) {
    lw_array inputs[] = {DENSE(x, LW_FLOAT32, 9), DENSE(row, LW_FLOAT32, 1)};
    lw_array outputs[] = {DENSE(out, LW_FLOAT32, 9), DENSE(out + 9, LW_FLOAT32, 1)};
    lw_plan *plan;
    lw_status status = lw_plan_create(kernel, inputs, 2, outputs, 2, &plan);
    lw_plan_free(plan);
    char *text = NULL;
    if (status == LW_OK) {
        lw_emit_options options = {.size = sizeof options, .target = LW_TARGET_PTX};
        status = lw_emit(kernel, inputs, 2, &options, &text);
    }
    lw_text_free(text);
    return status;
}

static lw_status reduce(const char *source, lw_array result) {
    lw_kernel *kernel;
    lw_status status = lw_compile(source, NULL, &kernel);
    if (status == LW_OK) {
        status = lw_run(kernel, &DENSE(x, LW_FLOAT64, ROWS, COLUMNS), 1, &result, 1);
    }
    lw_kernel_free(kernel);
    return status;
}

static lw_status use_everything(void) {
    lw_kernel *kernel;
    lw_status status = lw_compile("x * r, -r", NULL, &kernel);
    status = status == LW_OK ? reverse_and_scale(kernel) : status;
    status = status == LW_OK ? plan_and_emit(kernel) : status;
    status = status == LW_OK ? reduce("sum(x)", DENSE(out, LW_FLOAT64, 1)) : status;
    lw_kernel_free(kernel);
    return status;
}

static void fail_each_allocation(void) {
    long failing = 0;
    do {
        allocations_until_failure = ++failing;
        lw_status status = use_everything();
        if (status != LW_OK) {
            assert_refused(status, LW_ERROR_MEMORY, "out of memory");
        }
    } while (allocations_until_failure <= 0);
    allocations_until_failure = 0;
    assert_true(failing > 10);
}

/* The first round also fails what the process keeps: the math library and spare scratch
 * memory. After that, nothing may be left behind. */
static void each_allocation_may_fail(void **state) {
    (void)state;
    assert_ok(lw_set_threads(2));
    fail_each_allocation();
    long kept = live_blocks;
    fail_each_allocation();
    assert_ok(use_everything());
    assert_int_equal(live_blocks, kept);
}

static void run_many_layouts(lw_kernel *kernel, int64_t rows, double scale) {
    lw_array result = DENSE(out, LW_FLOAT64, rows, COLUMNS);
    lw_array others[] = {
        result,
        DENSE(row, LW_FLOAT64, COLUMNS),
        DENSE(row, LW_FLOAT64, 1, 1),
        {&scale, LW_FLOAT64, 0, NULL, NULL, LW_WEAK},
        {x, LW_FLOAT64, 2, result.shape, AXES(8, 8 * rows), 0},
    };
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        lw_array inputs[] = {DENSE(x, LW_FLOAT64, rows, COLUMNS), others[i]};
        lw_layout layout;
        assert_ok(lw_infer(kernel, inputs, 2, &layout, 1));
        assert_ok(lw_run(kernel, inputs, 2, &result, 1));
    }
    assert_ok(lw_affine_clamp(x, scale, 1, 0, 1, out, (size_t)rows * COLUMNS));
}

static void new_shapes_and_values_allocate_nothing(void **state) {
    (void)state;
    lw_kernel *kernel = kernel_for("x * y");
    largest_block = 0;
    run_many_layouts(kernel, ROWS, 2);
    run_many_layouts(kernel, 2, 2);
    assert_true(largest_block < sizeof x / 4);
    long before = allocations;
    for (int64_t rows = 1; rows <= ROWS; rows += 71) {
        run_many_layouts(kernel, rows, (double)rows);
    }
    assert_int_equal(allocations, before);
    lw_kernel_free(kernel);
}

static void a_plan_runs_with_no_allocation(void **state) {
    (void)state;
    count_up(x, LENGTH);
    lw_kernel *kernel = kernel_for("x % 7");
    lw_array transposed = {x, LW_FLOAT64, 2, AXES(ROWS, COLUMNS), AXES(8, 8L * ROWS), 0};
    lw_plan *plan;
    assert_ok(
        lw_plan_create(kernel, &transposed, 1, &DENSE(out, LW_FLOAT64, ROWS, COLUMNS), 1, &plan));
    void *scratch = test_malloc(lw_plan_scratch_size(plan));
    x[5] = 0x1p100; /* needs the kernel's rare code */
    long before = allocations;
    assert_ok(lw_plan_run(plan, 0, 3, scratch));
    assert_ok(lw_plan_run(plan, 3, LENGTH, scratch));
    assert_int_equal(allocations, before);
    assert_true(out[1] == ROWS % 7 && out[5L * COLUMNS] == 2);
    test_free(scratch);
    lw_plan_free(plan);
    lw_kernel_free(kernel);
}

static void reductions_need_no_copy_of_their_operand(void **state) {
    (void)state;
    assert_ok(lw_set_threads(1));
    lw_array whole = DENSE(out, LW_FLOAT64, ROWS, COLUMNS);
    largest_block = 0;
    assert_ok(reduce("softmax(x * 2)", whole));
    assert_ok(reduce("softmax(x * 2)", DENSE(x, LW_FLOAT64, ROWS, COLUMNS)));
    assert_ok(reduce("exp(x) / sum(exp(x))", whole));
    assert_ok(reduce("mean(x * x, axis=0)", DENSE(out, LW_FLOAT64, COLUMNS)));
    assert_true(largest_block < sizeof x / 4);
}

static void a_plan_refuses_a_reduction(void **state) {
    (void)state;
    lw_kernel *kernel = kernel_for("softmax(x)");
    lw_array array = DENSE(x, LW_FLOAT64, COLUMNS);
    lw_plan *plan;
    assert_refused(lw_plan_create(kernel, &array, 1, &array, 1, &plan), LW_ERROR_VALUE,
                   "cannot run in ranges");
    lw_kernel_free(kernel);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_allocation_may_fail),
        cmocka_unit_test(new_shapes_and_values_allocate_nothing),
        cmocka_unit_test(a_plan_runs_with_no_allocation),
        cmocka_unit_test(reductions_need_no_copy_of_their_operand),
        cmocka_unit_test(a_plan_refuses_a_reduction),
    };
    lw_allocator allocator = {sizeof allocator, NULL, allocate, release};
    return lw_set_allocator(&allocator) != LW_OK || cmocka_run_group_tests(tests, NULL, NULL);
}
