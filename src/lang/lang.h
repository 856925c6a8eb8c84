/* The front end: text -> syntax tree -> typed graph -> IR. Each stage throws through its arena. */
#ifndef LW_LANG_LANG_H
#define LW_LANG_LANG_H

#include "ir/ir.h"

typedef struct Type {
    lw_dtype dtype;
    bool is_weak;
} Type;

typedef struct ProgramInput {
    const char *name;
    lw_dtype dtype; /* from `def main`, or LW_NO_DTYPE */
    bool is_result; /* it is no input, but a reduction's result that a stage reads */
} ProgramInput;

/* Never changes once parsed, so threads may share it. */
typedef struct Program {
    const ProgramInput *inputs;
    size_t input_count;
    size_t output_count;
    bool may_reduce;
    const struct Module *module;
} Program;

/* Checks the syntax, names and limits. It keeps a copy of `text`. */
const Program *lw_parse_program(Arena *arena, const char *text);

/* A program whose types and overloads are resolved; lang/graph.h defines it. */
typedef struct Graph Graph;

/* Where the code will run. The library's @only definitions serve one of those after the first. */
typedef enum Platform { PLATFORM_IEEE, PLATFORM_AVX512, PLATFORM_CUDA, PLATFORM_SHADER } Platform;

/* A shader has no 64-bit types. So a weak value that is known only at run time has these there,
 * and one that keeps its 64 bits is a constant. Any other type stays as it is. */
lw_dtype lw_short_dtype(lw_dtype weak);

const Graph *lw_check_program(Arena *arena, const Program *program, const Type *inputs,
                              lw_mode mode, Platform platform);

/* The inputs whose shapes broadcast to each output's. */
void lw_find_shape_inputs(Arena *arena, const Graph *graph, OperandSet *outputs);

/* Weak integers that are known only at the call, and must fit the types that they meet. */
typedef struct RangeChecks {
    IrProgram program; /* reads weak inputs only, and stores one int64 or uint64 for each check */
    const lw_dtype *targets;
    size_t count;
} RangeChecks;

typedef struct Lowered {
    IrProgram program;
    RangeChecks checks;
    const lw_dtype *dtypes; /* of the operands. In the program, a float8 is a uint8. */
} Lowered;

/* Inlines the graph, and shares no memory with it. Folding needs the default floating-point state,
 * as parsing and checking do. */
Lowered lw_lower_graph(Arena *arena, const Graph *graph);

/* Refuses a call whose weak integers do not fit. `inputs` points at each input's data. */
lw_status lw_check_ranges(const RangeChecks *checks, void *const *inputs);

#endif
