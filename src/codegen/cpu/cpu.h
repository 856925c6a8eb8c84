/* Runs an IR program over dense rows, as generated code or on the interpreter. */
#ifndef LW_CODEGEN_CPU_CPU_H
#define LW_CODEGEN_CPU_CPU_H

#include "ir/ir.h"

/* Whether the code generated here has AVX-512's own primitives. */
bool lw_cpu_is_avx512(void);

/* One variant of a program. Any number of threads may run it at once. */
typedef struct CpuKernel CpuKernel;

/* Whether a variant may have this many strided operands, beside that many dense ones. */
bool lw_cpu_takes_strides(size_t strided_count, size_t dense_count);

/* False if every kernel runs on the interpreter. */
bool lw_cpu_generates_code(void);

/* Whether lw_cpu_run_rows can take many rows in one call of generated code. */
bool lw_cpu_loops_over_rows(void);

/* `program` is not specialised yet, and its tables must outlive the kernel. Like every call here,
 * this needs the default floating-point state. */
lw_status lw_cpu_create(const IrProgram *program, IrVariant variant, CpuKernel **kernel);
void lw_cpu_free(CpuKernel *kernel);

/* A variant with inputs in `fetched_ahead` fetches what lies this many bytes past those, for a
 * later call, and nothing else. One that `rereads` finds its inputs in the cache. */
enum { CPU_FAR_AHEAD = 8 << 10 };

/* A kernel generates each of its loops when it first needs it. After this, lw_cpu_run and
 * lw_cpu_run_rows never allocate or lock. */
lw_status lw_cpu_finish(CpuKernel *kernel);

/* Fixed when the kernel is created. */
size_t lw_cpu_scratch_size(const CpuKernel *kernel);

/* A rough time for the arithmetic of one element, in nanoseconds. */
double lw_cpu_cost(const CpuKernel *kernel);

typedef enum CpuStores {
    STORES_CACHED,
    STORES_STREAMED /* a hint that the outputs are too large to stay in the cache */
} CpuStores;

enum { CPU_SCRATCH_ALIGNMENT = 64 };

typedef struct CpuStrided {
    void *data;
    int64_t stride; /* in bytes */
} CpuStrided;

/* Computes `count` elements, and cannot fail. Each operand points at dense elements of any
 * alignment, at one element if it is uniform, or at a CpuStrided if it is strided; one that the
 * variant does not use is ignored. An output may be exactly an input, or overlap nothing. No other
 * byte is written, and only IR_GATHER reads others. That may also run on lanes past the end, whose
 * dense inputs are 0. */
void lw_cpu_run(CpuKernel *kernel, void *const *operands, size_t count, void *scratch,
                CpuStores stores);

/* The operands of several rows. A call that takes it may change all but the strides. */
typedef struct CpuTable {
    void *operands[LW_MAX_OPERANDS];       /* those of the first row */
    int64_t row_strides[LW_MAX_OPERANDS];  /* in bytes; for a strided operand, of its data */
    int64_t step_strides[LW_MAX_OPERANDS]; /* only for lw_cpu_fold */

    /* The rest is between the library and its generated code. */
    int64_t gaps[LW_MAX_OPERANDS]; /* from where a row leaves a pointer to the next row's start */
    size_t rows, finished_rows;
} CpuTable;

/* lw_cpu_run for each row. */
void lw_cpu_run_rows(CpuKernel *kernel, CpuTable *table, size_t rows, size_t length, void *scratch,
                     CpuStores stores);

/* ---- Folding ---- */

typedef struct CpuFolding {
    OperandSet partials; /* the nth output among them continues the nth input */
    OperandSet stepping; /* uniform inputs that have another value in each step */
    OperandSet shared;   /* dense inputs that lw_cpu_fold_rows finds the same in every row */
} CpuFolding;

/* lw_cpu_create for a kernel that lw_cpu_fold takes too. No operand is strided. */
lw_status lw_cpu_create_folding(const IrProgram *program, IrVariant variant, CpuFolding folding,
                                CpuKernel **kernel);

enum { CPU_SHORTEST_PERIOD = 16, CPU_LONGEST_PERIOD = 256 };

/* How many elements fill a register when it folds. */
size_t lw_cpu_fold_lanes(const CpuKernel *kernel);

/* Takes each row in steps of `period` elements, which is a power of two. Partials stand still from
 * step to step: the first reads their inputs, and later ones what the step before wrote to their
 * outputs. With no steps it does nothing. */
void lw_cpu_fold(CpuKernel *kernel, CpuTable *table, size_t rows, size_t steps, size_t period,
                 void *scratch);
lw_status lw_cpu_finish_fold(CpuKernel *kernel, size_t period);

/* A sum of 8- or 16-bit elements is quicker if each partial takes a run of neighbours. */
typedef struct CpuRuns {
    size_t length; /* 1 if the kernel's operands rule it out */
    size_t shortest_period;
} CpuRuns;

CpuRuns lw_cpu_runs(const CpuKernel *kernel);
/* Generates the loop, and gives whether it could. */
bool lw_cpu_prepare_runs(CpuKernel *kernel, size_t period);
/* After that, lw_cpu_fold with a partial for each run of the period. */
void lw_cpu_fold_runs(CpuKernel *kernel, CpuTable *table, size_t rows, size_t steps, size_t period,
                      void *scratch);

enum { CPU_WIDEST_GROUP = 32, CPU_GROUPS_AT_ONCE = 16 };

/* Dense groups of values. Each has a power of two, from 2 up, and may follow a gap of that size. */
typedef struct CpuGroups {
    size_t width;
    bool have_gaps;
} CpuGroups;

/* Folds each group by halves, so that value i takes value i + h for h = width / 2 down to 1. The
 * kernel takes n partials and n elements, and gives n partials, and each list has n arrays. It may
 * read and write as for CPU_GROUPS_AT_ONCE more groups. False if it has no generated code. */
bool lw_cpu_halve(CpuKernel *kernel, CpuGroups groups, char *const *values, char *const *totals,
                  size_t count, void *scratch);
lw_status lw_cpu_finish_halving(CpuKernel *kernel, CpuGroups groups);

enum { CPU_LONGEST_WHOLE_ROW = 128, CPU_MOST_WHOLE_FOLDS = 4 };

/* Generates a loop that does the work of lw_cpu_fold, with a period of up to 32, and of
 * lw_cpu_halve for each of the kernel's folds, on rows whose length is a power of two. Gives
 * whether it could. A kernel's `combines` are the same in every call, and follow the order of its
 * partials. */
bool lw_cpu_prepare_rows(CpuKernel *kernel, CpuKernel *const *combines, size_t count,
                         size_t length);
/* For at least CPU_GROUPS_AT_ONCE rows that lie end to end. The partials' inputs are a vector of
 * identities, and their outputs get a total for each row. A shared input that is shorter than a
 * vector repeats to fill one. */
void lw_cpu_fold_rows(CpuKernel *kernel, CpuTable *table, size_t rows, size_t length,
                      void *scratch);

/* ---- Scanning ----
 *
 * The kernel takes a uniform value and an element, and gives their combination. Both calls work on
 * dense values, and may read and write CPU_SCAN_ROOM more. */

enum { CPU_WIDEST_SCAN = 256, CPU_SCAN_ROOM = CPU_WIDEST_GROUP * CPU_GROUPS_AT_ONCE };

/* Scans each group of elements into `values`, in the order of plan/task.h. A group's width is a
 * power of two, which it gives: `most` or less, and 1 if it has no generated code. It may work in
 * place, and needs no room if the count is a multiple of CPU_WIDEST_SCAN. */
size_t lw_cpu_scan(CpuKernel *kernel, size_t most, const char *elements, char *values, size_t count,
                   void *scratch);
/* Leaves only the total of each of so many groups of CPU_WIDEST_GROUP, in that same order. False if
 * it has no generated code. */
bool lw_cpu_pair(CpuKernel *kernel, char *values, size_t groups, void *scratch);

#endif
