/* Folds with lanes along the rows.
 *
 * The period is a block's 32 partials, or more where the order is free. The partials of all the
 * tile's blocks lie end to end, so that lw_cpu_halve folds a vector's worth of blocks at once. */
#include "device/cpu/fold.h"

enum {
    PERIODS_FOR_WIDER = 16, /* a shorter row would spend more on its partials than it gains */
    FIRST_PART = 1024       /* of a row that may settle early */
};

/* ---- In blocks ---- */

/* Less than a period at a row's end is slow. So a whole period ends there, and the elements that it
 * repeats fall into a gap before the block's partials. */
static CpuGroups groups_of(const TileStep *step, int64_t length) {
    int64_t width = lw_min(step->period, lw_max(lw_power_above(length), 2));
    return (CpuGroups){(size_t)width, length > width && length % width != 0};
}

static int64_t pitch_of(CpuGroups groups) {
    return (int64_t)(groups.have_gaps ? 2 * groups.width : groups.width);
}

/* Rows that lie end to end, and are as long as their groups, are one run of partials. */
static void take_flat(Tile *tile, const TileStep *step) {
    int64_t period = step->period;
    int64_t left = tile->rows * tile->length % period;
    int64_t whole = tile->rows * tile->length - left;
    lw_aim_links(tile, step, (Offset){0}, (Offset){0, period}, (Offset){0});
    lw_aim_partials(tile, step, 0, period, true);
    lw_run_fold(tile, step, whole / period, 1);
    if (left != 0) {
        lw_aim_links(tile, step, (Offset){0, whole}, (Offset){0}, (Offset){0});
        lw_aim_partials(tile, step, whole, 0, true);
        lw_run_part(tile, step, 1, left);
    }
}

/* The first `count` blocks of each row, whose partials start at `index` and lie `pitch` apart. */
static void take_whole_blocks(Tile *tile, const TileStep *step, int64_t count, int64_t index,
                              int64_t pitch, int64_t row_pitch) {
    for (int64_t row = 0; row < (count > 1 ? tile->rows : count); row++) {
        lw_aim_links(tile, step, (Offset){row, 0},
                     count > 1 ? (Offset){0, step->block} : (Offset){1, 0},
                     (Offset){0, step->period});
        lw_aim_partials(tile, step, index + row * row_pitch, count > 1 ? pitch : row_pitch, true);
        lw_run_fold(tile, step, count > 1 ? count : tile->rows, step->block / step->period);
    }
}

/* The last `length` elements of each row, which are at most a block. */
static void take_row_ends(Tile *tile, const TileStep *step, int64_t length, int64_t index,
                          int64_t row_pitch) {
    int64_t period = step->period;
    int64_t left = length & (period - 1);
    lw_aim_links(tile, step, (Offset){0, tile->length - length}, (Offset){1, 0},
                 (Offset){0, period});
    lw_aim_partials(tile, step, index, row_pitch, true);
    if (tile->length < period) {
        lw_run_part(tile, step, tile->rows, length);
        return;
    }
    lw_run_fold(tile, step, tile->rows, length / period);
    if (left != 0) {
        lw_aim_links(tile, step, (Offset){0, tile->length - period}, (Offset){1, 0}, (Offset){0});
        lw_aim_partials(tile, step, index + left - period, row_pitch, false);
        lw_run_fold(tile, step, tile->rows, 1);
    }
}

/* Their partials lie by row and then by block. */
static void take_blocks(Tile *tile, const TileStep *step, CpuGroups groups, int64_t blocks) {
    int64_t pitch = pitch_of(groups);
    int64_t gap = pitch - (int64_t)groups.width;
    int64_t last = tile->length - (blocks - 1) * step->block;
    if (last < (int64_t)groups.width) {
        lw_clear_partials(tile, step->accumulators, step->accumulator_count,
                          tile->rows * blocks * pitch);
    }
    int64_t whole = last == step->block && blocks > 1 ? blocks : blocks - 1;
    take_whole_blocks(tile, step, whole, gap, pitch, blocks * pitch);
    if (whole < blocks) {
        take_row_ends(tile, step, last, whole * pitch + gap, blocks * pitch);
    }
}

/* lw_halve_groups for groups that may be wider than a block's, since their order is free. */
static void halve_periods(const Tile *tile, const TileFold *fold, CpuGroups groups, int64_t count) {
    if (groups.width > WIDTH) {
        groups.width /= WIDTH;
        int64_t parts = (int64_t)groups.width * count * (groups.have_gaps ? 2 : 1);
        lw_halve_groups(tile, fold, (CpuGroups){WIDTH, false}, parts);
        for (const Accumulator *each = fold->accumulators; each < fold->accumulators + fold->count;
             each++) {
            memcpy(lw_partial_at(tile, each, 0), tile->scratch + each->totals,
                   (size_t)(parts * each->size));
        }
    }
    lw_halve_groups(tile, fold, groups, count);
}

/* From the totals of the blocks to those of the rows. */
static void join_blocks(const Tile *tile, const TileStep *step, const TileFold *fold,
                        CpuGroups groups, int64_t blocks) {
    Grid totals[MAX_ACCUMULATORS];
    for (size_t i = 0; i < fold->count; i++) {
        const Accumulator *each = &fold->accumulators[i];
        totals[i] = (Grid){tile->scratch + each->totals, blocks * each->size, each->size};
        for (int64_t k = 0; each->positions && k < tile->rows * blocks; k++) {
            ((int32_t *)(void *)totals[i].data)[k] += (int32_t)(k % blocks * step->block);
        }
    }
    /* With the blocks' own gaps, it runs the same code. */
    lw_combine_pairs(tile, fold, totals, tile->rows, blocks,
                     groups.have_gaps && groups.width == WIDTH);
}

static void fold_blocks(Tile *tile, const TileStep *step) {
    CpuGroups groups =
        tile->length == tile->reduce->span ? step->groups : groups_of(step, tile->length);
    int64_t blocks = tile->length <= step->block ? 1 : lw_divide_up(tile->length, step->block);
    if (step->is_flat && tile->length == (int64_t)groups.width) {
        take_flat(tile, step);
    } else if (blocks == 1 && tile->length >= (int64_t)groups.width) {
        take_row_ends(tile, step, tile->length, pitch_of(groups) - (int64_t)groups.width,
                      pitch_of(groups));
    } else {
        take_blocks(tile, step, groups, blocks);
    }
    for (const TileFold *fold = step->folds; fold < step->folds + step->fold_count; fold++) {
        halve_periods(tile, fold, groups, tile->rows * blocks);
        if (blocks > 1) {
            join_blocks(tile, step, fold, groups, blocks);
        }
        lw_store_totals(tile, fold, 0, tile->rows);
    }
}

/* Takes the row in parts that grow, until a partial is no longer the identity. The last part may
 * repeat some elements, which does a fold of bools no harm. */
static void fold_until_settled(Tile *tile, const TileStep *step, int64_t row) {
    const Accumulator *only = step->accumulators;
    char identity = *(const char *)only->identity;
    int64_t period = step->period;
    for (int64_t done = 0, steps = FIRST_PART / period; done < tile->length && !tile->is_settled;
         done += steps * period, steps *= 4) {
        steps = lw_max(lw_min(steps, (tile->length - done) / period), 1);
        Offset start = {row, lw_min(done, tile->length - period)};
        lw_aim_links(tile, step, start, (Offset){0}, (Offset){0, period});
        lw_aim_partials(tile, step, 0, 0, true);
        lw_run_fold(tile, step, 1, steps);
        tile->is_settled = memchr(lw_partial_at(tile, only, 0), !identity, (size_t)period) != NULL;
    }
    char result = (char)(identity ^ tile->is_settled);
    lw_store_results(tile, step->folds, &(char *){&result}, row, 1);
    tile->is_settled &= tile->rows == 1 && tile->reduce->spans > 1; /* for the next span alone */
}

/* ---- Short rows, whose partials stay in registers ---- */

static void fold_whole_rows(Tile *tile, const TileStep *step) {
    lw_aim_links(tile, step, (Offset){0}, (Offset){0}, (Offset){0});
    for (size_t i = 0; i < step->accumulator_count; i++) {
        const Accumulator *each = &step->accumulators[i];
        tile->table.operands[each->input] = each->start;
        tile->table.operands[each->output] = tile->scratch + each->totals;
    }
    lw_cpu_fold_rows(step->kernel, &tile->table, (size_t)tile->rows, (size_t)tile->length,
                     lw_kernel_scratch(tile));
    for (size_t i = 0; i < step->fold_count; i++) {
        lw_store_totals(tile, &step->folds[i], 0, tile->rows);
    }
}

/* Its inputs must lie end to end, or be the same in every row, and it may give only partials. */
static bool choose_whole_rows(const CpuReduce *reduce, const TileStep *step) {
    int64_t length = reduce->length;
    bool suits = length > 1 && length <= CPU_LONGEST_WHOLE_ROW &&
                 length == lw_power_above(length) && lw_all_rows(reduce) * length >= LONG_CALL &&
                 !step->guard && step->accumulator_count <= CPU_MOST_WHOLE_FOLDS;
    for (const TileLink *link = step->links; suits && link < step->links + step->link_count;
         link++) {
        bool fills_vector = length >= CPU_GROUPS_AT_ONCE || link->wrap >= 0;
        suits = !link->is_output && (link->seen.across == length * link->seen.along ||
                                     (link->seen.across == 0 && fills_vector));
    }
    CpuKernel *combines[CPU_MOST_WHOLE_FOLDS];
    for (size_t i = 0; suits && i < step->accumulator_count; i++) {
        suits = step->accumulators[i].size >= (int64_t)sizeof(float);
        combines[i] = i < step->fold_count ? step->folds[i].combine : NULL;
    }
    return suits && lw_cpu_prepare_rows(step->kernel, combines, step->fold_count, (size_t)length);
}

/* ---- In runs: a sum of narrow integers has fewer partials than elements ---- */

static bool takes_flat_runs(const TileStep *step, int64_t length) {
    return step->is_flat && length == lw_power_above(length) && length <= step->period;
}

static CpuGroups groups_of_runs(const TileStep *step, int64_t length) {
    if (takes_flat_runs(step, length)) {
        return (CpuGroups){(size_t)(length / step->run), false};
    }
    return (CpuGroups){(size_t)(step->period / step->run),
                       length > step->period && length % step->period >= step->run};
}

static void fold_runs(Tile *tile, const TileStep *step, int64_t rows, int64_t steps) {
    lw_cpu_fold_runs(step->kernel, &tile->table, (size_t)rows, (size_t)steps, (size_t)step->period,
                     lw_kernel_scratch(tile));
}

/* The last period may overlap the one before, and give some rows their partials again. */
static void take_flat_runs(Tile *tile, const TileStep *step) {
    int64_t period = step->period;
    int64_t count = tile->rows * tile->length;
    lw_aim_links(tile, step, (Offset){0}, (Offset){0, period}, (Offset){0});
    lw_aim_partials(tile, step, 0, period / step->run, true);
    fold_runs(tile, step, count / period, 1);
    if (count % period != 0) {
        lw_aim_links(tile, step, (Offset){0, count - period}, (Offset){0}, (Offset){0});
        lw_aim_partials(tile, step, (count - period) / step->run, 0, true);
        fold_runs(tile, step, 1, 1);
    }
}

/* Gives how many elements of each row it took, which is all the whole runs. */
static int64_t take_runs(Tile *tile, const TileStep *step, int64_t gap, int64_t pitch) {
    int64_t period = step->period;
    int64_t end = tile->length - tile->length % step->run;
    lw_aim_links(tile, step, (Offset){0}, (Offset){1, 0}, (Offset){0, period});
    lw_aim_partials(tile, step, gap, pitch, true);
    fold_runs(tile, step, tile->rows, end / period);
    if (end % period != 0) {
        lw_aim_links(tile, step, (Offset){0, end - period}, (Offset){1, 0}, (Offset){0});
        lw_aim_partials(tile, step, end % period / step->run, pitch, false);
        fold_runs(tile, step, tile->rows, 1);
    }
    return end;
}

static void fold_in_runs(Tile *tile, const TileStep *step) {
    CpuGroups groups = groups_of_runs(step, tile->length);
    int64_t width = (int64_t)groups.width;
    int64_t pitch = pitch_of(groups);
    int64_t done = 0;
    if (takes_flat_runs(step, tile->length) && tile->rows * tile->length >= step->period) {
        take_flat_runs(tile, step);
        done = tile->length;
    } else if (tile->length >= step->period) {
        done = take_runs(tile, step, pitch - width, pitch);
    } else {
        lw_clear_partials(tile, step->accumulators, step->accumulator_count, tile->rows * pitch);
    }
    for (; done < tile->length; done += width) {
        lw_aim_links(tile, step, (Offset){0, done}, (Offset){1, 0}, (Offset){0});
        lw_aim_partials(tile, step, pitch - width, pitch, false);
        lw_run_part(tile, step, tile->rows, lw_min(width, tile->length - done));
    }
    for (const TileFold *fold = step->folds; fold < step->folds + step->fold_count; fold++) {
        lw_halve_groups(tile, fold, groups, tile->rows);
        lw_store_totals(tile, fold, 0, tile->rows);
    }
}

/* Gives whether the step takes runs, and then has its period. */
static bool choose_runs(const CpuReduce *reduce, TileStep *step) {
    CpuRuns runs = lw_cpu_runs(step->kernel);
    int64_t shortest = lw_max((int64_t)runs.shortest_period, CPU_SHORTEST_PERIOD);
    step->run = (int64_t)runs.length;
    step->period = lw_min(VECTORS_IN_FLIGHT * shortest, WIDTH * step->run);
    bool is_flat = takes_flat_runs(step, reduce->length);
    while (!is_flat && step->period > shortest && step->period * PERIODS_FOR_WIDER > reduce->span) {
        step->period /= 2;
    }
    return step->run > 1 && reduce->span >= (is_flat ? 2 * step->run : step->period) &&
           lw_cpu_prepare_runs(step->kernel, (size_t)step->period);
}

/* ---- Choosing ---- */

void lw_fold_along(Tile *tile, const TileStep *step) {
    if (step->takes_whole_rows && tile->rows >= CPU_GROUPS_AT_ONCE) {
        fold_whole_rows(tile, step);
    } else if (step->run > 1) {
        fold_in_runs(tile, step);
    } else if (step->may_stop && tile->length > FIRST_PART) {
        for (int64_t row = 0; row < tile->rows; row++) {
            fold_until_settled(tile, step, row);
        }
    } else {
        fold_blocks(tile, step);
    }
}

static int64_t choose_period(const CpuReduce *reduce, const TileStep *step) {
    int64_t lanes = (int64_t)lw_cpu_fold_lanes(step->kernel);
    int64_t widest = lw_widest_period(step);
    int64_t length = lw_power_above(reduce->length);
    if (length <= WIDTH) {
        return step->is_flat && length == reduce->length ? widest
                                                         : lw_max(length, CPU_SHORTEST_PERIOD);
    }
    int64_t period = WIDTH;
    while (reduce->may_reorder && reduce->stack.depth == 0 && period < widest &&
           period * (period < lanes ? 2 : PERIODS_FOR_WIDER) <= reduce->span) {
        period *= 2;
    }
    return period;
}

/* Spans may differ in their gaps, and lw_cpu_halve reads whole vectors of groups. */
void lw_plan_along(const CpuReduce *reduce, TileStep *step) {
    if (choose_runs(reduce, step)) {
        step->groups = groups_of_runs(step, reduce->span);
        step->partial_count =
            (reduce->tile_rows + CPU_GROUPS_AT_ONCE) * 2 * (int64_t)step->groups.width;
        return;
    }
    step->run = 1;
    step->period = choose_period(reduce, step);
    step->block = reduce->local_positions ? reduce->local_positions
                  : reduce->is_exact      ? lw_power_above(reduce->span)
                                          : SEQUENCE * step->period;
    step->groups = groups_of(step, reduce->span);
    step->takes_whole_rows = choose_whole_rows(reduce, step);
    int64_t width = (int64_t)step->groups.width;
    int64_t pitch = reduce->length % width != 0 ? 2 * width : width;
    step->partial_count = reduce->tile_rows * lw_divide_up(reduce->span, step->block) * pitch +
                          (int64_t)2 * CPU_GROUPS_AT_ONCE * WIDTH;
}
