/* The widest vector of the processor that this is compiled for. */
#ifndef LW_BENCH_NATIVE_VECTOR_H
#define LW_BENCH_NATIVE_VECTOR_H

#if defined(__AVX512F__)
enum { VECTOR_SIZE = 64 };
#elif defined(__AVX2__)
enum { VECTOR_SIZE = 32 };
#else
enum { VECTOR_SIZE = 16 };
#endif

/* Vectors of float and of double are passed in the same registers, so this serves for both. */
typedef float Vector __attribute__((vector_size(VECTOR_SIZE)));

#endif
