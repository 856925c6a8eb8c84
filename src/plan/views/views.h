/* Programs that slice, reshape, join or look up.
 *
 * The rest of the scheduler knows only broadcasting. So at each call such a program is turned into
 * *pieces*: ordinary programs, whose inputs and outputs are views of the call's arrays.
 *
 *     y = x * x                       piece: a * a - b * b
 *     y[1:] - y[:-1]                         with a = x[1:] and b = x[:-1]
 *
 *   items.c            gives each value its shape
 *   forms.c            reduces each way to move elements to a view, a reshape, a join or a look-up,
 *                      with settings.c and gradient_forms.c
 *   uses.c             pushes those down to the inputs, or else has a value stored
 *   piece.c            makes a program of the result, which the kernel keeps
 *   placement.c        decides which pieces write which parts of the outputs and temporaries
 *   bands.c            interleaves the pieces of a chain, so that its temporaries stay in the cache
 *   boxes.c            first narrows the items, if a host wants only boxes of the outputs
 *   one_shape.c        spares emitted text all this, if its forms do nothing
 *
 * A piece's code depends on which values it computes, and never on a shape or an offset. */
#ifndef LW_PLAN_VIEWS_VIEWS_H
#define LW_PLAN_VIEWS_VIEWS_H

#include "plan/scheduler.h"

/* Its list grows by compare-and-swap. Once that is full, a call builds pieces for itself. */
typedef struct PieceCache {
    _Atomic(struct Piece *) first;
    atomic_int count;
} PieceCache;

void lw_free_pieces(PieceCache *cache);
/* After this it keeps no more pieces, so an empty one need not be freed. */
void lw_disable_piece_cache(PieceCache *cache);

/* The outputs' shapes, and dense strides for them. */
void lw_lay_out_views(Arena *arena, const Call *call, lw_layout *outputs);
/* All the call's tasks. */
void lw_add_pieces(Scheduler *scheduler);

/* For text that takes any length: the graph without its forms, if they all vanish when those inputs
 * have one shape and the rest are scalars. Otherwise, or if their shapes differ, it gives the
 * graph itself. */
const TypedGraph *lw_assume_one_shape(Arena *arena, const TypedGraph *graph, const lw_array *inputs,
                                      OperandSet arrays);

#endif
