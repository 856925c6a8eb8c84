// The interface of lanewise.js, which is checked against these types.

/** Starts the library. `binary` is lanewise.wasm or its URL; by default, the one beside this file. */
export function load(
  binary?: URL | string | BufferSource | WebAssembly.Module,
): Promise<Lanewise>;

export interface Lanewise {
  readonly version: string;
  compile(source: string, options?: { mode?: Mode }): Kernel;
  /** What a program can call. */
  functions(): LibraryFunction[];
}

export interface Kernel {
  /** The inputs' names. */
  readonly inputs: readonly string[];
  /** The types that `def main` gives them. */
  readonly inputDtypes: readonly (Dtype | null)[];
  readonly outputCount: number;
  /** Whether it works along axes, and not only element by element. */
  readonly reduces: boolean;
  /** Gives a new tensor for each output. */
  run(inputs?: Record<string, Input>): Tensor[];
  /** Prints it as source text. */
  emit(target: Target, inputs?: Record<string, EmitInput>, options?: EmitOptions): string;
  /** Says how to call the kernel that `emit` prints for the same arguments. */
  interface(target: Language, inputs?: Record<string, EmitInput>, options?: EmitOptions): Interface;
  /** A kernel with the same inputs, which gives each output's derivative by one of them. */
  derivative(input: string): Kernel;
  /** Releases its memory now, without waiting for the garbage collector. */
  free(): void;
}

/** A refusal by the library. If the program's text is at fault, the message has a caret. */
export class LanewiseError extends Error {
  readonly code: "syntax" | "type" | "value" | "limit" | "memory";
}

export type Mode = "strict" | "fast" | "native";
export type Language = "wgsl" | "hlsl" | "glsl" | "metal" | "opencl" | "cuda" | "c";
export type Target = Language | "ptx" | "ir" | "schedule";

export type Dtype =
  | "bool" | "int8" | "uint8" | "int16" | "uint16" | "int32" | "uint32" | "int64" | "uint64"
  | "float16" | "bfloat16" | "float32" | "float64" | "complex64" | "complex128"
  | "float8_e4m3fn" | "float8_e4m3fnuz" | "float8_e5m2" | "float8_e5m2fnuz";

export type TypedArray =
  | Int8Array | Uint8Array | Uint8ClampedArray | Int16Array | Uint16Array | Int32Array | Uint32Array
  | BigInt64Array | BigUint64Array | Float32Array | Float64Array;

/** A dense array in C order. A 16-bit float is held as its bits, and a complex number as a pair. */
export interface Tensor {
  data: TypedArray;
  dtype: Dtype;
  shape: number[];
}

/** A number is a weak float, and a bigint a weak integer. */
export type Input =
  | number | bigint | boolean | readonly number[] | TypedArray
  | { data: TypedArray; dtype?: Dtype; shape?: readonly number[] }
  | { data: ArrayBuffer; dtype: Dtype; shape?: readonly number[] };

/** Text needs only an array's type. */
export type EmitInput = Input | Dtype | { dtype: Dtype; shape?: readonly number[] };

export interface EmitOptions {
  form?: "kernel" | "functions";
  /** By the input's name. */
  access?: Record<string, "strided" | "uniform" | "buffer" | "constant">;
  prefix?: string;
  entry?: string;
  picker?: string;
  width?: number | readonly number[];
  groupSize?: number;
  rank?: number;
  typedBuffers?: boolean;
  halfType?: boolean;
}

/** Dispatch at least ceil(count / groupElements) groups, in a grid of one or two dimensions. */
export interface Interface {
  entry: string;
  arguments: Argument[];
  groupSize: number;
  groupElements: number;
  uniformBytes: number;
  /** A dense array's buffer holds a multiple of so many elements. */
  arrayMultiple: number;
  /** The values that those arguments must have in a kernel that moves elements; otherwise 0. */
  count: number;
  rowLength: number;
}

/** Something that the host gives an emitted kernel. */
export interface Argument {
  kind: "buffer" | "value" | "count" | "extent" | "offset" | "stride" | "groups_x" | "row_length";
  name: string;
  dtype: Dtype;
  /** Inputs first, then outputs; -1 if it belongs to none. */
  operand: number;
  axis: number;
  /** In a shader, a binding or a byte offset in the uniform buffer. Otherwise a parameter's number. */
  position: number;
  isPerRow: boolean;
}

export interface LibraryFunction {
  name: string;
  parameters: string;
  aliases: string[];
  group: string;
  description: string;
}
