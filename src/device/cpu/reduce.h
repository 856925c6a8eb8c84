/* How the CPU runs a reduce.
 *
 * A tile is some neighbouring rows, or one span of them if they are long. Each tile goes through
 * all of the task's steps while it is in the cache, and threads share the tiles. A kernel's vector
 * lanes go one of two ways:
 *
 *   along   a row. This suits most dense rows of 16 elements or more.
 *   across  the tile's rows, one lane for each. This suits shorter rows, and outer axes.
 *
 * An operand that is not dense in that direction is copied through a buffer. reduce_tiling.c makes
 * these choices, reduce_steps.c finds the kernels, reduce.c walks the tiles, and fold.c folds. */
#ifndef LW_DEVICE_CPU_REDUCE_H
#define LW_DEVICE_CPU_REDUCE_H

#include "device/cpu/cpu.h"
#include "ir/rewrites.h"

typedef struct Strides {
    int64_t across, along;
} Strides;

typedef struct TileOperand {
    Role role; /* a scalar counts as an input */
    int64_t size;
    const Operand *array; /* NULL if it exists only for the tile at hand */
    Strides own;          /* the array's */
    Strides seen;         /* of what a kernel is given */
    bool is_buffered;
    bool is_streamed; /* an output whose buffer is dense, and is copied past the cache */
    bool is_local;    /* positions, or a result that is one, which a step counts within a block */
    size_t buffer;    /* its offset in the scratch memory */
} TileOperand;

/* A link to anything but a partial. */
typedef struct TileLink {
    size_t number, operand;
    Strides seen; /* the operand's */
    int64_t wrap; /* the bits of an element's index that count; local positions repeat */
    bool is_output;
} TileLink;

typedef struct Accumulator {
    size_t input, output; /* the kernel's operands for its partials */
    size_t operand;       /* the task's, for its result */
    int64_t size;
    uint64_t identity[2];         /* as many elements as fit */
    lw_dtype short_dtype;         /* its partials', if they are narrower than its result */
    const TileOperand *positions; /* if it holds local ones, their operand */
    char *start;                  /* a period of identities */
    /* Offsets in the scratch memory: of its partials, and of room for what folding those leaves. */
    size_t partials, totals;
} Accumulator;

typedef struct TileFold {
    Accumulator *accumulators;
    size_t count;
    CpuKernel *combine;
} TileFold;

typedef struct TileStep {
    CpuKernel *kernel; /* NULL if it combines in pairs, which the fold does alone */
    TileLink *links;
    size_t link_count;
    Accumulator *accumulators; /* of all its folds */
    size_t accumulator_count;
    TileFold *folds;
    size_t fold_count;
    bool is_per_row;
    bool is_scanned; /* its output is, before the next step */
    bool is_copy;    /* from its first link to its second */
    bool is_flat;    /* its operands are dense over the whole tile, or have one value */

    int64_t period; /* the partials that its kernel holds at once */
    int64_t run;    /* neighbours that join one partial; the period counts each of them */
    int64_t block;  /* a power of two: the most elements of a row that join one set of partials */
    int64_t partial_count; /* that each accumulator needs room for */
    CpuGroups groups;      /* of a whole span's partials */
    bool takes_whole_rows; /* one loop folds them, and leaves no partials */
    bool may_stop;         /* it folds bools, and one that is not the identity settles the result */
    /* Or NULL. A bool for each row: if none is true, the step has nothing to fold. */
    const TileOperand *guard;
} TileStep;

enum { CHAIN_COUNT = 3 };

typedef struct TileScan {
    const Scan *task;                   /* NULL if it does not scan */
    CpuKernel *chains[CHAIN_COUNT];     /* these give an element 1, 2 and 4 carries */
    size_t lines;                       /* the offset of the carries in the scratch memory */
    const TileStep *copy_in, *copy_out; /* the steps around it, if they only copy; or NULL */
    bool fetches_ahead;
} TileScan;

typedef struct CpuReduce {
    CpuShares shares; /* of tiles */
    Loop loop;        /* its last axis counts a plane's rows */
    int64_t length;   /* of a row */
    bool may_reorder, is_exact;
    /* If it has them, a tile takes the same row of adjacent stacks, and then the next. */
    Stack stack;
    int64_t stacked_tiles; /* so many take each step down together, and read memory in order */
    TileOperand *operands; /* the task's, then the values that its steps compute per row */
    size_t operand_count;
    TileStep *steps;
    size_t step_count;
    TileScan scan;

    bool buffers_outputs;
    bool runs_across;
    int64_t tile_rows;
    int64_t span;            /* a power of two blocks, or the whole row */
    int64_t spans;           /* in a row */
    int64_t local_positions; /* they count up to this power of two, and then start again */
    CpuStores stores;
    size_t kernel_scratch; /* its offset in the scratch memory */
    size_t scratch_size;
} CpuReduce;

static inline int64_t lw_plane_rows(const CpuReduce *reduce) {
    return reduce->loop.shape[reduce->loop.rank - 1];
}

static inline int64_t lw_all_rows(const CpuReduce *reduce) {
    return reduce->loop.length * lw_max(reduce->stack.depth, 1);
}

/* Whether one thread takes all the spans of a row, one after another. */
static inline bool lw_takes_spans_in_order(const CpuReduce *reduce) {
    return reduce->scan.task && !reduce->scan.task->is_cut;
}

/* The bytes of a scan's line. Generated code is very slow on part of a vector in place, so for it
 * they are rounded up to whole cache lines. */
static inline int64_t lw_padded_line(int64_t rows, int64_t size) {
    int64_t bytes = rows * size;
    return lw_cpu_generates_code() ? (int64_t)lw_round_to_lines((size_t)bytes) : bytes;
}

/* Gives the offset of that much scratch memory. */
static inline size_t lw_reserve_scratch(CpuReduce *reduce, int64_t bytes) {
    size_t offset = reduce->scratch_size;
    reduce->scratch_size += lw_round_to_lines((size_t)bytes);
    return offset;
}

/* ---- reduce_tiling.c ---- */

int64_t lw_choose_cpu_span(Queue *queue, Task *task);
/* Once the span is final, this gives each operand its strides and its buffer. */
void lw_place_tile_operands(CpuReduce *reduce);
/* What each element of a tile brings into the cache. */
int64_t lw_element_bytes(const CpuReduce *reduce);
/* Whether a kernel should fetch what the next tile will read of it. */
bool lw_is_fetched_ahead(const CpuReduce *reduce, const TileOperand *operand);

/* ---- reduce_steps.c ---- */

void lw_compile_cpu_reduce(Queue *queue, Task *task);
/* lw_cpu_finish for each of its kernels. */
void lw_finish_cpu_reduce(Arena *arena, const Task *task);

/* ---- reduce.c ---- */

typedef struct Tile {
    const CpuReduce *reduce;
    void *const *memory;
    char *scratch;
    int64_t plane, row, rows;
    int64_t level;               /* of its rows in their stacks */
    int64_t span, first, length; /* its number, and the elements of each row that it has */
    bool is_settled;             /* the span before it had a step that stopped early */
    char *data[LW_MAX_OPERANDS + MOST_HEAD_VALUES]; /* what a kernel is given of each operand */
    CpuTable table;
} Tile;

/* A distance in a tile. */
typedef struct Offset {
    int64_t rows, elements;
} Offset;

/* Lines across a tile lie end to end only if it has all the plane's rows. */
static inline bool lw_is_flat(const Tile *tile, const TileStep *step) {
    return step->is_flat &&
           (!tile->reduce->runs_across || tile->rows == lw_plane_rows(tile->reduce));
}

/* That of the tile's first element. */
int64_t lw_tile_position(const Tile *tile, const TileOperand *operand);
/* Points the table at a place in the tile, and says how far its rows and its steps lie apart. */
void lw_aim_links(Tile *tile, const TileStep *step, Offset start, Offset row, Offset each_step);

/* These compute a range of its tiles, or of its rows if they are one span long. */
void lw_run_cpu_tiles(const Task *task, void *const *memory, int64_t begin, int64_t end,
                      char *scratch);
void lw_run_cpu_rows(const Task *task, void *const *memory, int64_t begin, int64_t end,
                     char *scratch);

/* ---- scan.c ---- */

/* Gives the cost of an element, and raises `kernel_bytes` to its kernels' scratch memory. */
double lw_compile_cpu_scan(Queue *queue, CpuReduce *reduce, int64_t *kernel_bytes);
/* Whether the scan of this tile does the step's work as it goes. */
bool lw_scan_replaces(const Tile *tile, const TileStep *step);
void lw_scan_tile(Tile *tile);

/* ---- fold.c ---- */

/* Chooses how the step folds, once it has its kernels. */
void lw_plan_folds(Arena *arena, const CpuReduce *reduce, TileStep *step);
lw_status lw_finish_folds(const CpuReduce *reduce, const TileStep *step);
void lw_fold_tile(Tile *tile, const TileStep *step);

#endif
