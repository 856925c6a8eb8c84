/* Pieces that the passes share. */
#ifndef LW_IR_PASSES_H
#define LW_IR_PASSES_H

#include "ir/ir.h"

/* The instruction with each argument replaced by its entry in `renamed`. */
IrInstruction lw_ir_rename(IrInstruction instruction, const IrValue *renamed);

/* For each value, whether it is the same in every lane. */
bool *lw_ir_find_uniform(Arena *arena, const IrProgram *program, OperandSet uniform_inputs);

/* Drops dead code, moves uniform values to the front, and sets `loop_start`. */
IrProgram lw_ir_hoist(Arena *arena, Arena *scratch, const IrProgram *program,
                      OperandSet uniform_inputs);

#endif
