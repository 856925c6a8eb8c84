/* How the CPU goes through reductions along one axis.
 *
 * A row is the elements along that axis, and a tile is some neighbouring rows, or one span of them
 * if they are long. Each tile goes through all of a nest's steps while it is in the cache. A
 * kernel's lanes run along a row, or else across the tile's rows. */
#ifndef LW_RUNTIME_NEST_H
#define LW_RUNTIME_NEST_H

#include "lang/planner.h"
#include "runtime/halving.h"
#include "runtime/loop.h"
#include "runtime/scratch.h"

typedef enum Role {
    ROLE_UNUSED,
    ROLE_INPUT,
    ROLE_POSITION,
    ROLE_OUTPUT,
    ROLE_RESULT,       /* an array, with a dense copy for each slot if there are several spans */
    ROLE_LOCAL_RESULT, /* these two exist only for the tile at hand */
    ROLE_KEPT
} Role;

typedef struct Strides {
    int64_t across, along;
} Strides;

typedef struct NestOperand {
    Role role;
    int64_t size;
    const LoopOperand *array; /* over the other axes; NULL if there is none */
    Strides own;              /* the array's */
    Strides seen;             /* of what a kernel is given */
    bool is_buffered;
    bool is_streamed; /* an output whose buffer is dense, and is copied past the cache */
    size_t buffer;    /* its offset in the scratch memory */
} NestOperand;

/* A kernel's operand `number` is the nest's `operand`. */
typedef struct Link {
    size_t number, operand;
    Strides seen; /* the operand's */
} Link;

/* One reduction in a step. */
typedef struct Fold {
    size_t input, output; /* the kernel's operands for its partials */
    size_t operand;       /* the nest's, for its result */
    int64_t size;
    uint64_t identity[2];   /* as many elements as fit */
    const Halving *halving; /* one of these two is NULL */
    CpuKernel *combine;
    size_t partials; /* their offset in the scratch memory */
} Fold;

typedef struct Step {
    CpuKernel *kernel;
    Link *links;
    size_t link_count;
    Fold *folds;
    size_t fold_count;
    OperandSet partials; /* each fold's input and output */
    bool is_per_row;     /* it computes one element for each row */
} Step;

typedef struct Nest {
    Loop loop;      /* the other axes. The last counts a plane's rows. */
    int64_t length; /* of a row; not 0 */
    NestOperand *operands;
    size_t operand_count;
    Step *steps;
    size_t step_count;

    bool rereads_tiles;  /* several steps go along the rows */
    bool halves_quickly; /* every fold has a Halving, so that small tiles of whole rows pay */
    bool buffers_outputs;
    bool runs_across;
    int64_t tile_rows;
    int64_t span;  /* a power of two blocks, or the whole row */
    int64_t spans; /* in a row */

    CpuStores stores;
    int64_t nanoseconds; /* a guess, for one thread */
    int threads;
    size_t spare;          /* the offset of room to transpose any fold's partials */
    size_t kernel_scratch; /* likewise */
    size_t scratch_size;   /* for each thread */
} Nest;

/* Blocks and spans lie in slots, in the order of their numbers' reversed bits, and the identity
 * pads them to a power of two. So to fold slots by halves is to combine adjacent pairs. */
static inline int64_t lw_slots_for(int64_t count) {
    int64_t slots = 1;
    while (slots < count) {
        slots *= 2;
    }
    return slots;
}

static inline int64_t lw_parts_in(int64_t length, int64_t part) {
    return (length + part - 1) / part;
}

/* Chooses the tiles, once the loop, the length, and the operands' roles, sizes, arrays and strides
 * along a row are set. False if `whole_rows` are asked for, but would be slow. */
bool lw_tile_nest(Nest *nest, bool whole_rows);
/* The kernel's operands whose next tile a step should fetch, so that memory is never idle. */
OperandSet lw_fetched_in_step(const Nest *nest, const Step *step);
/* The kernel's operands that have one value in each of a step's runs. */
OperandSet lw_uniform_in_step(const Nest *nest, const Step *step);
/* Completes a nest whose steps are set. `cost` is the sum of their kernels' lw_cpu_cost. */
void lw_finish_nest(Nest *nest, double cost);

/* `scratch` is aligned, with scratch_size bytes for each thread. */
void lw_run_nest(const Nest *nest, char *scratch);

#endif
