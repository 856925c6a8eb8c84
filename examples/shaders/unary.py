"""ONNX's Elu as Unreal's NNE binds it: typed buffers, alpha in one, and a folded dispatch."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import lanewise as lw

GROUP_SIZE = 64

shader = lw.compile("elu(x, alpha)").emit(
    "hlsl",
    x="float32",
    alpha="float32",
    access={"alpha": "buffer"},
    typed_buffers=True,
    group_size=GROUP_SIZE,
)

x = np.linspace(-4, 4, 201, dtype="float32")
groups_x, groups_y = 2, 2
assert groups_x * groups_y * GROUP_SIZE >= x.size

# The comment that opens the shader lists its registers: b0, t1, t2 and u3.
buffers = {
    "parameters": np.array([x.size, groups_x], "uint32"),
    "x": x,
    "alpha": np.array([0.5], "float32"),
    "result": np.zeros_like(x),
}
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "elu.hlsl").write_text(shader)
    for name, array in buffers.items():
        array.tofile(Path(folder, name))
    command = [Path(sys.argv[1]).resolve(), "elu.hlsl", str(groups_x), str(groups_y), "bttu"]
    subprocess.run([*command, *buffers], cwd=folder, check=True)
    print(np.fromfile(Path(folder, "result"), "float32")[::50])
