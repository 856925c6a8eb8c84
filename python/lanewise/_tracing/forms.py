"""Other libraries' arrays, taken apart for a kernel and put together again.

Such an array is its data, its gaps (a mask), and a form: its class, type and labels. A form makes a
twin, a tiny array of that library. Each operation is done on twins too, so the library itself says
what form the result has. In a twin, a number stands for each index, coordinate and attribute, and
equal ones share a number. So a trace serves all arguments whose labels are equal in the same way.
"""

import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from .._kinds import numpy_dtype
from .._wrapped import arrow, is_instance

_CLASSES = {
    "masked": ("numpy.ma", "MaskedArray"),
    "series": ("pandas", "Series"),
    "frame": ("pandas", "DataFrame"),
    "index": ("pandas", "Index"),
    "xarray": ("xarray", "DataArray"),
    "dask": ("dask.array", "Array"),
    "torch": ("torch", "Tensor"),
    "jax": ("jax", "Array"),
    "polars": ("polars", "Series"),
    "arrow": ("pyarrow", "Array"),
    "chunked": ("pyarrow", "ChunkedArray"),
    "numpy": ("numpy", "ndarray"),
    "scalar": ("numpy", "generic"),
}
PANDAS = ("series", "frame", "index")
TENSORS = ("torch", "jax")
COLUMNS = ("polars", "arrow", "chunked")

_DLPACK_CPU = 1

_ARITHMETIC = """__add__ __sub__ __mul__ __truediv__ __floordiv__ __mod__ __pow__ __and__ __or__
    __neg__ __abs__ __lt__ __gt__ sum prod mean max min clip round"""


class Form(NamedTuple):
    kind: str
    dtype: Any
    """The library's own."""
    rank: int
    is_lazy: bool = False
    name: Hashable = None
    labels: tuple[Any, ...] = ()
    """(number, names) for each pandas axis; (name, dims, number, attrs) for each coordinate."""
    dims: tuple[Hashable, ...] = ()
    attrs: tuple[tuple[Hashable, int], ...] = ()
    detail: Any = None
    """A masked array's state and fill value; whether a column has nulls, or JAX's type is weak."""

    @property
    def holds_gaps(self) -> bool:
        is_nullable = self.kind in PANDAS and not isinstance(self.dtype, np.dtype)
        return is_nullable or self.kind in ("masked", *COLUMNS)

    @property
    def may_have_gaps(self) -> bool:
        """For an argument, which says whether it has a mask or any nulls."""
        return self.holds_gaps and (self.kind in PANDAS or bool(self.detail[0]))


def kind_of(value: object) -> str | None:
    own: Any = type(value)
    return _kind_of_class(own)


@functools.lru_cache(maxsize=256)
def _kind_of_class(own: type) -> str | None:
    for kind, (module, name) in _CLASSES.items():
        if issubclass(own, getattr(sys.modules.get(module), name, ())):
            return kind
    return None


def class_of(form: Form) -> Any:
    is_dask = form.is_lazy and form.kind != "xarray"
    if form.kind == "scalar" and not is_dask:
        return form.dtype.type
    module, name = _CLASSES["dask" if is_dask else form.kind]
    return getattr(sys.modules[module], name)


def has_own_arithmetic(value: object) -> bool:
    """Whether its class has rules that no twin would follow."""
    kind = kind_of(value)
    if kind in ("scalar", "jax", "index") or is_instance(value, "cupy", "ndarray"):
        return False
    base = getattr(sys.modules[_CLASSES[kind][0]], _CLASSES[kind][1]) if kind else object
    added = [own for own in type(value).__mro__ if own not in base.__mro__]
    return any(name in vars(own) for own in added for name in _ARITHMETIC.split())


def as_numpy_dtype(dtype: Any) -> Any:
    """pandas' nullable types and PyTorch's are not NumPy's."""
    if is_instance(dtype, "torch", "dtype"):
        return numpy_dtype(dtype)
    return np.dtype(dtype.numpy_dtype if hasattr(dtype, "numpy_dtype") else dtype)


class Labels:
    """Numbers the labels that one call meets."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self._firsts: dict[Hashable, list[int]] = {}
        self._sizes: dict[Hashable, int] = {}

    def _number(self, group: Hashable, item: Any, equal: Callable[[Any, Any], Any]) -> int:
        self.items.append(item)
        firsts = self._firsts.setdefault(group, [])
        for first in firsts:
            if self.items[first] is item or equal(self.items[first], item):
                return first
        firsts.append(len(self.items) - 1)
        return firsts[-1]

    def _index(self, index: Any) -> tuple[int, Any]:
        return self._number("index", index, lambda a, b: a.equals(b)), tuple(index.names)

    def _coordinate(self, array: Any, name: Hashable) -> int:
        item = (array.coords.variables[name], array.xindexes.get(name))
        return self._number(("coordinate", name), item, lambda a, b: a[0].equals(b[0]))

    def _attribute(self, name: Hashable, value: object) -> int:
        return self._number(("attribute", name), value, np.array_equal)

    def look_up(self, attrs: tuple[tuple[Hashable, int], ...]) -> dict[Hashable, Any]:
        return {key: self.items[number] for key, number in attrs}

    def form_of(self, value: Any) -> Form:
        if kind_of(value) == "xarray":
            for dim, size in value.sizes.items():
                if self._sizes.setdefault(dim, size) != size:
                    raise ValueError(f"the lengths do not line up along {dim!r}; see xarray.align")
        return _describe(value, self._index, self._coordinate, self._attribute)


def form_of_twin(twin: Any) -> Form:
    kind = kind_of(twin)
    for axis, length in enumerate(twin.shape if kind in ("series", "frame", "xarray") else ()):
        if length != 1 and kind == "xarray":
            raise ValueError(f"the labels do not line up along {twin.dims[axis]!r}; see align")
        if length != 1:
            raise ValueError(
                f"the labels differ along the {['index', 'columns'][axis]}; align them first"
            )
    return _describe(
        twin,
        lambda index: (int(index[0]), index.name),
        lambda array, name: int(array.coords.variables[name].values.item()),
        lambda _, number: number,
    )


def _describe(value: Any, index: Any, coordinate: Any, attribute: Any) -> Form:
    kind = kind_of(value)
    if kind is None:
        raise TypeError(f"a {type(value).__name__} cannot be traced; keep to arrays and numbers")
    if kind == "dask":
        if np.ma.isMA(value._meta):
            return Form("masked", value.dtype, value.ndim, True, detail=("all clear", None))
        return Form("numpy", value.dtype, value.ndim, True)
    if kind == "masked":
        state = "gaps" if np.ma.is_masked(value) else "all clear"
        fill = value._fill_value  # Reading fill_value would fix a default that is still open.
        fill = None if fill is None else (fill.dtype, fill.tobytes())
        detail = (None if value.mask is np.ma.nomask else state, fill)
        return Form(kind, value.dtype, value.ndim, detail=detail)
    if kind in COLUMNS:
        chunks, name = arrow.chunks_of(value, "column"), getattr(value, "name", None)
        return Form(kind, chunks[0].dtype, 1, name=name, detail=(any(map(np.ma.isMA, chunks)),))
    if kind not in (*PANDAS, "xarray"):
        return Form(kind, value.dtype, value.ndim, detail=getattr(value, "weak_type", None))

    def attrs_of(owner: Any) -> tuple[Any, ...]:
        return tuple((key, attribute(key, x)) for key, x in getattr(owner, "attrs", {}).items())

    attrs = attrs_of(value)
    if kind == "xarray":
        labels = tuple(
            (key, own.dims, coordinate(value, key), attrs_of(own))
            for key, own in value.coords.variables.items()
        )
        is_lazy = value.chunks is not None
        return Form(kind, value.dtype, value.ndim, is_lazy, value.name, labels, value.dims, attrs)
    dtypes = set(value.dtypes) if kind == "frame" else {value.dtype}
    if len(dtypes) > 1:
        raise TypeError("a frame's columns differ in type; give it one with .astype()")
    dtype = dtypes.pop() if dtypes else np.dtype(float)
    arrays = sys.modules["pandas"].arrays
    nullable = (arrays.BooleanArray, arrays.IntegerArray, arrays.FloatingArray)
    if not (isinstance(dtype, np.dtype) or dtype.construct_array_type() in nullable):
        raise TypeError(f"the dtype {dtype} cannot be traced; convert it with .astype()")
    axes = () if kind == "index" else tuple(map(index, value.axes))
    name = None if kind == "frame" else value.name
    return Form(kind, dtype, value.ndim, False, name, axes, (), attrs)


def twin_of(form: Form) -> Any:
    """One for a lazy array is like its chunks."""
    shape, dtype = (1,) * form.rank, as_numpy_dtype(form.dtype)
    if form.kind == "torch":
        return sys.modules["torch"].ones(shape, dtype=form.dtype, device="cpu")
    if form.kind == "jax":
        return sys.modules["jax"].numpy.full(
            shape, dtype.type(1).item() if form.detail else dtype.type(1)
        )
    if form.kind == "masked":
        # np.ma's types depend on whether there is a mask, and on whether anything is masked.
        shape, state = (2,) * form.rank, form.detail[0]
        mask = np.zeros(shape, bool)
        mask.flat[0] = state == "gaps" and form.rank > 0
        return _masked(form, np.ones(shape, dtype), mask if state else np.ma.nomask)
    data = np.ones(shape, dtype)
    if form.kind == "polars":
        return class_of(form)(form.name, data)
    if form.kind in COLUMNS:
        array = sys.modules["pyarrow"].array(data)
        return array if form.kind == "arrow" else sys.modules["pyarrow"].chunked_array([array])
    if form.kind == "xarray":
        coords = {
            key: (dims, np.full((1,) * len(dims), n), dict(attrs))
            for key, dims, n, attrs in form.labels
        }
        return class_of(form)(data, coords, form.dims, form.name, dict(form.attrs))
    if form.kind in PANDAS:
        axes = [sys.modules["pandas"].Index([n], name=names) for n, names in form.labels]
        return _pandas(form, data, None, axes, dict(form.attrs))
    return data[()] if form.kind == "scalar" else data


# ---- Taking apart. `places` has the kernel's axis, counted from the end, for each of an array's.


def natural(rank: int) -> tuple[int, ...]:
    return tuple(range(-rank, 0))


def data_of(form: Form, places: tuple[int, ...], value: Any) -> Any:
    if form.kind == "xarray":
        if np.ma.isMA(getattr(value.data, "_meta", None)):
            raise TypeError("a DataArray with masked chunks cannot be traced; fill them with NaN")
        if places == natural(form.rank):
            return value.data
        data = value.data.transpose(np.argsort(places).tolist())
        return data[tuple(slice(None) if i in places else None for i in range(min(places), 0))]
    if form.kind == "masked":
        return sys.modules["dask.array"].ma.getdata(value) if form.is_lazy else value.data
    if form.kind in COLUMNS:
        return np.asarray(arrow.whole(arrow.chunks_of(value, "column")))
    if form.holds_gaps:
        # What lies under an NA matters: a 0 there makes an integer quotient a float.
        if form.rank == 1:
            return value.array._data
        return np.array([column.array._data for _, column in value.items()]).T
    return value.to_numpy() if form.kind in PANDAS else value


def gaps_of(form: Form, value: Any) -> Any:
    if form.kind in PANDAS:
        return np.asarray(value.isna(), bool)
    if form.kind in COLUMNS:
        return np.concatenate(list(map(np.ma.getmaskarray, arrow.chunks_of(value, "column"))))
    return (sys.modules["dask.array"] if form.is_lazy else np).ma.getmaskarray(value)


# ---- Putting together ----


def assemble(form: Form, places: tuple[int, ...], labels: Labels, data: Any, gaps: Any) -> Any:
    if form.kind in TENSORS:
        return data
    if kind_of(data := on_host(data)) in TENSORS:
        return data
    data = _arrange(data, places)
    attrs = labels.look_up(form.attrs)
    if form.kind == "xarray":
        variables, indexes = {}, {}
        for key, _, number, own_attrs in form.labels:
            variable, index = labels.items[number]
            variables[key] = variable.copy(deep=False)
            variables[key].attrs = labels.look_up(own_attrs)
            indexes.update({} if index is None else {key: index})
        coords = sys.modules["xarray"].Coordinates(variables, indexes)
        array = class_of(form)(data, coords, form.dims, attrs=attrs)
        array.name = form.name  # The constructor would take that of a Dask array's graph.
        return array
    gaps = None if gaps is None else _arrange(gaps, places)
    if form.kind in PANDAS:
        axes = [_named(labels.items[number], names) for number, names in form.labels]
        return _pandas(form, data, gaps, axes, attrs)
    if form.kind in COLUMNS:
        return arrow.like(twin_of(form), [data if gaps is None else np.ma.array(data, mask=gaps)])
    if form.kind == "masked":
        return _masked(form, data, np.ma.nomask if gaps is None else gaps)
    if form.is_lazy:
        return data
    return np.asarray(data) if form.kind == "numpy" else data[()]


def on_host(value: Any) -> Any:
    """A tensor as NumPy's functions take it. They cannot take one on a GPU, so that one stays."""
    is_readable = kind_of(value) in TENSORS and value.__dlpack_device__()[0] == _DLPACK_CPU
    is_tracked = getattr(value, "requires_grad", False)  # NumPy would refuse it.
    return np.asarray(value) if is_readable and not is_tracked else value


def _named(index: Any, names: Any) -> Any:
    names = names or (None,) * index.nlevels
    return index if tuple(index.names) == names else index.set_names(names)


def _arrange(data: Any, places: tuple[int, ...]) -> Any:
    if places == natural(data.ndim):
        return data
    data = data[tuple(slice(None) if i in places else 0 for i in natural(data.ndim))]
    return data.transpose([sorted(places).index(place) for place in places])


def _masked(form: Form, data: Any, mask: Any) -> Any:
    if kind_of(data) == "dask":
        return sys.modules["dask.array"].ma.masked_array(data, mask)
    array: Any = np.ma.MaskedArray(data, mask)
    if fill := form.detail[1]:
        array._fill_value = np.frombuffer(fill[1], fill[0]).reshape(()).copy()
    return array


def _pandas(form: Form, data: Any, gaps: Any, axes: list[Any], attrs: dict[Any, Any]) -> Any:
    pd = sys.modules["pandas"]
    if form.holds_gaps:
        gaps = np.zeros(data.shape, bool) if gaps is None else gaps
        nullable = form.dtype.construct_array_type()
        data = nullable(data, gaps) if form.rank == 1 else list(map(nullable, data.T, gaps.T))
    if form.kind == "index":
        return pd.Index(data, name=form.name, copy=False)
    if form.kind == "series":
        result = pd.Series(data, axes[0], name=form.name, copy=False)
    elif form.holds_gaps:
        result = pd.DataFrame(dict(enumerate(data)), axes[0], copy=False).set_axis(axes[1], axis=1)
    else:
        result = pd.DataFrame(data, *axes, copy=False)
    result.attrs = attrs
    return result
