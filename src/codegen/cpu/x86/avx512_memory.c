/* Loads, stores and table lookups. None touches a byte beyond its own lanes' elements. */
#include "codegen/cpu/x86/avx512.h"

#include <string.h>

#include "base/memory.h"

/* ---- Permutations ---- */

/* Indices of `width` bytes. Lanes take turns between two counts, which rise by `step`. */
static Vector indices(Lowering *lowering, size_t width, size_t even, size_t odd, size_t step) {
    uint8_t bytes[AVX512_VECTOR_SIZE] = {0};
    for (size_t lane = 0; lane < sizeof bytes / width; lane++) {
        bytes[lane * width] = (uint8_t)((lane % 2 ? odd : even) + lane / 2 * step);
    }
    return lw_pooled(lowering, bytes);
}

Virtual lw_avx512_unzip(Lowering *lowering, Vector pair, size_t piece, bool takes_odd) {
    uint32_t order[AVX512_VECTOR_SIZE / 4];
    size_t words = piece / 4;
    for (size_t i = 0; i < LW_COUNT(order); i++) {
        order[i] = (uint32_t)(i + (i / words + takes_odd) * words);
    }
    return lw_ternary(lowering, VPERM2, 0, lw_single(pair.low), lw_pooled(lowering, order),
                      lw_single(pair.high))
        .low;
}

/* ---- One register of an operand's elements ---- */

static size_t span_of(const Lowering *lowering, Access access) {
    return lowering->machine.lanes * access.part_size * (access.is_complex ? 2 : 1);
}

static Virtual tail_mask(Lowering *lowering, Access access, size_t offset) {
    const Virtual none[] = {NO_VIRTUAL, NO_VIRTUAL, NO_VIRTUAL};
    /* Any place among the elements keeps it inside the loop. */
    const Place place = {SPACE_ELEMENTS, 0, 0};
    size_t first_bit = (access.is_complex ? TAIL_OF_PAIRS : 0) + offset / access.part_size;
    return lw_add_operation(lowering, TAIL_MASK, (unsigned)first_bit, none, place);
}

/* How many of an access's bytes one register holds. */
static size_t register_span(const Lowering *lowering, Access access) {
    size_t span = span_of(lowering, access);
    return span < AVX512_VECTOR_SIZE ? span : AVX512_VECTOR_SIZE;
}

static Virtual read_strided(Lowering *lowering, Place place, size_t size) {
    Vector result = lw_load_piece(lowering, LOAD_PIECE, place, size);
    for (size_t done = PIECE_SIZE; done < size; done += PIECE_SIZE) {
        Vector piece = lw_load_piece(lowering, LOAD_PIECE, lw_advanced(place, done), PIECE_SIZE);
        result =
            lw_binary_with(lowering, VINSERTF32X4, (unsigned)(done / PIECE_SIZE), result, piece);
    }
    return result.low;
}

static void write_strided(Lowering *lowering, Place place, size_t size, Virtual value) {
    lw_store_piece(lowering, STORE_PIECE, place, size, value);
    for (size_t done = PIECE_SIZE; done < size; done += PIECE_SIZE) {
        Vector piece =
            lw_unary_with(lowering, VEXTRACTF32X4, (unsigned)(done / PIECE_SIZE), lw_single(value));
        lw_store_piece(lowering, STORE_PIECE, lw_advanced(place, done), PIECE_SIZE, piece.low);
    }
}

/* An offset past the elements gives their last register again. */
static Virtual read_register(Lowering *lowering, Access access, size_t offset) {
    size_t span = span_of(lowering, access);
    offset = offset < span ? offset : offset - AVX512_VECTOR_SIZE;
    Place place = lw_advanced(access.place, offset);
    if (lw_is_strided(lowering, place)) {
        return read_strided(lowering, place, register_span(lowering, access));
    }
    if (lowering->machine.is_masked) {
        const Virtual args[] = {tail_mask(lowering, access, offset), NO_VIRTUAL, NO_VIRTUAL};
        unsigned opcode = MASKED_LOAD_1 + (unsigned)lw_lowest_bit(access.part_size);
        return lw_add_operation(lowering, opcode, 0, args, place);
    }
    unsigned opcode =
        span < AVX512_VECTOR_SIZE ? LOAD_1 + (unsigned)lw_lowest_bit(span) : IN_MEMORY;
    return lw_fetch(lowering, opcode, place).low;
}

static void write_register(Lowering *lowering, Access access, size_t offset, Virtual value) {
    Place place = lw_advanced(access.place, offset);
    if (lowering->machine.is_masked) {
        const Virtual args[] = {value, tail_mask(lowering, access, offset), NO_VIRTUAL};
        unsigned opcode = MASKED_STORE_1 + (unsigned)lw_lowest_bit(access.part_size);
        lw_add_operation(lowering, opcode, 0, args, place);
        return;
    }
    size_t size = register_span(lowering, access);
    if (lw_is_strided(lowering, place)) {
        write_strided(lowering, place, size, value);
    } else {
        lw_store(lowering, STORE_8 + (unsigned)lw_lowest_bit(size / 8), place, value);
    }
}

/* ---- Loads ---- */

static Vector read_pair(Lowering *lowering, Access access, size_t offset) {
    Virtual low = read_register(lowering, access, offset);
    return (Vector){low, read_register(lowering, access, offset + AVX512_VECTOR_SIZE)};
}

static Vector widen_elements(Lowering *lowering, Vector packed, lw_dtype dtype) {
    switch (dtype) {
    case LW_BOOL:
        return lw_binary(lowering, VPTESTMB, packed, packed);
    case LW_INT8:
        return lw_unary(lowering, VPMOVSXBD, packed);
    case LW_UINT8:
        return lw_unary(lowering, VPMOVZXBD, packed);
    case LW_INT16:
        return lw_unary(lowering, VPMOVSXWD, packed);
    case LW_UINT16:
        return lw_unary(lowering, VPMOVZXWD, packed);
    case LW_BFLOAT16:
        return lw_unary_with(lowering, VPSLL, 16, lw_unary(lowering, VPMOVZXWD, packed));
    case LW_FLOAT16:
        return lw_unary(lowering, VCVTPH2PS, packed);
    default:
        return packed;
    }
}

Vector lw_avx512_load(Lowering *lowering, const IrInstruction *instruction) {
    const size_t pair_size = 2 * (size_t)AVX512_VECTOR_SIZE;
    Access access = lw_access_of(lowering, instruction);
    size_t width = access.part_size;
    if (access.place.space == SPACE_UNIFORM) {
        Vector repeated = lw_fetch(lowering, LOAD_1 + (unsigned)lw_lowest_bit(width), access.place);
        return widen_elements(lowering, repeated, access.dtype);
    }
    Vector pair = read_pair(lowering, access, 0);
    if (!access.is_complex) {
        return widen_elements(lowering, pair, access.dtype);
    }
    bool is_imaginary = instruction->op == IR_LOAD_IMAGINARY;
    Vector part = lw_single(lw_avx512_unzip(lowering, pair, width, is_imaginary));
    if (span_of(lowering, access) > pair_size) {
        pair = read_pair(lowering, access, pair_size);
        part.high = lw_avx512_unzip(lowering, pair, width, is_imaginary);
    }
    return part;
}

static Virtual gather_register(Lowering *lowering, const IrInstruction *gather, size_t first,
                               size_t bytes) {
    size_t size = lw_dtype_size((lw_dtype)gather->immediate);
    Vector result = lw_gather_piece(lowering, GATHER_PIECE, gather, first);
    for (size_t done = PIECE_SIZE; done < bytes; done += PIECE_SIZE) {
        Vector piece = lw_gather_piece(lowering, GATHER_PIECE, gather, first + done / size);
        result =
            lw_binary_with(lowering, VINSERTF32X4, (unsigned)(done / PIECE_SIZE), result, piece);
    }
    return result.low;
}

Vector lw_avx512_gather(Lowering *lowering, const IrInstruction *instruction) {
    Vector packed = lw_gather_packed(lowering, instruction, LOAD_THROUGH, gather_register);
    return widen_elements(lowering, packed, (lw_dtype)instruction->immediate);
}

/* ---- Stores ---- */

static Vector bytes_from_mask(Lowering *lowering, IrValue value) {
    LoweredValue mask = lw_mask_of(lowering, value, 4);
    return lw_binary(lowering, KEEP_BYTES, lw_splat(lowering, 4, 0x01010101),
                     lw_merge_mask(lowering, mask));
}

static Vector narrow_elements(Lowering *lowering, IrValue value, Access access) {
    if (access.dtype == LW_BOOL) {
        return bytes_from_mask(lowering, value);
    }
    Vector x = lw_vector_of(lowering, value);
    if (access.dtype == LW_FLOAT16) {
        return lw_unary_with(lowering, VCVTPS2PH, TO_NEAREST, x);
    }
    if (access.part_size == 2) {
        bool takes_high = access.dtype == LW_BFLOAT16;
        x = takes_high ? lw_avx512_to_bfloat16(lowering, x) : x;
        return lw_binary(lowering, VPERMW, indices(lowering, 2, takes_high, takes_high + 2U, 4), x);
    }
    return access.part_size == 1 ? lw_unary(lowering, VPMOVDB, x) : x;
}

/* Each register of the parts gives two of the elements. */
static void store_complex(Lowering *lowering, const IrInstruction *instruction, Access access) {
    size_t width = access.part_size;
    size_t lanes = AVX512_VECTOR_SIZE / width;
    Vector real = lw_arg(lowering, instruction, 0);
    Vector imaginary = lw_arg(lowering, instruction, 1);
    for (size_t k = 0; k < span_of(lowering, access) / AVX512_VECTOR_SIZE; k++) {
        size_t first = k % 2 * lanes / 2;
        Vector order = indices(lowering, width, first, lanes + first, 1);
        Vector pairs = lw_ternary(lowering, lw_sized(VPERM2, width), 0, real, order, imaginary);
        write_register(lowering, access, k * AVX512_VECTOR_SIZE, k < 2 ? pairs.low : pairs.high);
    }
}

Vector lw_avx512_store(Lowering *lowering, const IrInstruction *instruction) {
    Access access = lw_access_of(lowering, instruction);
    if (access.is_complex) {
        store_complex(lowering, instruction, access);
        return NO_VECTOR;
    }
    Vector elements = narrow_elements(lowering, instruction->args[0], access);
    write_register(lowering, access, 0, elements.low);
    if (span_of(lowering, access) > AVX512_VECTOR_SIZE) {
        write_register(lowering, access, AVX512_VECTOR_SIZE, elements.high);
    }
    return NO_VECTOR;
}

/* ---- Lookups: permutes, since Intel's Downfall microcode makes a gather slow ---- */

/* A register of entries. A short table repeats. */
static Vector table_row(Lowering *lowering, const IrTable *table, size_t first) {
    size_t width = lw_ir_type_size(table->type);
    char row[AVX512_VECTOR_SIZE];
    for (size_t i = 0; i < sizeof row / width; i++) {
        const char *entry = (const char *)table->entries + (first + i) % table->length * width;
        memcpy(row + i * width, entry, width);
    }
    return lw_pooled(lowering, row);
}

/* Looks among `count` entries. Beyond two registers of them, a bit of the index picks a half. */
static Vector look_among(Lowering *lowering, const IrTable *table, size_t first, size_t count,
                         Vector index) {
    size_t width = lw_ir_type_size(table->type);
    size_t lanes = AVX512_VECTOR_SIZE / width;
    if (count <= lanes) {
        return lw_binary(lowering, lw_sized(VPERM, width), index, table_row(lowering, table, 0));
    }
    if (count == 2 * lanes) {
        Vector lower = table_row(lowering, table, first);
        Vector upper = table_row(lowering, table, first + lanes);
        return lw_ternary(lowering, lw_sized(VPERM2, width), 0, lower, index, upper);
    }
    Vector lower = look_among(lowering, table, first, count / 2, index);
    Vector upper = look_among(lowering, table, first + count / 2, count / 2, index);
    Vector bit = lw_splat(lowering, width, count / 2);
    Vector is_upper = lw_binary(lowering, lw_sized(VPTESTM, width), index, bit);
    return lw_ternary(lowering, lw_sized(VBLENDM, width), 0, lower, upper, is_upper);
}

Vector lw_avx512_lookup(Lowering *lowering, const IrInstruction *instruction) {
    const IrTable *table = &lowering->machine.program->tables[instruction->immediate];
    return look_among(lowering, table, 0, table->length, lw_arg(lowering, instruction, 0));
}
