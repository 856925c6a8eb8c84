/* Runs a nest. */
#include "runtime/nest.h"

#include <string.h>

#include "base/float_state.h"
#include "runtime/copy.h"
#include "runtime/pool.h"

_Static_assert((int)REDUCTION_PARTIALS == (int)CPU_FOLD_PERIOD, "lw_cpu_fold keeps the order");

typedef struct Tile {
    const Nest *nest;
    char *scratch;
    int64_t plane, row, rows;
    int64_t span, first, length; /* its number, and the elements of each row that it has */
    char *data[LW_MAX_OPERANDS]; /* what a kernel is given of each of the nest's operands */
    void *pointers[LW_MAX_OPERANDS];
} Tile;

/* The slot of the number after that of `slot`. */
static int64_t next_slot(int64_t slot, int64_t slots) {
    int64_t bit = slots / 2;
    for (; slot & bit; bit >>= 1) {
        slot ^= bit;
    }
    return slot | bit;
}

static int64_t slot_of(int64_t number, int64_t slots) {
    int64_t slot = 0;
    for (; slots > 1; slots /= 2, number /= 2) {
        slot = 2 * slot + number % 2;
    }
    return slot;
}

/* ---- Operands ---- */

/* Of the tile's first row. */
static int64_t row_offset(const Tile *tile, const NestOperand *operand) {
    const Loop *loop = &tile->nest->loop;
    int64_t plane =
        tile->plane ? lw_offset_of(loop, operand->array, 0, loop->rank - 2, tile->plane) : 0;
    return plane + tile->row * operand->own.across;
}

static char *array_at(const Tile *tile, const NestOperand *operand) {
    return operand->array->data + row_offset(tile, operand) + tile->first * operand->own.along;
}

/* Copies an input to its buffer, or an output from it. */
static void stage(const Tile *tile, const NestOperand *operand) {
    Grid array = {array_at(tile, operand), operand->own.across, operand->own.along};
    Grid buffer = {tile->scratch + operand->buffer, operand->seen.across, operand->seen.along};
    if (operand->is_streamed) {
        lw_copy_streamed(array.data, buffer.data, tile->rows * buffer.row_stride);
        return;
    }
    bool is_output = operand->role == ROLE_OUTPUT;
    lw_copy_grid(is_output ? &array : &buffer, is_output ? &buffer : &array,
                 operand->seen.across ? tile->rows : 1, operand->seen.along ? tile->length : 1,
                 operand->size);
}

static void write_positions(const Tile *tile, const NestOperand *operand) {
    int64_t start = row_offset(tile, operand) + tile->first * operand->own.along;
    int64_t rows = operand->seen.across ? tile->rows : 1;
    int64_t length = operand->seen.along ? tile->length : 1;
    int64_t step = operand->seen.along / operand->size;
    int64_t increase = operand->own.along;
    for (int64_t row = 0; row < rows; row++) {
        int64_t *line = (void *)(tile->scratch + operand->buffer + row * operand->seen.across);
        int64_t first = start + row * operand->own.across;
        for (int64_t i = 0; i < length; i++) {
            line[i * step] = first + i * increase;
        }
    }
}

static void fill_buffer(const Tile *tile, const NestOperand *operand) {
    if (operand->role == ROLE_POSITION) {
        write_positions(tile, operand);
    } else if (operand->role == ROLE_INPUT) {
        stage(tile, operand);
    }
}

static void open_tile(Tile *tile) {
    for (size_t i = 0; i < tile->nest->operand_count; i++) {
        const NestOperand *operand = &tile->nest->operands[i];
        if (operand->is_buffered) {
            tile->data[i] = tile->scratch + operand->buffer;
            fill_buffer(tile, operand);
        } else if (operand->role == ROLE_RESULT) {
            int64_t slot = slot_of(tile->span, lw_slots_for(tile->nest->spans));
            tile->data[i] = operand->array->data + row_offset(tile, operand) +
                            slot * tile->nest->loop.length * operand->size;
        } else if (operand->array) {
            tile->data[i] = array_at(tile, operand);
        }
    }
}

static void point_at(Tile *tile, const Step *step, int64_t row, int64_t element) {
    const Link *links = step->links;
    for (size_t i = 0, count = step->link_count; i < count; i++) {
        tile->pointers[links[i].number] = tile->data[links[i].operand] +
                                          row * links[i].seen.across +
                                          element * links[i].seen.along;
    }
}

/* ---- Partials ---- */

static void fill_with_identity(const Fold *fold, char *data, int64_t count) {
    const uint64_t identity[] = {fold->identity[0], fold->identity[1]};
    int64_t bytes = count * fold->size;
    if (identity[0] == 0) {
        memset(data, 0, (size_t)bytes);
        return;
    }
    int64_t done = 0;
    for (; bytes - done >= (int64_t)sizeof identity; done += (int64_t)sizeof identity) {
        memcpy(data + done, identity, sizeof identity);
    }
    if (done < bytes) {
        memcpy(data + done, fold->identity, (size_t)(bytes - done));
    }
}

/* Folds `count` lines of `width` elements by halves, into the first. */
static void halve(const Fold *fold, char *lines, int64_t count, int64_t width, char *scratch) {
    for (int64_t half = lw_slots_for(count) / 2; half > 0; count = half, half /= 2) {
        void *operands[] = {lines, lines + half * width * fold->size, lines};
        int64_t length = (count - half) * width;
        if (fold->halving) {
            fold->halving->join(lines, operands[1], length);
        } else {
            lw_cpu_run(fold->combine, operands, (size_t)length, scratch, STORES_CACHED);
        }
    }
}

static void open_partials(const Tile *tile, const Step *step, int64_t count) {
    for (const Fold *fold = step->folds; fold < step->folds + step->fold_count; fold++) {
        fill_with_identity(fold, tile->scratch + fold->partials, count);
    }
}

static void point_at_partials(Tile *tile, const Step *step, int64_t index) {
    for (const Fold *fold = step->folds; fold < step->folds + step->fold_count; fold++) {
        char *partial = tile->scratch + fold->partials + index * fold->size;
        tile->pointers[fold->input] = partial;
        tile->pointers[fold->output] = partial;
    }
}

/* Each line has an element for each of the tile's rows. */
static void store_result(const Tile *tile, const Fold *fold, char *lines, int64_t count) {
    halve(fold, lines, count, tile->rows, tile->scratch + tile->nest->kernel_scratch);
    int64_t stride = tile->nest->operands[fold->operand].seen.across;
    lw_copy_grid(&(Grid){tile->data[fold->operand], 0, stride}, &(Grid){lines, 0, fold->size}, 1,
                 tile->rows, fold->size);
}

/* ---- Steps ---- */

static void run_kernel(Tile *tile, const Step *step, int64_t count, CpuStores stores) {
    lw_cpu_run(step->kernel, tile->pointers, (size_t)count,
               tile->scratch + tile->nest->kernel_scratch, stores);
}

static void fold_across(Tile *tile, const Step *step) {
    int64_t partials = lw_min(tile->length, REDUCTION_PARTIALS);
    open_partials(tile, step, partials * tile->rows);
    for (int64_t element = 0; element < tile->length; element++) {
        point_at(tile, step, 0, element);
        point_at_partials(tile, step, element % REDUCTION_PARTIALS * tile->rows);
        run_kernel(tile, step, tile->rows, STORES_CACHED);
    }
    for (const Fold *fold = step->folds; fold < step->folds + step->fold_count; fold++) {
        store_result(tile, fold, tile->scratch + fold->partials, partials);
    }
}

static bool repeats_tail(int64_t length) {
    return length > REDUCTION_PARTIALS && length % REDUCTION_PARTIALS != 0;
}

/* Less than a period at the end is slow, so a whole one repeats some elements into spare partials.
 * They lie just before the block's own, which are at `index`. */
static void fold_tail(Tile *tile, const Step *step, int64_t row, int64_t index) {
    point_at(tile, step, row, tile->length - REDUCTION_PARTIALS);
    point_at_partials(tile, step, index + tile->length % REDUCTION_PARTIALS - REDUCTION_PARTIALS);
    lw_cpu_fold(step->kernel, tile->pointers, &step->partials, 0, REDUCTION_PARTIALS,
                tile->scratch + tile->nest->kernel_scratch);
}

/* Where the partials of a tile's blocks lie: by slot and then by row, counted in elements. */
typedef struct Blocks {
    int64_t slots, first, pitch;
} Blocks;

static void fold_row(Tile *tile, const Step *step, int64_t row, Blocks blocks) {
    char *scratch = tile->scratch + tile->nest->kernel_scratch;
    int64_t end = tile->length - (blocks.first ? tile->length % REDUCTION_PARTIALS : 0);
    int64_t index = 0;
    point_at(tile, step, row, 0);
    for (int64_t start = 0, slot = 0, length = tile->length; start < length;
         start += REDUCTION_BLOCK) {
        index = blocks.first + (slot * tile->rows + row) * blocks.pitch;
        point_at_partials(tile, step, index);
        lw_cpu_fold(step->kernel, tile->pointers, &step->partials, (size_t)start,
                    (size_t)lw_min(start + REDUCTION_BLOCK, end), scratch);
        slot = next_slot(slot, blocks.slots);
    }
    if (end < tile->length) {
        fold_tail(tile, step, row, index);
    }
}

/* For generated code, the partials of all the tile's blocks are transposed into long runs. */
static void finish_blocks(const Tile *tile, const Fold *fold, Blocks blocks) {
    char *partials = tile->scratch + fold->partials + blocks.first * fold->size;
    char *lines = tile->scratch + tile->nest->spare;
    int64_t count = blocks.slots * tile->rows;
    if (!fold->halving) {
        lw_copy_grid(&(Grid){lines, count * fold->size, fold->size},
                     &(Grid){partials, fold->size, blocks.pitch * fold->size}, REDUCTION_PARTIALS,
                     count, fold->size);
        store_result(tile, fold, lines, REDUCTION_PARTIALS * blocks.slots);
    } else if (blocks.slots == 1 && tile->nest->operands[fold->operand].role == ROLE_LOCAL_RESULT) {
        fold->halving->fold_blocks(tile->data[fold->operand], partials, blocks.pitch, count);
    } else {
        fold->halving->fold_blocks(lines, partials, blocks.pitch, count);
        store_result(tile, fold, lines, blocks.slots);
    }
}

static void fold_along(Tile *tile, const Step *step) {
    int64_t spare = repeats_tail(tile->length) ? REDUCTION_PARTIALS : 0;
    Blocks blocks = {lw_slots_for(lw_parts_in(tile->length, REDUCTION_BLOCK)), spare,
                     spare + REDUCTION_PARTIALS};
    open_partials(tile, step, blocks.slots * tile->rows * blocks.pitch);
    for (int64_t row = 0; row < tile->rows; row++) {
        fold_row(tile, step, row, blocks);
    }
    for (const Fold *fold = step->folds; fold < step->folds + step->fold_count; fold++) {
        finish_blocks(tile, fold, blocks);
    }
}

static void map_tile(Tile *tile, const Step *step) {
    bool across = tile->nest->runs_across || step->is_per_row;
    int64_t runs = step->is_per_row ? 1 : across ? tile->length : tile->rows;
    for (int64_t run = 0; run < runs; run++) {
        point_at(tile, step, across ? 0 : run, across ? run : 0);
        run_kernel(tile, step, across ? tile->rows : tile->length,
                   across ? STORES_CACHED : tile->nest->stores);
    }
}

static void run_tile(Tile *tile) {
    const Nest *nest = tile->nest;
    open_tile(tile);
    for (const Step *step = nest->steps; step < nest->steps + nest->step_count; step++) {
        if (step->fold_count == 0) {
            map_tile(tile, step);
        } else if (nest->runs_across) {
            fold_across(tile, step);
        } else {
            fold_along(tile, step);
        }
    }
    for (size_t i = 0; nest->buffers_outputs && i < nest->operand_count; i++) {
        if (nest->operands[i].role == ROLE_OUTPUT && nest->operands[i].is_buffered) {
            stage(tile, &nest->operands[i]);
        }
    }
}

/* ---- The whole nest ---- */

typedef struct Job {
    const Nest *nest;
    char *scratch;
    int64_t plane_rows, bands; /* a band is the rows of one tile */
} Job;

/* Tiles are numbered in the order of their place in memory, with these as the digits. */
typedef struct TileNumber {
    int64_t plane, outer, inner;
} TileNumber;

static void place_tile(Tile *tile, const Job *job, TileNumber number) {
    const Nest *nest = job->nest;
    tile->plane = number.plane;
    tile->row = (nest->runs_across ? number.inner : number.outer) * nest->tile_rows;
    tile->rows = lw_min(nest->tile_rows, job->plane_rows - tile->row);
    tile->span = nest->runs_across ? number.outer : number.inner;
    tile->first = tile->span * nest->span;
    tile->length = lw_min(nest->span, nest->length - tile->first);
}

static void run_tiles(void *argument, int thread, int64_t begin, int64_t end) {
    const Job *job = argument;
    const Nest *nest = job->nest;
    Tile tile;
    tile.nest = nest;
    tile.scratch = job->scratch + (size_t)thread * nest->scratch_size;
    int64_t inners = nest->runs_across ? job->bands : nest->spans;
    int64_t outers = nest->runs_across ? nest->spans : job->bands;
    TileNumber number = {begin / inners / outers, begin / inners % outers, begin % inners};
    FloatState saved = lw_enter_default_floats();
    for (int64_t index = begin; index < end; index++) {
        place_tile(&tile, job, number);
        run_tile(&tile);
        if (++number.inner == inners) {
            number.inner = 0;
            number.outer = number.outer + 1 < outers ? number.outer + 1 : 0;
            number.plane += number.outer == 0;
        }
    }
    lw_restore_floats(saved);
}

static void join_spans(const Nest *nest, const Fold *fold, char *scratch) {
    char *results = nest->operands[fold->operand].array->data;
    int64_t width = nest->loop.length;
    int64_t slots = lw_slots_for(nest->spans);
    for (int64_t span = nest->spans; span < slots; span++) {
        fill_with_identity(fold, results + slot_of(span, slots) * width * fold->size, width);
    }
    FloatState saved = lw_enter_default_floats();
    halve(fold, results, slots, width, scratch + nest->kernel_scratch);
    lw_restore_floats(saved);
}

void lw_run_nest(const Nest *nest, char *scratch) {
    int64_t plane_rows = nest->loop.shape[nest->loop.rank - 1];
    Job job = {nest, scratch, plane_rows, lw_parts_in(plane_rows, nest->tile_rows)};
    int64_t tiles = nest->loop.length / plane_rows * job.bands * nest->spans;
    lw_share_range(run_tiles, &job, tiles, 1, (int)lw_min(nest->threads, tiles), nest->nanoseconds);
    for (size_t i = 0; nest->spans > 1 && i < nest->steps->fold_count; i++) {
        join_spans(nest, &nest->steps->folds[i], scratch);
    }
}
