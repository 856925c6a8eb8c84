/* From the caller's arrays to compiled tasks, and then to results.
 *
 * Preparing a call checks the arrays, schedules it, compiles each task and allocates its
 * temporaries. That is all that can be refused, and it writes to no array. Running it launches the
 * tasks in order. */
#ifndef LW_RUNTIME_CALL_H
#define LW_RUNTIME_CALL_H

#include "runtime/kernel.h"

/* Room on the stack to prepare a call of some thirty operands. A larger one spills to the heap. */
enum { PLANNING_WORDS = 1536 };

/* A GPU's temporaries are aligned to this, and no code depends on a larger alignment. */
enum { DEVICE_ALIGNMENT = 256 };

/* What the caller passed, as yet unchecked. */
typedef struct Request {
    lw_kernel *kernel;
    const lw_array *inputs, *outputs;
    size_t input_count, output_count;
    /* These three are as in a Call. */
    bool runs_in_ranges, is_on_device;
    void *caller_queue;
    /* An earlier call whose arrays were laid out alike, or NULL. It may lend its schedule. */
    const struct PreparedCall *earlier;
    /* For lw_run_boxes, and otherwise NULL: it checks the arrays, once their signature is known. */
    Call (*check)(Arena *arena, const struct Request *request, Signature *signature);
} Request;

static inline Request lw_request(lw_kernel *kernel, const lw_array *inputs, size_t input_count,
                                 const lw_array *outputs, size_t output_count) {
    return (Request){.kernel = kernel,
                     .inputs = inputs,
                     .outputs = outputs,
                     .input_count = input_count,
                     .output_count = output_count};
}

/* Its parts point at each other, so it cannot move. */
typedef struct PreparedCall {
    Arena arena;
    Signature *signature;
    Call call;
    Queue queue;
    Schedule schedule;
    void **memory;       /* each buffer's address */
    void *device_memory; /* holds the temporaries of a call on a GPU's arrays */
    size_t scratch_size;
    bool has_borrowed;       /* its schedule is the earlier call's */
    bool depends_on_overlap; /* its schedule is only for arrays that overlap as these do */
} PreparedCall;

/* `room` is NULL, or has PLANNING_WORDS. Free the call whether or not this succeeds. */
lw_status lw_prepare_call(PreparedCall *prepared, const Request *request, uint64_t *room);
lw_status lw_run_call(PreparedCall *prepared);
/* Gives back its temporaries and its queue, and keeps its schedule. */
void lw_end_call(PreparedCall *prepared);
void lw_free_call(PreparedCall *prepared);
/* Prepares, runs and frees a call. */
lw_status lw_prepare_and_run(const Request *request);

/* Whether its schedule is also right for arrays of the same layout at these addresses. If not, the
 * operand that stands in the way is `*operand`, and `*other` is one that it overlaps, or itself. */
bool lw_suits_addresses(const PreparedCall *prepared, void *const *memory, size_t *operand,
                        size_t *other);

/* Whether the scalars that decided its shapes still have those values. */
bool lw_keeps_decisions(const PreparedCall *prepared, void *const *memory);

static inline bool lw_can_run_again(const PreparedCall *prepared, void *const *memory) {
    size_t operand = 0;
    size_t other = 0;
    return lw_suits_addresses(prepared, memory, &operand, &other) &&
           lw_keeps_decisions(prepared, memory);
}

bool lw_overwrites_an_input(const Call *call);

/* A call that will not run: it has the inputs' shapes, and no data. It has no outputs
 * either, but this gives their layouts. */
Call lw_describe_call(Arena *arena, const lw_kernel *kernel, const Signature *signature,
                      const lw_array *inputs, lw_layout *layouts);

#endif
