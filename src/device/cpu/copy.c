/* Each loop is written once, and inlined with constants for the element size and the common
 * strides. Then memcpy becomes a move, and the compiler can use vectors. */
#include "device/cpu/copy.h"

#include <stdbool.h>
#include <string.h>

#include "device/scratch.h"

#if defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>
#endif

#if defined(__GNUC__)
#define SPECIALISED static inline __attribute__((always_inline))
#define PREFETCH(address, locality) __builtin_prefetch(address, 0, locality)
#else
#define SPECIALISED static __forceinline
#define PREFETCH(address, locality) (void)(address)
#endif

enum { SECOND_LEVEL = 2, FIRST_LEVEL = 3 }; /* the cache that a prefetch fills */
enum { VECTOR_BYTES = 16, GROUP = 4, COLUMNS_AHEAD = 8, SHORT_COLUMN = 16 };

SPECIALISED Grid moved(Grid grid, int64_t rows, int64_t columns) {
    grid.data += rows * grid.row_stride + columns * grid.column_stride;
    return grid;
}

SPECIALISED Grid turned(Grid grid) {
    return (Grid){grid.data, grid.column_stride, grid.row_stride};
}

SPECIALISED Grid with_step(Grid grid, int64_t column_stride) {
    return (Grid){grid.data, grid.row_stride, column_stride};
}

SPECIALISED void copy_line(char *restrict to, int64_t to_step, const char *restrict from,
                           int64_t from_step, int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++) {
        memcpy(to + i * to_step, from + i * from_step, (size_t)size);
    }
}

SPECIALISED void copy_rows(Grid to, Grid from, int64_t rows, int64_t columns, int64_t size) {
    for (int64_t row = 0; row < rows; row++) {
        copy_line(moved(to, row, 0).data, to.column_stride, moved(from, row, 0).data,
                  from.column_stride, columns, size);
    }
}

/* For steps that are known only now, where the compiler would not unroll the loop. */
SPECIALISED void copy_rows_in_groups(Grid to, Grid from, int64_t rows, int64_t columns,
                                     int64_t size) {
    for (int64_t row = 0; row < rows; row++) {
        Grid line_to = moved(to, row, 0);
        Grid line_from = moved(from, row, 0);
        int64_t left = columns;
        for (; left > GROUP; left -= GROUP) {
            copy_rows(line_to, line_from, 1, GROUP, size);
            line_to = moved(line_to, 0, GROUP);
            line_from = moved(line_from, 0, GROUP);
        }
        copy_rows(line_to, line_from, 1, left, size);
    }
}

/* Dense rows of at least a vector. The last vector of each overlaps the one before. */
SPECIALISED void copy_dense_rows(Grid to, Grid from, int64_t rows, int64_t bytes) {
    int64_t last = bytes - VECTOR_BYTES;
    for (int64_t row = 0; row < rows; row++) {
        char *line = moved(to, row, 0).data;
        const char *source = moved(from, row, 0).data;
        for (int64_t done = 0; done < last; done += VECTOR_BYTES) {
            memcpy(line + done, source + done, VECTOR_BYTES);
        }
        memcpy(line + last, source + last, VECTOR_BYTES);
    }
}

/* Likewise, where each row repeats one element. */
SPECIALISED void fill_dense_rows(Grid to, Grid from, int64_t rows, int64_t bytes, int64_t size) {
    int64_t last = bytes - VECTOR_BYTES;
    for (int64_t row = 0; row < rows; row++) {
        char *line = moved(to, row, 0).data;
        char vector[VECTOR_BYTES];
        copy_line(vector, size, moved(from, row, 0).data, 0, VECTOR_BYTES / size, size);
        for (int64_t done = 0; done < last; done += VECTOR_BYTES) {
            memcpy(line + done, vector, VECTOR_BYTES);
        }
        memcpy(line + last, vector, VECTOR_BYTES);
    }
}

/* ---- Transposing squares whose side is one vector ---- */

#if defined(__SSE2__) || defined(_M_X64)

SPECIALISED void interleave(__m128i *pair, __m128i a, __m128i b, int64_t size) {
    if (size == 1) {
        pair[0] = _mm_unpacklo_epi8(a, b);
        pair[1] = _mm_unpackhi_epi8(a, b);
    } else if (size == 2) {
        pair[0] = _mm_unpacklo_epi16(a, b);
        pair[1] = _mm_unpackhi_epi16(a, b);
    } else if (size == 4) {
        pair[0] = _mm_unpacklo_epi32(a, b);
        pair[1] = _mm_unpackhi_epi32(a, b);
    } else {
        pair[0] = _mm_unpacklo_epi64(a, b);
        pair[1] = _mm_unpackhi_epi64(a, b);
    }
}

/* A square is transposed by log2(side) perfect shuffles of its elements. */
SPECIALISED void transpose_square(Grid to, Grid from, int64_t size) {
    int64_t side = VECTOR_BYTES / size;
    __m128i lines[VECTOR_BYTES];
    for (int64_t i = 0; i < side; i++) {
        lines[i] = _mm_loadu_si128((const void *)moved(from, 0, i).data);
    }
    for (int64_t done = 1; done < side; done *= 2) {
        __m128i shuffled[VECTOR_BYTES];
        for (int64_t i = 0; i < side / 2; i++) {
            interleave(&shuffled[2 * i], lines[i], lines[side / 2 + i], size);
        }
        for (int64_t i = 0; i < side; i++) {
            lines[i] = shuffled[i];
        }
    }
    for (int64_t i = 0; i < side; i++) {
        _mm_storeu_si128((void *)moved(to, i, 0).data, lines[i]);
    }
}

#else

SPECIALISED void transpose_square(Grid to, Grid from, int64_t size) {
    copy_rows(to, from, VECTOR_BYTES / size, VECTOR_BYTES / size, size);
}

#endif

/* The processor's own prefetching does not follow such short runs. */
SPECIALISED void prefetch_columns(Grid grid, int64_t columns, int64_t bytes) {
    for (int64_t column = 0; column < columns; column++) {
        for (int64_t done = 0; done < bytes; done += CACHE_LINE) {
            PREFETCH(moved(grid, 0, column).data + done, FIRST_LEVEL);
        }
    }
}

/* Where the columns are short and lie end to end, so that a square may read past one into the next.
 * Gives how many columns it took. */
SPECIALISED int64_t transpose_short(Grid to, Grid from, int64_t rows, int64_t columns,
                                    int64_t size) {
    int64_t side = VECTOR_BYTES / size;
    int64_t whole_rows = rows - rows % side;
    int64_t whole_columns = (columns - side) / side * side;
    for (int64_t row = 0; row < whole_rows; row += side) {
        for (int64_t column = 0; column < whole_columns; column += side) {
            transpose_square(moved(to, row, column), moved(from, row, column), size);
        }
    }
    for (int64_t column = 0; whole_rows < rows && column < whole_columns; column += side) {
        char square[VECTOR_BYTES * VECTOR_BYTES];
        transpose_square((Grid){square, VECTOR_BYTES, size}, moved(from, whole_rows, column), size);
        for (int64_t row = 0; row < side - 1 && whole_rows + row < rows; row++) {
            memcpy(moved(to, whole_rows + row, column).data, square + row * VECTOR_BYTES,
                   VECTOR_BYTES);
        }
    }
    return whole_columns;
}

/* `to` is dense along its rows, and `from` down its columns. */
SPECIALISED void transpose(Grid to, Grid from, int64_t rows, int64_t columns, int64_t size) {
    int64_t side = VECTOR_BYTES / size;
    if (from.column_stride == rows * size && rows < SHORT_COLUMN && columns > side) {
        int64_t done = transpose_short(to, from, rows, columns, size);
        copy_rows(moved(to, 0, done), moved(from, 0, done), rows, columns - done, size);
        return;
    }
    int64_t whole_rows = rows - rows % side;
    int64_t whole_columns = columns - columns % side;
    for (int64_t column = 0; column < whole_columns; column += side) {
        if (column + COLUMNS_AHEAD + side <= columns) {
            prefetch_columns(moved(from, 0, column + COLUMNS_AHEAD), side, rows * size);
        }
        for (int64_t row = 0; row < whole_rows; row += side) {
            transpose_square(moved(to, row, column), moved(from, row, column), size);
        }
    }
    copy_rows(moved(to, 0, whole_columns), moved(from, 0, whole_columns), whole_rows,
              columns - whole_columns, size);
    copy_rows_in_groups(moved(to, whole_rows, 0), moved(from, whole_rows, 0), rows - whole_rows,
                        columns, size);
}

/* ---- Triples, as squares whose fourth line is the start of the next triple ---- */

enum { TRIPLE = 3, WORD = VECTOR_BYTES / GROUP, TRIPLE_BYTES = TRIPLE * WORD };

/* `from` is dense, and each of its columns is a triple of words. */
static void split_triples(Grid to, const char *from, int64_t count) {
    Grid triples = {(char *)from, WORD, TRIPLE_BYTES};
    int64_t done = 0;
    for (; count - done > GROUP; done += GROUP) {
        char square[GROUP * VECTOR_BYTES];
        transpose_square((Grid){square, VECTOR_BYTES, WORD}, moved(triples, 0, done), WORD);
        for (int64_t row = 0; row < TRIPLE; row++) {
            memcpy(to.data + row * to.row_stride + done * WORD, square + row * VECTOR_BYTES,
                   VECTOR_BYTES);
        }
    }
    copy_rows(moved(to, 0, done), moved(triples, 0, done), TRIPLE, count - done, WORD);
}

/* The reverse: each row of `to` is a triple. */
static void join_triples(char *to, Grid from, int64_t count) {
    Grid triples = {to, TRIPLE_BYTES, WORD};
    int64_t done = 0;
    for (; count - done > GROUP; done += GROUP) {
        char square[GROUP * VECTOR_BYTES];
        for (int64_t line = 0; line < GROUP; line++) {
            memcpy(square + line * VECTOR_BYTES,
                   from.data + line % TRIPLE * from.column_stride + done * WORD, VECTOR_BYTES);
        }
        transpose_square(moved(triples, done, 0), (Grid){square, WORD, VECTOR_BYTES}, WORD);
    }
    copy_rows(moved(triples, done, 0), moved(from, done, 0), count - done, TRIPLE, WORD);
}

static bool holds_triples(Grid grid, int64_t columns, int64_t size) {
    return size == WORD && columns == TRIPLE && grid.column_stride == WORD &&
           grid.row_stride == TRIPLE_BYTES;
}

/* ---- Choosing a loop ---- */

/* Fills rows that join up, each with its own one of some dense elements. */
SPECIALISED void repeat_each(char *restrict to, const char *restrict from, int64_t rows,
                             int64_t columns, int64_t size) {
    for (int64_t row = 0; row < rows; row++) {
        copy_line(to + row * columns * size, size, from + row * size, 0, columns, size);
    }
}

SPECIALISED void copy_short_rows(Grid to, Grid from, int64_t rows, int64_t columns, int64_t size) {
    if (to.column_stride == size && from.column_stride == size) {
        copy_line(to.data, to.row_stride, from.data, from.row_stride, rows, columns * size);
    } else if (to.column_stride == size && to.row_stride == columns * size &&
               from.column_stride == 0 && from.row_stride == size) {
        repeat_each(to.data, from.data, rows, columns, size);
    } else if (to.column_stride == size && from.column_stride == 0) {
        copy_rows(with_step(to, size), with_step(from, 0), rows, columns, size);
    } else {
        copy_rows(to, from, rows, columns, size);
    }
}

SPECIALISED void copy_to_dense_rows(Grid to, Grid from, int64_t rows, int64_t columns,
                                    int64_t size) {
    int64_t bytes = columns * size;
    bool shuffles_pay = size <= VECTOR_BYTES / GROUP;
    if (from.column_stride == size && bytes >= VECTOR_BYTES) {
        copy_dense_rows(to, from, rows, bytes);
    } else if (from.column_stride == 0 && bytes >= VECTOR_BYTES) {
        fill_dense_rows(to, from, rows, bytes, size);
    } else if (from.column_stride == 2 * size && shuffles_pay) {
        copy_rows(to, with_step(from, 2 * size), rows, columns, size);
    } else if (from.column_stride == -size && shuffles_pay) {
        copy_rows(to, with_step(from, -size), rows, columns, size);
    } else if (from.row_stride == size) {
        transpose(to, (Grid){from.data, size, from.column_stride}, rows, columns, size);
    } else {
        copy_rows_in_groups(to, from, rows, columns, size);
    }
}

SPECIALISED void copy_sized(Grid to, Grid from, int64_t rows, int64_t columns, int64_t size) {
    if (columns == 2) {
        copy_short_rows(to, from, rows, 2, size);
    } else if (columns == 3) {
        copy_short_rows(to, from, rows, 3, size);
    } else if (columns == 4) {
        copy_short_rows(to, from, rows, 4, size);
    } else if (to.column_stride == size) {
        copy_to_dense_rows(with_step(to, size), from, rows, columns, size);
    } else {
        copy_rows_in_groups(to, from, rows, columns, size);
    }
}

void lw_copy_grid(const Grid *to, const Grid *from, int64_t rows, int64_t columns, int64_t size) {
    if (holds_triples(*from, columns, size) && to->row_stride == size) {
        split_triples(turned(*to), from->data, rows);
    } else if (holds_triples(*to, columns, size) && from->row_stride == size) {
        join_triples(to->data, *from, rows);
    } else if (to->row_stride == size && to->column_stride != size && rows > GROUP) {
        Grid turned_to = turned(*to);
        Grid turned_from = turned(*from);
        lw_copy_grid(&turned_to, &turned_from, columns, rows, size);
    } else if (size == 1) {
        copy_sized(*to, *from, rows, columns, 1);
    } else if (size == 2) {
        copy_sized(*to, *from, rows, columns, 2);
    } else if (size == 4) {
        copy_sized(*to, *from, rows, columns, 4);
    } else if (size == 8) {
        copy_sized(*to, *from, rows, columns, 8);
    } else {
        copy_sized(*to, *from, rows, columns, VECTOR_BYTES);
    }
}

void lw_prefetch(const char *start, int64_t offset, int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += CACHE_LINE) {
        PREFETCH(start + offset + done, SECOND_LEVEL);
    }
}

void lw_copy_streamed(char *to, const char *from, int64_t bytes) {
    int64_t done = 0;
#if defined(__SSE2__) || defined(_M_X64)
    if (bytes >= CACHE_LINE) {
        done = (int64_t)((0 - (uintptr_t)to) % CACHE_LINE);
        memcpy(to, from, (size_t)done);
    }
    for (; bytes - done >= CACHE_LINE; done += CACHE_LINE) {
        for (int64_t i = done; i < done + CACHE_LINE; i += VECTOR_BYTES) {
            _mm_stream_si128((void *)(to + i), _mm_loadu_si128((const void *)(from + i)));
        }
    }
    _mm_sfence();
#endif
    memcpy(to + done, from + done, (size_t)(bytes - done));
}

/* ---- Positions ---- */

/* With constant sizes, compilers make vectors of this. */
static inline void count_along(char *to, int64_t stride, size_t size, int64_t next, int64_t step,
                               int64_t count) {
    enum { AT_ONCE = 8 };
    int64_t group[AT_ONCE];
    for (int k = 0; k < AT_ONCE; k++) {
        group[k] = next + k * step;
    }
    int64_t i = 0;
    for (; size == sizeof *group && stride == sizeof *group && i + AT_ONCE <= count; i += AT_ONCE) {
        for (int k = 0; k < AT_ONCE; k++) {
            int64_t value = group[k] + i * step;
            memcpy(to + (i + k) * stride, &value, sizeof value);
        }
    }
    for (; i < count; i++) {
        int64_t wide = next + i * step;
        int32_t narrow = (int32_t)wide;
        memcpy(to + i * stride, size == sizeof wide ? (void *)&wide : (void *)&narrow, size);
    }
}

void lw_count_into_grid(const Grid *to, Counting from, int64_t rows, int64_t columns,
                        int64_t size) {
    for (int64_t row = 0; row < rows; row++) {
        char *line = to->data + row * to->row_stride;
        int64_t first = from.first + row * from.row_step;
        if (size == sizeof(int32_t)) {
            count_along(line, to->column_stride, sizeof(int32_t), first, from.column_step, columns);
        } else if (to->column_stride == sizeof(int64_t)) {
            count_along(line, sizeof(int64_t), sizeof(int64_t), first, from.column_step, columns);
        } else {
            count_along(line, to->column_stride, sizeof(int64_t), first, from.column_step, columns);
        }
    }
}
