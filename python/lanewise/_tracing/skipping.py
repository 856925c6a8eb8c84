"""Other libraries' reductions and scans: which axes they take, and which elements they skip."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._core import Node
from .._functions import as_axis
from .._graphs import call
from .._wrapped import masked
from . import forms, reductions
from .forms import Form, natural
from .operands import fixed
from .operations import Builder
from .recording import Value
from .rules import Operation, either, is_nan_missing, not_finite


class AlongAxes(Operation):
    ddof: float | None = None
    """That of var and std."""

    def function(self, build: Builder, bound: dict[str, Any], is_method: bool) -> Value:
        self.recording.is_element_wise = False
        if self.is_column:
            self.check_column_method(is_method)
        if self.name in reductions.SCANS:
            return self.scan(bound, is_method)
        if unknown := bound.keys() - {"a", "axis", "keepdims", "ddof"}:
            self.refuse(f"with {unknown.pop()}= on another library's array")
        if self.name in ("var", "std"):
            self.ddof = float(bound.get("ddof", is_method and (self.is_pandas or self.is_column)))
        return self.reduce(fixed(bound.get("axis")), bool(bound.get("keepdims")))

    def check_column_method(self, is_method: bool) -> None:
        """Polars' reductions give Python's numbers. Ours are NumPy's, which widen narrow types."""
        is_reduction = is_method and self.name in ("sum", "mean", "max", "min", "var", "std")
        dtypes = {self.operands.dtype(node) for node in self.recording.array_inputs()}
        if not (
            is_reduction and self.kinds == {"polars"} and {x.char for x in dtypes} <= {*"?lqd"}
        ):
            self.refuse("on this column; use Lanewise's function")
        node = self.values[0].node
        if self.name in ("max", "min") or (self.gaps and self.name != "sum"):
            self.forbid(self.where_present(call("isnan", node)), "with NaN; make it null first")

    def reduce(self, axis: Any, keepdims: bool) -> Value:
        value, source = self.values[0], self.values[0].form
        assert source
        # The one element of such a twin has no variance.
        is_missing = self.ddof and source.kind in ("series", "polars") and source.holds_gaps
        form = self.form((lambda twin, *_: twin.var(ddof=0)) if is_missing else self.plain)
        if self.ddof is not None and (self.is_tensor or (self.is_lazy and source.holds_gaps)):
            self.refuse("on a tensor or on lazy gaps; use Lanewise's function")
        if form is None:
            axis = as_axis(axis)
            return self.like_tensor(call(self.name, value.node, axis=axis, keepdims=keepdims))
        if source.kind == "xarray" and not keepdims:
            axis = tuple(i for i, dim in enumerate(source.dims) if dim not in form.dims)
        elif source.kind == "xarray":
            named = [axis] if type(axis) is str else axis if type(axis) in (list, tuple) else []
            axis = tuple(source.dims.index(x) if type(x) is str else x for x in named) or axis
        elif source.kind == "frame" and form.rank == 1:
            axis = int(axis in (1, -1, "columns"))
        axis = as_axis(axis)
        places = value.places
        if axis is not None and source.rank:
            places = tuple(places[i] for i in normalize_axis_tuple(axis, source.rank))
        if source.kind == "xarray":  # A twin's axis is as long as one that keepdims leaves.
            gone = {source.dims[value.places.index(place)] for place in places}
            form = form._replace(labels=tuple(x for x in form.labels if gone.isdisjoint(x[1])))
        left = tuple(place for place in value.places if keepdims or place not in places)
        if len(left) != form.rank or (self.is_lazy and not source.rank and axis):
            self.refuse("with this axis; give the axes by number")
        if source.kind == "xarray" and left:
            # An axis that is left must keep its place, which is counted from the end.
            keepdims = keepdims or any(min(left) < place for place in places)
        else:
            left = natural(form.rank)
        axes: Any = places[0] if len(places) == 1 else tuple(sorted(places))
        if not left or (len(places) > 1 and self.name.startswith("arg")):
            axes = None
            if self.name.startswith("arg") and list(value.places) != sorted(value.places):
                self.refuse("on dimensions in another order than the arguments'; give an axis")

        def fold(function: str, node: Node) -> Node:
            more = {"ddof": self.ddof} if function.endswith(("var", "std")) else {}
            return call(function, node, axis=axes, keepdims=keepdims, **more)

        node, gaps = self.fold_present(value, form, fold)
        if self.is_pandas and form.holds_gaps and form.dtype.kind == "f" and is_nan_missing():
            gaps = either(gaps, call("isnan", node))
        if self.name == "mean" and form.kind == "masked":
            # It divides with np.ma's operator, which masks NaN, only if there is a mask.
            invalid = not_finite(node)
            if source.detail[0]:
                gaps = either(gaps, invalid)
            else:
                self.forbid(invalid, "with NaN or inf; use np.ma.masked_invalid first")
        return self.finish(call(forms.as_numpy_dtype(form.dtype).name, node), form, gaps, left)

    def scan(self, bound: dict[str, Any], is_method: bool) -> Value:
        """It goes on past a gap. That stays one, except in xarray."""
        value, form, axis = self.values[0], self.form(self.plain), fixed(bound.get("axis"))
        source = value.form
        assert source
        if source.kind == "xarray" and type(axis) is str:
            axis = source.dims.index(axis)
        if axis is None and (source.rank <= 1 or (self.is_pandas and is_method)):
            axis = 0
        if not form or form.kind != source.kind or type(axis) is not int or "dtype" in bound:
            self.refuse("with these arguments on another library's array; give one axis")
        dtype, node, gaps = forms.as_numpy_dtype(form.dtype), value.node, value.gaps
        if not source.rank:  # It is its own prefix. PyTorch leaves it a scalar; NumPy does not.
            if form.rank:
                node, gaps = call("reshape", node, (1,)), gaps and call("reshape", gaps, (1,))
            return self.finish(call(dtype.name, node), form, gaps, natural(form.rank))
        skips_nan = source.kind in ("series", "frame", "xarray") and not source.holds_gaps
        skipped = call("isnan", node) if skips_nan and dtype.kind in "fc" else gaps
        if skipped:
            node = call("where", skipped, self.name == "cumprod", node)
        node = call(dtype.name, call(self.name, node, axis=value.places[axis]))
        if skipped and skips_nan and self.is_pandas:
            node = call("where", skipped, np.nan, node)
        return self.finish(node, form, gaps, value.places)

    def fold_present(
        self, value: Value, form: Form, fold: Callable[[str, Node], Node]
    ) -> tuple[Node, Node | None]:
        """The reduction of the elements that are not skipped, and where it has no value."""
        name, node, dtype = self.name, value.node, self.operands.dtype(value.node)
        skipped = value.gaps and call("where", node, value.gaps, value.gaps)
        skips_nan = self.is_pandas or ("xarray" in self.kinds and name not in ("any", "all"))
        if skips_nan and dtype.kind in "fc" and not (value.form and value.form.holds_gaps):
            skipped = call("isnan", node)
        if self.kinds == {"index"} or (self.kinds == {"frame"} and name.startswith("arg")):
            self.forbid(skipped, "with gaps; fill them first")
        if self.is_column and name != "sum":  # Polars gives None.
            count = fold("sum", call("not", skipped) if skipped else call("where", node, 1, 1))
            self.forbid(call("<=", count, self.ddof or 0), "with too few elements")
        if self.ddof is not None and "masked" in self.kinds and not skipped:
            self.forbid(not_finite(fold(name, node)), "whose result is NaN or inf")
        if not skipped:
            return fold(name, node), None
        if self.ddof is not None:
            if value.gaps:  # Whether a NaN or an infinity is then a gap depends on the release.
                self.forbid(call("and", not_finite(node), call("not", skipped)), "with NaN or inf")
            count = fold("sum", call("not", skipped))
            floats = node if dtype.kind in "fc" else call("float64", node)
            result = fold(f"nan{name}", call("where", skipped, np.nan, floats))
            return result, call("<=", count, self.ddof) if value.gaps else None
        had_no_mask = "masked" in self.kinds and value.form and not value.form.detail[0]
        if name == "mean" and had_no_mask and dtype.name in ("float32", "complex64"):
            self.forbid(skipped, "that its own arithmetic has masked; cast it to float64")
        filled = call("where", skipped, masked.neutral(name, dtype), node)
        is_empty = fold("all", skipped)
        if name == "mean":
            wide = np.promote_types(dtype, "f4") if dtype.kind in "fc" else np.dtype(float)
            count = fold("sum", call("logical_not", skipped))
            result = call("divide", fold("sum", call(wide.name, filled)), count)
        else:
            result = fold(name, filled)
        if name.startswith("arg"):
            if "masked" not in self.kinds and not self.is_lazy:
                self.forbid(is_empty, "with nothing but gaps; fill them first")
            if self.kinds == {"series"} and value.gaps:  # An NA must lose a tie.
                extreme = fold(name.removeprefix("arg"), filled)
                is_extreme = call("or", call("==", filled, extreme), call("isnan", filled))
                result = fold("argmax", call("and", is_extreme, call("not", skipped)))
            return result, None
        if "masked" in self.kinds or (value.gaps and name in ("mean", "max", "min")):
            return result, is_empty
        if name in ("max", "min"):
            result = call("where", is_empty, np.nan, result)
        return result, None
