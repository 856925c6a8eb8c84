"""The command's arguments, and what it prints."""

import ast
import os
import re
import shlex
from decimal import Decimal

import numpy as np
import pytest

import lanewise as lw
from command import error_of, output_of, run
from lanewise._functions import library
from random_arrays import BFLOAT16, assert_same_bits, random_values


@pytest.fixture(autouse=True)
def _in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("x x=-1,0,2.5", "[-1.0, 0.0, 2.5]"),
        ("x x=1,-2", "[1, -2]"),
        ("x 'x=[1, 2]'", "[1, 2]"),
        ("x x=[7]", "[7]"),
        ("x x=[]", "[]"),
        ("x x=True,False", "[True, False]"),
        ("x x=True,2", "[1, 2]"),
        ("x x=inf,-inf,nan,-0.0,1e-7,.5,0x1p-1", "[inf, -inf, nan, -0.0, 1e-07, 0.5, 0.5]"),
        ("x x=1+2j,-3j,1e2-1e-2j,4", "[1.0+2.0j, 0.0-3.0j, 100.0-0.01j, 4.0+0.0j]"),
        ("x x=18446744073709551615,0xff", "[18446744073709551615, 255]"),
        ("x x=-9223372036854775808", "-9223372036854775808"),
        ("x x:int8=-128,127", "[-128, 127]"),
        ("x x:bool=0,1", "[False, True]"),
        ("x x:float16=0.1,65519,-0,-inf,nan", "[0.1, 65500.0, -0.0, -inf, nan]"),
        ("x x=1_000", "1000"),
        ("x x=-1_0.2_5e0_1,0xff_ff,1_0j", "[-102.5+0.0j, 65535.0+0.0j, 0.0+10.0j]"),
        ("x x=true,FALSE", "[True, False]"),
        ("x x=100,200,0,0.05", "[100.0, 200.0, 0.0, 0.05]"),
        ("x x=08", "8"),
        ("x x:bfloat16=3.14159", "3.14"),
        ("'float32(x)' x:float8_e4m3fn=1.3,460,nan", "[1.25, 448.0, nan]"),
        ("x x:complex64=0.1+0.2j", "0.1+0.2j"),
        ("x x:float64=100000000000000000000000", "1e+23"),
        ("'x + y' x:float32=0.1,1 y=0.2", "[0.3, 1.2]"),
        ("'x + y' x:float32=0.1 y:float64=0.2", "0.30000000149011613"),
        ("'def main(x: float32): return x / 3' x=1,2", "[0.33333334, 0.6666667]"),
        ("'x + 1, x > 1' x=1,2", "[2, 3]\n[False, True]"),
        ("'1 / 4'", "0.25"),
        ("-x x=1", "-1"),
        ("'-f * o' f=2 o=3", "-6"),
        ("--threads 1 --mode=fast --device cpu -- -o o=1", "-1"),
    ],
)
def test_numbers_in_and_out(arguments, expected):
    assert output_of("eval", *shlex.split(arguments)) == expected


def test_rows_are_printed_as_nested_lists():
    x = np.arange(12).reshape(2, 2, 3)
    np.save("x.npy", np.asfortranarray(x))
    text = output_of("eval", "x", "x=x.npy")
    assert ast.literal_eval(text) == x.tolist()
    assert text.splitlines()[:2] == ["[[[0, 1, 2],", "  [3, 4, 5]],"]


def printed(x):
    np.save("x.npy", x)
    return output_of("eval", "x", f"x:{x.dtype}=x.npy")[1:-1].split(", ")


def hard_floats(dtype):
    info = np.finfo(dtype)
    powers = np.ldexp(dtype(1), np.arange(info.minexp - info.nmant, info.maxexp))
    return np.concatenate([powers, random_values(np.random.default_rng(0), dtype, (5000,))])


def test_float64_is_printed_as_python_does():
    x = np.concatenate([hard_floats(np.float64), 10.0 ** np.arange(-30, 30)])
    assert printed(x) == [repr(value) for value in x.tolist()]


@pytest.mark.parametrize("x", [np.arange(0x7C00, dtype="u2").view("f2"), hard_floats(np.float32)])
def test_narrow_floats_get_the_fewest_digits(x):
    def length(text):
        return len(Decimal(text).normalize().as_tuple().digits)

    x = x[np.isfinite(x)]
    texts = printed(x)
    assert_same_bits(np.array([float(text) for text in texts], x.dtype), x)
    assert all(length(text) <= length(str(value)) for text, value in zip(texts, x, strict=True))


def test_a_float8_output_is_refused():
    assert "cannot print or save float8_e5m2" in error_of(1, "eval", "float8_e5m2(x)", "x=1,2")


def test_every_bfloat16_reads_back():
    x = np.arange(2**16, dtype=np.uint16).view(BFLOAT16)
    assert_same_bits(np.array([float(text) for text in printed(x)]).astype(BFLOAT16), x)


PROGRAM = "def twice(v):\n    return v + v  # doublé\n\ny = twice(x)\ny + 1\n"


@pytest.mark.parametrize(
    "text",
    [
        PROGRAM,
        "\ufeff" + PROGRAM,
        PROGRAM.replace("\n", "\r\n"),
        PROGRAM.replace("    ", "\t"),
        PROGRAM.rstrip(),
    ],
)
def test_program_files(text, tmp_path):
    (tmp_path / "f.lw").write_bytes(text.encode())
    assert output_of("eval", "-f", "f.lw", "x=1,2") == "[3, 5]"
    assert output_of("eval", "x=1,2", "-f", "-", input=text.encode()) == "[3, 5]"


def test_a_file_in_place_of_the_program_gets_a_hint(tmp_path):
    (tmp_path / "f.lw").write_text(PROGRAM)
    assert error_of(2, "eval", "f.lw", "x=1").endswith("write -f f.lw\n")
    assert "write -f" not in error_of(2, "eval", "absent.lw", "x=1")


def test_refused_program_files(tmp_path):
    (tmp_path / "wide.lw").write_text(PROGRAM, "utf-16")
    assert "UTF-16" in error_of(2, "eval", "-f", "wide.lw", "x=1")
    assert "limit of 1048576 bytes" in error_of(1, "eval", "-f", "-", input=b"1" + b" " * 2**20)
    assert "cannot read absent.lw: No such file" in error_of(1, "eval", "-f", "absent.lw")
    assert "Is a directory" in error_of(1, "eval", "-f", ".")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "a command is needed"),
        ("evaluate x", "'evaluate' is not a command"),
        ("eval", "a program is needed"),
        ("eval 'x +* 1' x=1", "x +* 1\n"),
        ("eval x --fast x=1", "no option --fast"),
        ("eval x x=1 --target ir", "no option --target"),
        ("eval x x=1 --mode quick", "--mode takes strict|fast|native, not 'quick'"),
        ("eval x x=1 --mode fast --mode strict", "--mode is given twice"),
        ("eval x x=1 --device tpu", "a device is cpu, cuda, opencl or webgpu"),
        ("eval x x=1 --threads two", "--threads takes a count"),
        ("eval x x=1 --threads -1", "--threads takes a count"),
        ("eval x x=1 -o", "-o needs a value"),
        ("eval x x=1 -o --mode=fast", "-o needs a value"),
        ("eval x x=1 -o=a.npy", "'-o=a.npy' is not an option"),
        ("eval x x=1 -mode fast", "'-mode' is not an option"),
        ("eval x x = 1", "x=x.npy, which has no spaces"),
        ("eval x =1", "an input needs a name"),
        ("eval x x=1 -o a.npy -o b.npy", "the program has 1, and the command line 2"),
        ("eval x,-x x=1 -o a.npy", "the program has 2, and the command line 1"),
        ("eval x,-x x=1 -o a.npy -o ./a.npy", "two outputs would go to the one file"),
        ("eval x + 1 x=1", "needs quotes"),
        ("eval x+y x=1", "input 'y' needs a value"),
        ("eval x x:float32", "input 'x' needs a value"),
        ("eval x+y x=1 z=2", "no input 'z'\nIts inputs are: x, y"),
        ("eval x x=1 x=2", "input 'x' is given twice"),
        ("eval x x=", "nothing after its '='"),
        ("eval x x:float=1", "'float' is not a type"),
        ("eval x x=1,two", "'two' is not a number"),
        ("eval x x=1,,2", "'' is not a number"),
        ("eval x x=1,2+", "'2+' is not a number"),
        ("eval x x=1,000,000", "'000' looks like part of a number"),
        ("eval x x=-12,050.5", "'050.5' looks like part of a number"),
        ("eval x x:float32=[0,05]", "'05' looks like part of a number"),
        ("eval x x=1,2__0", "'2__0' is not a number"),
        ("eval x x:float16=70000", "70000 does not fit float16"),
        ("eval x x:float16=1,-65520", "-65520 does not fit float16"),
        ("eval 'def main(x: bfloat16): return x' x=3.4e38", "3.4e38 does not fit bfloat16"),
        ("eval x x:complex64=inf+1e39j", "inf+1e39j does not fit complex64"),
        ("eval x x:float8_e4m3fn=500", "500 does not fit float8_e4m3fn"),
        ("eval x x:float8_e5m2fnuz=inf", "inf does not fit float8_e5m2fnuz"),
        ("eval x x=1e400", "1e400 does not fit float64"),
        ("eval x x:int8=128", "128 does not fit int8"),
        ("eval x x:uint8=-1", "-1 does not fit uint8"),
        ("eval x x:int32=1.5", "1.5 is a float, and int32 takes a whole number"),
        ("eval x x:int64=1e3", "1e3 is a float, and int64 takes a whole number"),
        ("eval x x:float32=1j", "1j does not fit float32"),
        ("eval x x=1,18446744073709551616", "does not fit"),
        ("eval x x:int64=-9223372036854775809", "does not fit"),
        ("emit x x:float32", "needs --target"),
        ("emit --target ir x", "input 'x' needs a type"),
        ("emit --target schedule x x:float32[3]=1,2,3", "leave out the brackets"),
        *[
            (f"emit --target schedule x x:float32{shape}", "shape")
            for shape in [
                "[3",
                "[3,,4]",
                "[-1]",
                "[2x3]",
                "[3]4",
                f"[{'9' * 20}]",
                f"[{'1,' * 33}]",
            ]
        ],
        ("functions gelu_exact", "no function 'gelu_exact'"),
        ("info all", "takes no arguments"),
    ],
)
def test_misuse_exits_with_2(arguments, message):
    assert message in error_of(2, *shlex.split(arguments))
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x x=absent.npy", "cannot read absent.npy: No such file"),
        ("x x=1,2.npy", "cannot read 1,2.npy"),
        ("x+y x=1,2 y=1,2,3", "broadcast"),
        ("~x x=0.5,1", "float64"),
        ("x x=1 -o absent/out.npy", "cannot write absent/out.npy: No such file"),
        ("x x=1 -o .", "Is a directory"),
    ],
)
def test_failure_exits_with_1(arguments, message):
    assert message in error_of(1, "eval", *shlex.split(arguments))


@pytest.mark.parametrize("text", ["1/2", "1.000.000", "1 2", "2+3i", "5%", "pi", "(1,2)", "_1"])
def test_what_is_neither_a_number_nor_a_file(text):
    assert f"'{text}' is not a number, such as" in error_of(1, "eval", "x", f"x={text}")


@pytest.mark.parametrize("name", ["1", "2024_01"])
def test_a_file_whose_name_is_a_number(name):
    np.save("x.npy", 7)
    os.rename("x.npy", name)
    assert f"write x=./{name} for the file, or 'x= {name}'" in error_of(2, "eval", "x", f"x={name}")
    assert output_of("eval", "x, y", f"x=./{name}", f"y= {name}") == f"7\n{int(name)}"


def test_a_hidden_gpu_is_a_failure_that_leaves_no_file():
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    arguments = ["eval", "x + 1", "x=1,2", "--device", "cuda", "-o", "out.npy"]
    assert "CUDA" in error_of(1, *arguments, env=environment)
    assert os.listdir() == []


def test_a_failure_to_print_is_reported(tmp_path):
    (tmp_path / "text").touch()
    with open("text") as read_only:
        assert "standard output" in error_of(1, "eval", "x", "x=1", stdout=read_only)


@pytest.mark.parametrize("target", ["ir", "ptx"])
def test_emit_prints_what_the_library_does(target):
    expected = lw.compile("a * x + 1", mode="fast").emit(target, 2.5, "float32").removesuffix("\n")
    np.save("x.npy", np.ones(3, np.float32))
    start = ["emit", "--target", target, "--mode", "fast"]
    assert output_of(*start, "a * x + 1", "a=2.5", "x:float32") == expected
    assert output_of(*start, "a * x + 1", "a=0.5", "x=x.npy") == expected
    assert output_of(*start, "def main(a, x: float32): return a * x + 1", "a=2.5") == expected


@pytest.mark.parametrize("shape", ["[3,70]", "[3, 70]", "[ 3, 70, ]"])
@pytest.mark.parametrize("target", ["schedule", "ptx"])
def test_emit_takes_shapes(target, shape):
    expected = lw.compile("softmax(x)").emit(target, np.ones((3, 70), np.float32))
    assert (
        output_of("emit", "--target", target, "softmax(x)", f"x:float32{shape}") + "\n" == expected
    )


def test_functions_lists_every_name_with_its_types_and_bounds():
    entries = dict(re.findall(r"^(\w+)(\(.*\n(?:    .*\n)+)", output_of("functions") + "\n", re.M))
    gradients = {"grad", "derivative", "stop_gradient"}
    assert entries.keys() == {function.name for function in library().values()} | gradients
    assert output_of("functions", "stop_gradient").endswith("derivative: zero")
    for name, function in library().items():
        assert name in [function.name, *entries[function.name].split()]
        for dtype, (strict, fast) in function.bounds.items():
            rest = "" if fast == strict else f" (fast mode: {fast})"
            pattern = rf" {dtype}\b[\w ]*: {re.escape(strict + rest)}$"
            assert re.search(pattern, entries[function.name], re.M)


def test_functions_finds_an_alias():
    assert output_of("functions", "arcsin").startswith("asin(x)  also: arcsin\n")


def test_info_follows_the_environment(tmp_path):
    environment = os.environ | {"LANEWISE_ISA": "portable", "LANEWISE_THREADS": "3"}
    environment["XDG_RUNTIME_DIR"] = str(tmp_path)  # Mesa's Vulkan driver complains without one.
    lines = output_of("info", env=environment).splitlines()
    assert lines[:3] == [f"version: {lw.__version__}", "instruction set: portable", "threads: 3"]


def test_version():
    assert output_of("--version") == f"lanewise {lw.__version__}"


@pytest.mark.parametrize("command", [[], ["eval"], ["emit"], ["functions"]])
def test_the_examples_in_the_help_run(command):
    for name in "xybt":
        np.save(f"{name}.npy", np.ones(3, np.float32))
    examples = re.findall(r"^  lanewise (.*)", output_of(*command, "--help"), re.M)
    assert examples
    for example in examples:
        assert run(*shlex.split(example)).returncode == 0, example
