"""@fuse: runs a function on stand-ins for its arguments, and compiles what it does to them.

    def f(x, k):                f(array, 2.0) leaves this trace:
        if k > 0:                   guard   k > 0 must be True
            return x * (1 / k)      step    t = 1 / k
        return x                    kernel  x * t

Work on arrays becomes nodes of a graph, and then one kernel. Work on numbers alone stays Python's,
as steps that each call repeats. A guard is a step whose answer the function has acted on. A later
call with arguments of the same classes takes the steps, in extension/dispatcher.c, and runs the
kernel if the guards hold. Otherwise it traces again. Nothing is guarded until the function asks
about it, so this trace serves any dtype and shape.

The result must be the plain function's, or a refusal. In the order in which to read them:

The trace
    fused.py        the decorator, and its traces
    running.py      one run on stand-ins
    steps.py        steps and guards
    recording.py    nodes, their types and shapes, and writes to the arguments
    finishing.py    the kernels that a call runs, and its result
The stand-ins
    tracers.py      how they answer Python's operators and NumPy's protocols
    operands.py     what one holds; an operation's operands, as nodes
    functions.py    applies NumPy's functions, and lists the five files that say what they mean
    indexing.py     subscripts, masks and assignment
    gradients.py    grad and derivative
Other libraries' arrays: pandas, xarray, masked, Arrow, Dask, PyTorch and JAX
    forms.py        their types and labels
    rules.py        their missing values, called gaps, and other rules that depend on values
    skipping.py     their reductions and scans
    pytorch.py      PyTorch's functions and methods
What a function does that no stand-in sees
    captures.py     what it reads besides its arguments, and whether that has changed
    containers.py   arrays in a dict or an object that is an argument
    redirection.py  np.asarray, and other calls that never ask a stand-in
    rewriting.py    the copies of its code in which those calls are redirected
    identity.py     id(x) and `a is b`, which no stand-in can answer
    bytecode.py     what these need to know of its code
"""

from .fused import fuse

__all__ = ["fuse"]
