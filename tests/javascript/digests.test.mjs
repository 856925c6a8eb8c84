// Every strict function gives the stored bits, through the package's own interface.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "node:test";

import { lw, pathOf } from "./support.mjs";

const LENGTH = 8191; // as in tools/digests/inputs.h
/** In the order of lw_dtype, from 1, with their sizes. */
const SIZES = {
  bool: 1, int8: 1, uint8: 1, int16: 2, uint16: 2, int32: 4, uint32: 4, int64: 8, uint64: 8,
  float16: 2, bfloat16: 2, float32: 4, float64: 8, complex64: 8, complex128: 16,
  float8_e4m3fn: 1, float8_e4m3fnuz: 1, float8_e5m2: 1, float8_e5m2fnuz: 1,
};
const numberOf = (dtype) => Object.keys(SIZES).indexOf(dtype) + 1;

const binary = readFileSync(pathOf("build/javascript/digest_columns.wasm"));
const tool = (await WebAssembly.instantiate(binary)).instance.exports;
const column = tool.malloc(16 * LENGTH);

function input(dtype, position) {
  tool.fill_column(numberOf(dtype), position, column);
  return { dtype, data: tool.memory.buffer.slice(column, column + SIZES[dtype] * LENGTH) };
}

function hash({ data, dtype }) {
  const memory = new Uint8Array(tool.memory.buffer, column, 16 * LENGTH);
  memory.fill(0xa5).set(new Uint8Array(data.buffer)); // The tool pads a reduction's result so.
  const bits = BigInt.asUintN(64, tool.hash_column(numberOf(dtype), column));
  return bits.toString(16).padStart(16, "0");
}

const lines = readFileSync(pathOf("tools/digests/digests.txt"), "utf8").trim().split("\n");

for (const dtype of new Set(lines.map((line) => line.split(" ")[1]))) {
  test(`the digests of ${dtype}`, () => {
    const [x, y, z] = [0, 1, 2].map((position) => input(dtype, position));
    const inputs = { x, y, z, condition: input("bool", 3) };
    const wrong = lines.filter((line) => line.split(" ")[1] === dtype).filter((line) => {
      const [digest, call] = line.split(` ${dtype} `);
      const kernel = lw.compile(`def main(x, y, z, condition):\n    return ${call}`);
      const [output] = kernel.run(inputs);
      kernel.free();
      return hash(output) !== digest;
    });
    assert.deepEqual(wrong, []);
  });
}
