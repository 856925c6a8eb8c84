/* A kernel's loops, which kernel.c makes and run.c drives. */
#ifndef LW_CODEGEN_CPU_KERNEL_H
#define LW_CODEGEN_CPU_KERNEL_H

#include <stdatomic.h>

#include "codegen/cpu/cpu.h"
#include "codegen/cpu/halving.h"
#include "codegen/cpu/interpreter.h"
#include "codegen/cpu/target.h"

enum {
    PERIOD_COUNT = 5,
    GROUPS_COUNT = 10,
    LENGTH_COUNT = 7,
    WIDTH_COUNT = 8,
    SHORT_ROW_STEP = 32
};

/* Each kind from LOOP_FOLDING on starts a range of numbers, so the order matters. */
typedef enum LoopKind {
    LOOP_NARROW,    /* one vector in each iteration; this has nothing to do with narrow.c's lanes */
    LOOP_WIDE,      /* several */
    LOOP_STREAMED,  /* likewise, with stores that bypass the cache */
    LOOP_GENERAL,   /* narrow, and the only one of these that never bails */
    LOOP_WIDE_ROWS, /* these three only if the kernel has_row_loop */
    LOOP_SHORT_ROWS, /* its step is SHORT_ROW_STEP */
    LOOP_NARROW_ROWS,
    LOOP_FOLDING,                                  /* one for each period, from the shortest */
    LOOP_RUNS = LOOP_FOLDING + PERIOD_COUNT,       /* likewise */
    LOOP_HALVING = LOOP_RUNS + PERIOD_COUNT,       /* two for each width: without gaps, and with */
    LOOP_WHOLE_ROWS = LOOP_HALVING + GROUPS_COUNT, /* one for each length, from 2 */
    LOOP_PAIRING = LOOP_WHOLE_ROWS + LENGTH_COUNT,
    LOOP_SCANNING, /* one for each width, from 2 */
    LOOP_KIND_COUNT = LOOP_SCANNING + WIDTH_COUNT
} LoopKind;

static inline bool lw_is_row_loop(LoopKind kind) {
    return kind == LOOP_WIDE_ROWS || kind == LOOP_SHORT_ROWS || kind == LOOP_NARROW_ROWS;
}

static inline LoopKind lw_folding_loop(size_t period) {
    return (LoopKind)(LOOP_FOLDING + lw_lowest_bit(period / CPU_SHORTEST_PERIOD));
}

static inline LoopKind lw_runs_loop(size_t period) {
    return (LoopKind)(lw_folding_loop(period) + PERIOD_COUNT);
}

static inline LoopKind lw_halving_loop(CpuGroups groups) {
    return (LoopKind)(LOOP_HALVING + 2 * lw_lowest_bit(groups.width / 2) + groups.have_gaps);
}

static inline LoopKind lw_whole_rows_loop(size_t length) {
    return (LoopKind)(LOOP_WHOLE_ROWS + lw_lowest_bit(length / 2));
}

/* Generated code, or else an interpreter. The step of that, and of a masked loop, is 1. */
typedef struct CpuLoop {
    LoopFunction *function;
    const Interpreter *interpreter;
    size_t lanes, step;
    bool has_rows;
    void *code;
    size_t code_size;
} CpuLoop;

struct CpuKernel {
    _Atomic(CpuLoop *) loops[LOOP_KIND_COUNT]; /* NULL until one is needed */
    const Target *target;
    size_t lanes;
    Stream *streams; /* inputs first */
    size_t stream_count;
    size_t input_stream_count;
    Stream *fold_streams; /* if it folds: those that move, and then the partials */
    size_t fold_stream_count, first_partial;
    OperandSet used, strided, consecutive;
    CpuFolding folding;
    size_t spill_size; /* the scratch memory that a loop may use; the rest is for tails */
    size_t scratch_size;
    IrProgram bodies[2];    /* by IrBody */
    CpuLoop interpreted[2]; /* likewise; with a target, the general one stands in for any loop */
    double cost;            /* lw_cpu_cost's */
    bool may_bail;
    bool has_row_loop;
    OperandSet fetched_ahead;
    bool rereads;
    Arena arena;
};

/* The scratch memory in which a tail gives each stream a whole vector of elements. */
enum { STAGE_SIZE = LARGEST_VECTOR / 4 * 16 };

/* Generates a loop that is still NULL. If that fails, it gives the interpreter. */
const CpuLoop *lw_make_loop(CpuKernel *kernel, LoopKind kind);

static inline const CpuLoop *lw_loop_of(CpuKernel *kernel, LoopKind kind) {
    const CpuLoop *loop = atomic_load_explicit(&kernel->loops[kind], memory_order_acquire);
    return loop ? loop : lw_make_loop(kernel, kind);
}

/* ---- For tests ---- */

/* lw_cpu_create for a target that the processor supports, or for the interpreter if it is NULL. */
lw_status lw_cpu_create_for(const Target *target, const IrProgram *program, IrVariant variant,
                            CpuKernel **kernel);

/* Whether the interpreter stands in for any loop so far. */
bool lw_cpu_is_interpreted(const CpuKernel *kernel);

#endif
