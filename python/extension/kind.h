/* The C side of lanewise._kinds: results and streams from the library that the inputs came from. */
#ifndef LW_PYTHON_KIND_H
#define LW_PYTHON_KIND_H

#include "call.h"
#include "operand.h"

/* Learns how to skip Python for plain tensors, if this kind is PyTorch's and allows it. */
bool find_shortcut(PyObject *kind);
/* Whether it is one of PyTorch's, once that has been learnt. */
bool is_tensor(const Operand *operand);
/* Views a plain tensor. For anything else it gives false, with no exception. */
bool import_by_shortcut(Operand *operand, PyObject *value, bool is_output);
/* Once for a call: leaves such tensors to Python if PyTorch must see what is done to them. If only
 * their gradients are recorded, it sets `needs_node` instead, and the call ends with attach_node.
 */
bool check_modes(const Operand *operands, size_t count, bool has_out, bool *needs_node);
/* Takes over `results`, and gives what the caller receives. */
PyObject *attach_node(Kernel *kernel, PyObject *results, PyObject *const *inputs);

/* A result of the model's kind, on the model's device. The call's operands start at `first`. */
bool allocate_like(Operand *operand, const lw_layout *layout, const Operand *model,
                   const Operand *first);
/* What the caller receives for such a result, the output at `index`, once the kernel is queued. */
PyObject *finish_in_kind(const Operand *operand, const Kernel *kernel, size_t index,
                         PyObject *const *inputs);
/* Tells an output's library that the caller's `value` has changed. Keeps a pending exception. */
bool mark_written(const Operand *operand, PyObject *value);

/* The stream on which the library of an operand on a GPU works now. */
bool find_stream(const Operand *operand, void **stream);

#endif
