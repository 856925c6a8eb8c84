/* Loads, stores and table lookups. None touches a byte beyond its own lanes' elements. */
#include "codegen/cpu/x86/avx2.h"

#include <string.h>

#include "base/dtype.h"

enum { HALF = AVX2_VECTOR_SIZE / 2, ZERO_BYTE = 0x80 /* to VPSHUFB */ };

/* Between the order of two registers of complex elements in memory, and the order that shuffles
 * need. If every operand is of this kind, the lanes may as well stay out of order. */
static Vector reorder(Lowering *lowering, Vector pair) {
    bool is_any_order = lowering->sole_dtype == LW_COMPLEX128 ||
                        (lowering->sole_dtype == LW_COMPLEX64 && lw_is_split(lowering));
    return is_any_order ? pair : lw_avx2_transpose(lowering, pair);
}

/* ---- Loads ---- */

static Virtual read_strided(Lowering *lowering, Place place, size_t size) {
    Vector low = lw_load_piece(lowering, LOAD_PIECE, place, size);
    Vector high =
        size > HALF ? lw_load_piece(lowering, LOAD_PIECE, lw_advanced(place, HALF), HALF) : low;
    return lw_binary_with(lowering, VINSERTF128, 1, low, high).low;
}

/* Up to two registers' worth of bytes. Fewer than one's are at the start of each half. */
static Vector read_bytes(Lowering *lowering, Place place, size_t size) {
    if (lw_is_strided(lowering, place)) {
        Vector vector = lw_single(read_strided(lowering, place, size));
        if (size > AVX2_VECTOR_SIZE) {
            vector.high = read_strided(lowering, lw_advanced(place, AVX2_VECTOR_SIZE), size);
        }
        return vector;
    }
    if (size < AVX2_VECTOR_SIZE) {
        return lw_fetch(lowering, BROADCAST_1 + (unsigned)lw_lowest_bit(size), place);
    }
    return lw_whole_vectors(lowering, place, size);
}

/* Moves packed elements of `size` bytes to byte `position` of zeroed lanes of `width` bytes. */
static Vector unpack(Lowering *lowering, Vector packed, size_t size, size_t width,
                     size_t position) {
    uint8_t sources[AVX2_VECTOR_SIZE];
    memset(sources, ZERO_BYTE, sizeof sources);
    for (size_t i = 0; i < AVX2_VECTOR_SIZE / width * size; i++) {
        sources[i / size * width + position + i % size] = (uint8_t)i;
    }
    return lw_binary(lowering, VPSHUFB, packed, lw_pooled(lowering, sources));
}

/* A bool becomes a mask that is set where it is false. */
static Vector widen_elements(Lowering *lowering, Vector packed, lw_dtype dtype) {
    size_t size = lw_dtype_size(dtype);
    switch (dtype) {
    case LW_BOOL: {
        size_t width = lw_natural_width(lowering);
        Vector lanes = unpack(lowering, packed, 1, width, 0);
        return lw_binary(lowering, width == 8 ? VPCMPEQQ : VPCMPEQD, lanes,
                         lw_splat(lowering, 8, 0));
    }
    case LW_UINT8:
    case LW_UINT16:
        return unpack(lowering, packed, size, 4, 0);
    case LW_INT8:
    case LW_INT16:
        return lw_unary_with(lowering, VPSRAD, (unsigned)(32 - 8 * size),
                             unpack(lowering, packed, size, 4, 4 - size));
    case LW_BFLOAT16:
        return unpack(lowering, packed, 2, 4, 2);
    case LW_FLOAT16:
        return lw_unary(lowering, VCVTPH2PS, packed);
    default:
        return packed;
    }
}

static Vector load_complex(Lowering *lowering, Place place, size_t width, bool is_imaginary) {
    size_t size = 2 * width * lowering->machine.lanes;
    Vector pair = reorder(lowering, read_bytes(lowering, place, size));
    Vector part = lw_avx2_alternate_lanes(lowering, pair, width, is_imaginary);
    if (width == 8 && lw_is_split(lowering)) {
        pair = reorder(lowering, read_bytes(lowering, lw_advanced(place, size / 2), size / 2));
        part.high = lw_avx2_alternate_lanes(lowering, pair, width, is_imaginary).low;
    }
    return part;
}

Vector lw_avx2_load(Lowering *lowering, const IrInstruction *instruction) {
    static const uint16_t widening[DTYPE_END] = {[LW_INT8] = LOAD_SXBD,
                                                 [LW_UINT8] = LOAD_ZXBD,
                                                 [LW_INT16] = LOAD_SXWD,
                                                 [LW_UINT16] = LOAD_ZXWD};
    Access access = lw_access_of(lowering, instruction);
    if (widening[access.dtype] && lw_is_dense(lowering, access.place) && lw_is_split(lowering)) {
        return lw_fetch(lowering, widening[access.dtype], access.place);
    }
    size_t size = access.part_size;
    if (access.place.space == SPACE_ELEMENTS) {
        if (access.is_complex) {
            return load_complex(lowering, access.place, size, instruction->op == IR_LOAD_IMAGINARY);
        }
        size *= lowering->machine.lanes;
    }
    return widen_elements(lowering, read_bytes(lowering, access.place, size), access.dtype);
}

/* It places them as read_bytes does. */
static Virtual gather_register(Lowering *lowering, const IrInstruction *gather, size_t first,
                               size_t bytes) {
    size_t next = first + HALF / lw_dtype_size((lw_dtype)gather->immediate);
    Vector low = lw_gather_piece(lowering, GATHER_PIECE, gather, first);
    Vector high = bytes > HALF ? lw_gather_piece(lowering, GATHER_PIECE, gather, next) : low;
    return lw_binary_with(lowering, VINSERTF128, 1, low, high).low;
}

Vector lw_avx2_gather(Lowering *lowering, const IrInstruction *instruction) {
    Vector packed = lw_gather_packed(lowering, instruction, LOAD_THROUGH, gather_register);
    return widen_elements(lowering, packed, (lw_dtype)instruction->immediate);
}

/* ---- Stores ---- */

static void write_register(Lowering *lowering, Place place, size_t size, Virtual value) {
    if (!lw_is_strided(lowering, place)) {
        lw_store(lowering, STORE_4 + (unsigned)lw_lowest_bit(size / 4), place, value);
        return;
    }
    lw_store_piece(lowering, STORE_PIECE, place, size, value);
    if (size > HALF) {
        Virtual high = lw_unary_with(lowering, VEXTRACTF128, 1, lw_single(value)).low;
        lw_store_piece(lowering, STORE_PIECE, lw_advanced(place, HALF), HALF, high);
    }
}

static void write_bytes(Lowering *lowering, Place place, size_t size, Vector vector) {
    if (size <= AVX2_VECTOR_SIZE) {
        write_register(lowering, place, size, vector.low);
    } else {
        write_register(lowering, place, AVX2_VECTOR_SIZE, vector.low);
        write_register(lowering, lw_advanced(place, AVX2_VECTOR_SIZE), AVX2_VECTOR_SIZE,
                       vector.high);
    }
}

/* Gathers `size` bytes from byte `position` of each 32-bit lane at the start of the register. */
static Vector pack(Lowering *lowering, Vector x, size_t size, size_t position) {
    uint8_t sources[AVX2_VECTOR_SIZE];
    for (size_t i = 0; i < sizeof sources; i++) {
        sources[i] = (uint8_t)((i / size * 4 + position + i % size) % HALF);
    }
    Vector halves = lw_binary(lowering, VPSHUFB, x, lw_pooled(lowering, sources));
    if (!lw_is_split(lowering)) {
        return halves;
    }
    Vector high = lw_unary_with(lowering, VEXTRACTF128, 1, halves);
    return lw_binary(lowering, size == 1 ? VUNPCKLPS : VUNPCKLPD, halves, high);
}

static Vector narrow_elements(Lowering *lowering, IrValue value, lw_dtype dtype) {
    size_t size = lw_dtype_size(dtype);
    if (dtype == LW_BOOL) {
        LoweredValue mask = lw_mask_of(lowering, value, 4);
        Vector ones = lw_splat(lowering, 4, 1);
        return pack(lowering,
                    lw_binary(lowering, mask.is_inverted ? VANDNPS : VANDPS, mask.vector, ones), 1,
                    0);
    }
    Vector x = lw_vector_of(lowering, value);
    if (dtype == LW_FLOAT16) {
        return lw_unary_with(lowering, VCVTPS2PH, TO_NEAREST, x);
    }
    if (dtype == LW_BFLOAT16) {
        return pack(lowering, lw_avx2_to_bfloat16(lowering, x), 2, 2);
    }
    return size < 4 ? pack(lowering, x, size, 0) : x;
}

static void store_complex(Lowering *lowering, const IrInstruction *instruction, Place place,
                          size_t width) {
    Vector real = lw_vector_of(lowering, instruction->args[0]);
    Vector imaginary = lw_vector_of(lowering, instruction->args[1]);
    Vector lows = lw_binary(lowering, width == 8 ? VUNPCKLPD : VUNPCKLPS, real, imaginary);
    Vector highs = lw_binary(lowering, width == 8 ? VUNPCKHPD : VUNPCKHPS, real, imaginary);
    size_t size = 2 * width * lowering->machine.lanes;
    write_bytes(lowering, place, size, reorder(lowering, (Vector){lows.low, highs.low}));
    if (width == 8 && lw_is_split(lowering)) {
        write_bytes(lowering, lw_advanced(place, size / 2), size / 2,
                    reorder(lowering, (Vector){lows.high, highs.high}));
    }
}

Vector lw_avx2_store(Lowering *lowering, const IrInstruction *instruction) {
    Access access = lw_access_of(lowering, instruction);
    if (access.is_complex) {
        store_complex(lowering, instruction, access.place, access.part_size);
    } else {
        Vector elements = narrow_elements(lowering, instruction->args[0], access.dtype);
        write_bytes(lowering, access.place, access.part_size * lowering->machine.lanes, elements);
    }
    return NO_VECTOR;
}

/* ---- Lookups ---- */

enum {
    ROW_LENGTH = AVX2_VECTOR_SIZE / 4,
    MOST_PERMUTED_ROWS = 2 /* more are slower than a load for each lane */
};

/* Looks up one 32-bit word of each entry, among the eight entries from `first`. */
static Vector permute_row(Lowering *lowering, const IrTable *table, size_t word, size_t first,
                          Vector index) {
    size_t width = lw_ir_type_size(table->type);
    uint32_t words[ROW_LENGTH];
    for (size_t i = 0; i < ROW_LENGTH; i++) {
        const char *entry = (const char *)table->entries + (first + i) % table->length * width;
        memcpy(&words[i], entry + word * sizeof *words, sizeof *words);
    }
    Vector row = lw_pooled(lowering, words);
    return table->length <= ROW_LENGTH / 2 ? lw_binary(lowering, VPERMILPS, row, index)
                                           : lw_binary(lowering, VPERMPS, index, row);
}

/* The same among all the entries: with two rows of them, bit 3 of the index chooses. */
static Vector permute(Lowering *lowering, const IrTable *table, size_t word, Vector index) {
    Vector lower = permute_row(lowering, table, word, 0, index);
    if (table->length <= ROW_LENGTH) {
        return lower;
    }
    Vector upper = permute_row(lowering, table, word, ROW_LENGTH, index);
    Vector is_upper = lw_unary_with(lowering, VPSLLD, 31 - 3, index);
    return lw_ternary(lowering, VBLENDVPS, 0, lower, upper, is_upper);
}

/* A load for each lane. A gather instruction is slower on AMD's processors, and on those of
 * Intel's that have the Downfall microcode. */
static Virtual load_each_lane(Lowering *lowering, Place table, size_t width, Virtual index) {
    const Virtual args[] = {index, NO_VIRTUAL, NO_VIRTUAL};
    unsigned opcode = width == 8 ? LOOKUP_8 : LOOKUP_4;
    size_t lanes = width == 8 ? AVX2_VECTOR_SIZE / 8 : lowering->machine.lanes;
    Vector result = lw_single(lw_add_operation(lowering, opcode, 0, args, table));
    for (unsigned lane = 1; lane < lanes; lane++) {
        Vector entry = lw_single(lw_add_operation(lowering, opcode, lane, args, table));
        result = lw_binary_with(lowering, VBLENDPS, width == 8 ? 3U << 2 * lane : 1U << lane,
                                result, entry);
    }
    return result.low;
}

Vector lw_avx2_lookup(Lowering *lowering, const IrInstruction *instruction) {
    const IrTable *table = &lowering->machine.program->tables[instruction->immediate];
    size_t width = lw_ir_type_size(table->type);
    Vector index = lw_vector_of(lowering, instruction->args[0]);
    if (table->length * width / AVX2_VECTOR_SIZE > MOST_PERMUTED_ROWS) {
        Place place = lw_pooled_table(lowering, instruction->immediate);
        index = lw_binary(lowering, VANDPS, index, lw_splat(lowering, width, table->length - 1));
        Virtual low = load_each_lane(lowering, place, width, index.low);
        return (Vector){low, load_each_lane(lowering, place, width, index.high)};
    }
    if (width == 4) {
        return permute(lowering, table, 0, index);
    }
    const unsigned low_half_twice = 0xa0;
    index = lw_unary_with(lowering, VPSHUFD, low_half_twice, index);
    Vector low = permute(lowering, table, 0, index);
    Vector high = permute(lowering, table, 1, index);
    return lw_binary_with(lowering, VBLENDPS, HIGH_HALVES, low, high);
}
