/* What a signature that reduces holds, and the shapes that a call gives its sources. */
#ifndef LW_RUNTIME_STAGES_H
#define LW_RUNTIME_STAGES_H

#include "lang/planner.h"
#include "runtime/kernel.h"
#include "runtime/view.h"

/* A plan, with each stage as a signature of its own: its folding graph, or the last one's map. */
typedef struct LoweredPlan {
    const ReductionPlan *plan;
    Signature **stages;
} LoweredPlan;

typedef struct Stages {
    Program program;      /* its inputs are the general plan's sources, for messages */
    LoweredPlan general;  /* keeps no values */
    LoweredPlan by_rows;  /* keeps the costly ones */
    Signature **combines; /* for each source that is a result */
} Stages;

/* NULL if the graph, which lies in `home`, needs no reduction. */
const Stages *lw_lower_stages(Arena *home, const Program *program, const Graph *graph,
                              Signature *whole);

/* The operand of a result, a count or a position. */
typedef struct Extent {
    int rank;
    const int64_t *shape;
    uint32_t axes;  /* bit n is set if axis n is among them */
    int64_t length; /* how many elements lie along them */
    View result;    /* as keepdims leaves it; no data */
} Extent;

typedef struct Sources {
    lw_array *arrays;
    View *views; /* and room for the outputs'. A result has dense strides, but no data yet. A
                  * position has no data either: an element's offset is its value. */
    Extent *extents;
} Sources;

/* For the general plan. Throws if the shapes or the axes do not fit. */
Sources lw_shape_sources(Arena *arena, const Stages *stages, const lw_array *inputs,
                         const View *input_views);

/* A dense view with no data, whose order in memory follows the chosen views'. */
View lw_view_in_order(Arena *arena, int rank, const int64_t *shape, int64_t size, const View *views,
                      size_t view_count, OperandSet chosen);

static inline bool lw_has_axis(uint32_t axes, int axis) {
    return (unsigned)axis < LW_MAX_RANK && (axes >> axis & 1);
}

/* Those of its axes whose length is not 1. */
static inline uint32_t lw_long_axes(const Extent *extent) {
    uint32_t axes = 0;
    for (int axis = 0; axis < extent->rank; axis++) {
        axes |= (uint32_t)(extent->shape[axis] != 1) << axis;
    }
    return axes & extent->axes;
}

bool lw_same_extent(const Extent *a, const Extent *b);

#endif
