"""Syntax, weak values, definitions and messages."""

import numpy as np
import pytest

import lanewise as lw

X = np.array([-2.0, -0.5, 0.25, 3.0], np.float32)
Y = np.array([1.5, 2.0, -4.0, 0.5], np.float32)
BYTES = np.array([-128, -1, 0, 127], np.int8)


def run(source, **inputs):
    return lw.evaluate(source, {"x": X, "y": Y, "b": BYTES, **inputs})


def assert_same(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize(
    "source",
    [
        "x - y - x * y / y",
        "-x ** 2",
        "2 ** -1.0 * x",
        "x // y % 3",
        "+x - -y",
        "b << 1 + 1",
        "b & 3 | 4 ^ b >> 2",
        "~b * 2",
        "(b & 1) == 1",
        "(x < 0) & (y > 1) | (x > 2)",
        "x * 1_000.5e-3 + .5 + 2. + 0x10 + 0b11 + 0o7",
        "x * 2j + 1",
        "x * True",
    ],
)
def test_expressions_mean_what_they_do_in_python(source):
    assert_same(run(source), eval(source, {"x": X, "y": Y, "b": BYTES}))


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("-1 < x < 1", (X > -1) & (X < 1)),
        ("x < y <= 2 != x", (X < Y) & (Y <= 2)),
        ("not x < 0 and y > 0 or x == -2", ~(X < 0) & (Y > 0) | (X == -2)),
        ("x if x > y else y if y > 1.5 else 0", np.where(X > Y, X, np.where(Y > 1.5, Y, 0))),
        ("x += y; x *= 2; x", (X + Y) * 2),
        ("x, y = y, x; x - y", Y - X),
        ("x * 0x1.8p1", X * 3),
        ("(x +\n  y) * \\\n 2  # twice", (X + Y) * 2),
        ("leaky_relu(alpha=0.25, x=y)", np.where(Y < 0, Y / 4, Y)),
        ("abs = x; real = y; abs(abs) + real", abs(X) + Y),
        ("def f(a, k=2 + 1): return a * k; f(x) + f(y, k=x)", X * 3 + Y * X),
        ("def f(a):\n    return a * y\nf(x)", X * Y),
        ("def f(a): return a * k\nk = x\nt = f(y)\nk = y\nt + f(y)", Y * X + Y * Y),
        ("def f(a): return g(a) + 1\ndef g(a): return -a\nf(x)", 1 - X),
        ("def add(a): return a * 2\nadd(x) + y", X * 2 + Y),
        ('def f(a):\n    """Halves."""\n    h = a / 2\n    return h, -h\np, q = f(x)\np - q', X),
        ("\n    def f(a):\n        return -a\n\n    f(x)\n    ", -X),
    ],
)
def test_statements_and_definitions(source, wanted):
    assert_same(run(source), wanted)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("    ", "\t"),
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", "  \n\n"),
    ],
)
def test_files_as_editors_save_them(change):
    text = "def f(a):  # \u03c3\n    t = a * 2\n    return t\nf(x)\n"
    assert_same(run(change(text)), X * 2)


def test_inputs_come_in_order_of_first_appearance():
    assert lw.compile("def f(v): return v * s\nt = z + a\nz = f(t) * e\nz").inputs == (*"szae",)


def test_main_fixes_the_order_and_types():
    kernel = lw.compile("half = 0.5\ndef main(b, a: float32, unused):\n    return a * half, b")
    assert kernel.inputs == ("b", "a", "unused")
    halved, same = kernel(X, 0.1, np.zeros(7))
    assert_same(halved, np.float32(0.05))
    assert_same(same, X)
    with pytest.raises(TypeError, match="'a' is declared as float32, but was given float64"):
        kernel(X, np.zeros(4), 0)


def test_each_output_has_the_shape_of_its_own_inputs():
    source = "def f(p, q): return p + 1, where(True, p, q)\nf(x, m)"
    small, large = run(source, m=np.zeros((3, 1), np.float32))
    assert_same(small, X + 1)
    assert_same(large, np.tile(X, (3, 1)))


@pytest.mark.parametrize("mode", ["strict", "fast"])
@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("x * sqrt(2 / pi)", X * np.float32(np.sqrt(2 / np.pi))),
        ("x * where(y > 1, 1.0, 0.1)", X * np.where(Y > 1, np.float32(1), np.float32(0.1))),
        ("x * (a * a - 0.01)", X * np.float32(0.1 * 0.1 - 0.01)),
        ("x * (2.0 if a > 0 else 3.0)", X * 2),
        ("x * float64(a)", X * np.float64(0.1)),
        ("a + 1", np.float64(1.1)),
        ("7 // 2", np.int64(3)),
        ("2**63 + 5", np.uint64(2**63 + 5)),
        ("-9223372036854775808", np.int64(-(2**63))),
        ("b < 300", np.ones(4, bool)),
        ("b == n", np.zeros(4, bool)),
        ("b / n", BYTES / 383),
        ("clip(b, -n, n)", BYTES),
        ("clip(b, 0, 1000)", np.maximum(BYTES, 0)),
        ("b + (n - 380)", BYTES + 3),
    ],
)
def test_weak_values(source, wanted, mode):
    assert_same(
        lw.evaluate(source, {"x": X, "y": Y, "b": BYTES, "a": 0.1, "n": 383}, mode=mode), wanted
    )


@pytest.mark.parametrize(
    "source",
    [
        "b + 128",
        "b + n",
        "b * (n // 2)",
        "uint8(b) + -1",
        "int8(n)",
        "def f(k): return b & k\nf(255)",
        "b * 2**64",
        "(2**32)**2",
    ],
)
def test_a_weak_integer_that_does_not_fit_is_refused(source):
    with pytest.raises(ValueError, match="does not fit"):
        run(source, n=383)


def test_a_message_points_at_the_cause():
    with pytest.raises(ValueError, match="unknown") as error:
        lw.compile("t = x * 2  # \u03c3\r\n\ty * sqtr(t)")
    assert str(error.value) == (
        "line 2, column 6: unknown function 'sqtr'; did you mean 'sqrt'?\n"
        "     y * sqtr(t)\n"
        "         ^"
    )


def test_a_long_line_is_cut_round_the_caret():
    with pytest.raises(ValueError, match="column 4001") as error:
        lw.compile("x + " * 1000 + "$" + " + x" * 1000)
    _, excerpt, caret = str(error.value).split("\n")
    assert len(excerpt) < 130
    assert excerpt[caret.index("^")] == "$"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "no outputs"),
        ("t = x", "no outputs"),
        ("x +", "expected a value, but the program ends"),
        ("(x", r"expected '\)'"),
        ("x y", "expected an operator"),
        ("x\n+ y", "not used"),
        ("2x", "cannot go on with 'x'"),
        ("0.5f * x", "cannot go on with 'f'"),
        ("010", "cannot start with 0"),
        ("x \u2212 y", "printable ASCII"),
        ("x > 0 && y > 0", "write 'and'"),
        ("x > 0 ? x : y", "where"),
        ("np.exp(x)", "not np.exp"),
        ("x.T", "transpose"),
        ("x[0", "expected ',' or ']'"),
        ("x > 0 & y > 0", r"write \(a < b\) & \(c < d\)"),
        ("b | 1 == 1", "needs parentheses"),
        ("if x > 0: y", "no branches"),
        ("lambda * x", "found 'lambda'"),
        ("pi = 3; pi", "is a constant"),
        ("max(x, y)", "maximum"),
        ("float(x)", "did you mean 'float64'"),
        ("clamp(x, 0, 1)", "did you mean 'clip'"),
        ("mix(x, y, 0.5)", "did you mean 'lerp'"),
        ("_add(x, y)", "unknown function"),
        ("two_sum(x, y)", "unknown function"),
        ("sqrt(x, y)", "takes 1 argument, but got 2"),
        ("fma(x, 0)", "needs its argument 'z'"),
        ("leaky_relu(x, alpah=1)", "did you mean 'alpha'"),
        ("leaky_relu(x, x=y)", "already has its 'x'"),
        ("leaky_relu(alpha=1, x)", "cannot follow"),
        ("def f(a): return f(a)\nf(x)", "recursion"),
        ("def f(a): return g(a)\ndef g(a): return f(a)\nf(x)", "recursion"),
        ("def f(a): return a\ndef f(a): return a\nf(x)", "already defined"),
        ("def f(a, a): return a\nf(x, x)", "already a parameter"),
        ("def f(a=y): return a\nf()", "cannot use a variable"),
        ("def f(a: float): return a\nf(x)", "unknown type"),
        ("def f(a):\n    t = a\nf(x)", "ends in a return"),
        ("def f(a):\n    return a\n    f(x)", "already returned"),
        ("def f(a): return a * k\nt = f(x)\nk = 2\nt", "before it has a value"),
        ("def main(alpha): return alpah", "did you mean 'alpha'"),
        ("def main(x, k=2): return x", "cannot have defaults"),
        ("def main(x): return x\ny", "not used"),
    ],
)
def test_bad_text_is_refused(source, message):
    with pytest.raises(ValueError, match=message):
        run(source)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x ^ 2", r"column 3: .* a power is '\*\*'"),
        ("x << 1", "'<<' does not take float32 and an integer"),
        ("x and y", "need bools"),
        ("x if y else 0", "need bools"),
        ("-(x > 0)", "a bool has no sign"),
        ("x * 1j < y", "does not take complex64 and float32"),
        ("soft_threshold(x * 1j, 1j)", "line 1.* real threshold"),
        ("(x, y) + x", "one value is needed"),
        ("t = x, y; t", "one value is needed"),
        ("p, q = x; p", "2 names here, for 1 value"),
    ],
)
def test_bad_types_are_refused(source, message):
    with pytest.raises(TypeError, match=message):
        run(source)


def operations(source):
    text = lw.compile(source).emit("ir", x="float32", y="float32")
    return [line.split("= ")[1].split()[0] for line in text.splitlines() if " = " in line]


def test_only_exact_rewrites_are_made():
    assert operations("x * y + y * x") == ["load", "load", "multiply", "add"]
    assert operations("x / 4 + y * 1") == ["load", "load", "multiply", "add"]
    assert operations("x / 3 + y * 0 + 0") == ["load", "load", "divide", "multiply", "add", "add"]


def test_floats_are_read_as_python_reads_them():
    random = np.random.default_rng(0)
    texts = ["9007199254740993.0", "1e22", "1e23", "0x1.fffffffffffff8p0", "0x1.8p-1074"]
    for _ in range(595):
        digits = str(random.integers(2 ** random.integers(1, 57)))
        point = random.integers(len(digits) + 1)
        number = f"{digits[:point]}.{digits[point:]}"
        is_hex = random.random() < 0.3
        exponent = random.integers(-1100, 960) if is_hex else random.integers(-30, 30)
        texts.append(f"0x0{number}p{exponent}" if is_hex else f"{number}e{exponent}")
    for some in np.reshape(texts, (-1, 100)):
        wanted = [float.fromhex(text) if "x" in text else float(text) for text in some]
        assert list(lw.evaluate(", ".join(some))) == wanted
