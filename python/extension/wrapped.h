/* The way to lanewise._wrapped, for arrays with labels, laziness or a mask. */
#ifndef LW_PYTHON_WRAPPED_H
#define LW_PYTHON_WRAPPED_H

#include "call.h"

/* Call it once, first. */
bool start_wrapped(void);

/* Follows a run_kernel that has failed, so other calls pay nothing for it. If a wrapped operand was
 * the cause, it finishes the call. Otherwise the exception stands. */
PyObject *call_if_wrapped(Kernel *kernel, PyObject *const *values);

#endif
