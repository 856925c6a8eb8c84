/* Prints an IR program as a PTX kernel. */
#ifndef LW_CODEGEN_PTX_PTX_H
#define LW_CODEGEN_PTX_PTX_H

#include "ir/ir.h"

#define PTX_ENTRY_POINT "lanewise_kernel"

enum {
    PTX_BLOCK_THREADS = 128,
    PTX_TURING_CAPABILITY = 75, /* the oldest GPU that we print for */
    PTX_USUAL_CAPABILITY = 80,
    PTX_CLUSTER_CAPABILITY = 90,
    PTX_ALIGNMENT = 16 /* of every array, and the size of the widest access */
};

/* How a kernel reaches an operand's elements. A thread takes them in runs, along the inner axis. */
typedef enum PtxAccess {
    PTX_DENSE,     /* at the flat index; a uniform operand is passed by value instead */
    PTX_PACKED,    /* through strides, as are the rest; one aligned access serves a run */
    PTX_SHARED,    /* likewise, and it is the same in every row of a square or a reduce */
    PTX_REPEATED,  /* one element serves a run */
    PTX_SCATTERED, /* an access for each element */
    PTX_CROSSED,   /* one access serves a column of a square */
    PTX_COUNTED,   /* none: it is positions, so an element's address is its value */
    PTX_BYTEWISE   /* an access for each byte of elements that are not aligned */
} PtxAccess;

/* Whether one access serves all the elements of a run, as a vector. */
static inline bool lw_ptx_is_vector_access(PtxAccess access) {
    return access == PTX_DENSE || access == PTX_PACKED || access == PTX_SHARED;
}

/* What a kernel knows of its arrays before it is launched. It has no padding. */
typedef struct PtxLayout {
    uint8_t rank;
    uint8_t max_lanes; /* of a run; 1 if an output is neither dense nor packed */
    /* If not 0, threads take squares (codegen/ptx/squares.h) of at most so many rows. */
    uint8_t square_rows;
    uint8_t accesses[LW_MAX_OPERANDS]; /* each is a PtxAccess */
    /* Whether it has the strides of the operand before it, as a stencil's neighbours do. Then its
     * address is that one's plus a fixed distance. */
    bool follows[LW_MAX_OPERANDS];
} PtxLayout;

static inline bool lw_ptx_is_by_value(const PtxLayout *layout, OperandSet uniform, size_t operand) {
    return layout->accesses[operand] == PTX_DENSE && lw_set_has(uniform, operand);
}

static inline bool lw_ptx_has_strides(const PtxLayout *layout, OperandSet uniform, size_t operand) {
    return layout->accesses[operand] != PTX_DENSE && !lw_set_has(uniform, operand);
}

/* How many of the operands before this one have strides of their own. */
size_t lw_ptx_strided_before(const PtxLayout *layout, OperandSet uniform, size_t operand);

/* A thread's elements: `groups` runs of `lanes` adjacent ones. One access serves a run, and
 * neighbouring threads take neighbouring runs, so that a warp's accesses coalesce. */
typedef struct PtxTile {
    size_t lanes;
    size_t groups;
    size_t groups_ahead; /* so many are loaded but not yet computed; 0 leaves that to ptxas */
} PtxTile;

/* The kernel's parameters are a 64-bit count of elements or squares, every operand's pointer or
 * value, any geometry (codegen/ptx/strides.h), and any patch. Its grid has one dimension. */
typedef struct PtxLaunch {
    unsigned block_threads;
    size_t block_elements; /* what a block takes of the count */
    PtxTile tile;
    OperandSet used; /* the kernel ignores the other operands' parameters */
} PtxLaunch;

/* One or more kernels. Start one as `PtxModule module = {.text.arena = arena};`. */
typedef struct PtxModule {
    Text text; /* all but its header */
    size_t table_count;
    bool is_turing; /* set by the caller: see PtxWriter */
    bool has_clusters;
} PtxModule;

/* Adds a kernel. `program` is not specialised yet. */
PtxLaunch lw_ptx_add_map(PtxModule *module, const char *entry, const IrProgram *program,
                         IrVariant variant, const PtxLayout *layout);
void lw_ptx_print_module(Text *text, const PtxModule *module);
/* A whole module for dense, aligned arrays, after a comment on how to launch it. */
PtxLaunch lw_ptx_print(Text *text, const IrProgram *program, IrVariant variant, bool is_turing);

#endif
