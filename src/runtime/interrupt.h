/* Lets the host stop a long call. */
#ifndef LW_RUNTIME_INTERRUPT_H
#define LW_RUNTIME_INTERRUPT_H

#include <stdint.h>

typedef void SliceTask(void *argument, int64_t begin, int64_t end);

/* Covers the indices below `length` in order. Within lw_run_interruptible it goes in slices, and
 * leaves out the rest once the host says so. Slices are multiples of `unit`, and `nanoseconds`
 * is a guess at the whole time. */
void lw_run_in_slices(SliceTask *task, void *argument, int64_t length, int64_t unit,
                      int64_t nanoseconds);

#endif
