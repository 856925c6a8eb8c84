/* Loads, stores and table lookups. None touches a byte beyond its own lanes' elements. */
#include "codegen/cpu/arm64/neon.h"

/* ---- Loads ---- */

/* Up to two registers' worth of bytes. */
static Vector read_bytes(Lowering *lowering, Place place, size_t size) {
    if (lw_is_strided(lowering, place)) {
        Vector vector = lw_load_piece(lowering, LOAD_PIECE, place, size);
        if (size > NEON_VECTOR_SIZE) {
            place = lw_advanced(place, NEON_VECTOR_SIZE);
            vector.high = lw_load_piece(lowering, LOAD_PIECE, place, NEON_VECTOR_SIZE).low;
        }
        return vector;
    }
    if (size < NEON_VECTOR_SIZE) {
        return lw_fetch(lowering, LOAD_1 + (unsigned)lw_lowest_bit(size), place);
    }
    return lw_whole_vectors(lowering, place, size);
}

static Vector widen_elements(Lowering *lowering, Vector packed, lw_dtype dtype) {
    switch (dtype) {
    case LW_BOOL:
    case LW_UINT8:
        return lw_unary(lowering, UXTL_2, lw_unary(lowering, UXTL_1, packed));
    case LW_INT8:
        return lw_unary(lowering, SXTL_2, lw_unary(lowering, SXTL_1, packed));
    case LW_UINT16:
        return lw_unary(lowering, UXTL_2, packed);
    case LW_INT16:
        return lw_unary(lowering, SXTL_2, packed);
    case LW_BFLOAT16:
        return lw_unary(lowering, SHLL_2, packed);
    case LW_FLOAT16:
        return lw_unary(lowering, FCVTL_2, packed);
    default:
        return packed;
    }
}

Virtual lw_neon_unzip(Lowering *lowering, Vector pair, size_t width, bool takes_odd) {
    unsigned opcode = lw_sized(takes_odd ? UZP2 : UZP1, width);
    return lw_binary(lowering, opcode, lw_single(pair.low), lw_single(pair.high)).low;
}

static Vector load_complex(Lowering *lowering, Access access, bool is_imaginary) {
    size_t width = access.part_size;
    size_t size = 2 * width * lowering->machine.lanes;
    Vector pair = read_bytes(lowering, access.place, size);
    Vector part = lw_single(lw_neon_unzip(lowering, pair, width, is_imaginary));
    if (width == 8 && lw_is_split(lowering)) {
        pair = read_bytes(lowering, lw_advanced(access.place, size / 2), size / 2);
        part.high = lw_neon_unzip(lowering, pair, width, is_imaginary);
    }
    return part;
}

static Vector mask_from_bools(Lowering *lowering, Vector widened) {
    Vector mask = lw_binary(lowering, CMTST, widened, widened);
    return lw_is_split(lowering) ? mask : lw_unary(lowering, SXTL_4, mask);
}

Vector lw_neon_load(Lowering *lowering, const IrInstruction *instruction) {
    Access access = lw_access_of(lowering, instruction);
    bool is_uniform = access.place.space == SPACE_UNIFORM;
    if (access.is_complex && !is_uniform) {
        return load_complex(lowering, access, instruction->op == IR_LOAD_IMAGINARY);
    }
    size_t size = access.part_size * (is_uniform ? 1 : lowering->machine.lanes);
    Vector x = widen_elements(lowering, read_bytes(lowering, access.place, size), access.dtype);
    if (is_uniform) {
        x = lw_unary(lowering, lw_sized(DUP, access.part_size == 8 ? 8 : 4), x);
    }
    return access.dtype == LW_BOOL ? mask_from_bools(lowering, x) : x;
}

static Virtual gather_register(Lowering *lowering, const IrInstruction *gather, size_t first,
                               size_t bytes) {
    (void)bytes; /* a piece fills a register */
    return lw_gather_piece(lowering, GATHER_PIECE, gather, first).low;
}

Vector lw_neon_gather(Lowering *lowering, const IrInstruction *instruction) {
    lw_dtype dtype = (lw_dtype)instruction->immediate;
    Vector packed = lw_gather_packed(lowering, instruction, LOAD_THROUGH, gather_register);
    Vector x = widen_elements(lowering, packed, dtype);
    return dtype == LW_BOOL ? mask_from_bools(lowering, x) : x;
}

/* ---- Stores ---- */

static void write_register(Lowering *lowering, Place place, size_t size, Virtual value) {
    if (lw_is_strided(lowering, place)) {
        lw_store_piece(lowering, STORE_PIECE, place, size, value);
    } else {
        lw_store(lowering, STORE_2 + (unsigned)lw_lowest_bit(size / 2), place, value);
    }
}

static void write_bytes(Lowering *lowering, Place place, size_t size, Vector vector) {
    if (size > NEON_VECTOR_SIZE) {
        write_register(lowering, place, NEON_VECTOR_SIZE, vector.low);
        write_register(lowering, lw_advanced(place, NEON_VECTOR_SIZE), NEON_VECTOR_SIZE,
                       vector.high);
    } else {
        write_register(lowering, place, size, vector.low);
    }
}

static Vector narrow_elements(Lowering *lowering, IrValue value, Access access) {
    Vector x;
    if (access.dtype == LW_BOOL) {
        LoweredValue mask = lw_mask_of(lowering, value, 4);
        Vector ones = lw_splat(lowering, 4, 1);
        x = lw_binary(lowering, mask.is_inverted ? BIC : AND, mask.vector, ones);
    } else {
        x = lw_vector_of(lowering, value);
    }
    if (access.dtype == LW_FLOAT16) {
        return lw_unary(lowering, FCVTN_4, x);
    }
    if (access.dtype == LW_BFLOAT16) {
        return lw_unary(lowering, SHRN_4, lw_neon_to_bfloat16(lowering, x));
    }
    x = access.part_size <= 2 ? lw_unary(lowering, XTN_4, x) : x;
    return access.part_size == 1 ? lw_unary(lowering, XTN_2, x) : x;
}

static void store_complex(Lowering *lowering, const IrInstruction *instruction, Access access) {
    size_t width = access.part_size;
    Vector real = lw_arg(lowering, instruction, 0);
    Vector imaginary = lw_arg(lowering, instruction, 1);
    Vector firsts = lw_binary(lowering, lw_sized(ZIP1, width), real, imaginary);
    Vector seconds = lw_binary(lowering, lw_sized(ZIP2, width), real, imaginary);
    size_t size = 2 * width * lowering->machine.lanes;
    write_bytes(lowering, access.place, size, (Vector){firsts.low, seconds.low});
    if (width == 8 && lw_is_split(lowering)) {
        write_bytes(lowering, lw_advanced(access.place, size / 2), size / 2,
                    (Vector){firsts.high, seconds.high});
    }
}

Vector lw_neon_store(Lowering *lowering, const IrInstruction *instruction) {
    Access access = lw_access_of(lowering, instruction);
    if (access.is_complex) {
        store_complex(lowering, instruction, access);
    } else {
        Vector elements = narrow_elements(lowering, instruction->args[0], access);
        write_bytes(lowering, access.place, access.part_size * lowering->machine.lanes, elements);
    }
    return NO_VECTOR;
}

/* ---- Lookups: a load for each lane ---- */

/* The entries for `count` lanes from the 32-bit lane `first`, which fill 8 or 16 bytes. */
static Vector load_entries(Lowering *lowering, Place table, size_t width, Virtual index,
                           unsigned first, unsigned count) {
    if (count == 1) {
        const Virtual args[] = {index, NO_VIRTUAL, NO_VIRTUAL};
        unsigned opcode = width == 8 ? LOAD_ENTRY_8 : LOAD_ENTRY_4;
        return lw_single(lw_add_operation(lowering, opcode, first, args, table));
    }
    size_t half_size = count / 2 * width;
    Vector low = load_entries(lowering, table, width, index, first, count / 2);
    Vector high =
        load_entries(lowering, table, width, index, first + (unsigned)half_size / 4, count / 2);
    return lw_binary(lowering, lw_sized(ZIP1, half_size), low, high);
}

Vector lw_neon_lookup(Lowering *lowering, const IrInstruction *instruction) {
    size_t length = lowering->machine.program->tables[instruction->immediate].length;
    size_t width = lw_width_of(instruction);
    unsigned count = width == 8 ? 2 : (unsigned)lowering->machine.lanes;
    Place table = lw_pooled_table(lowering, instruction->immediate);
    Vector index = lw_arg(lowering, instruction, 0);
    index = lw_binary(lowering, AND, index, lw_splat(lowering, width, length - 1));
    Virtual low = load_entries(lowering, table, width, index.low, 0, count).low;
    return (Vector){low, load_entries(lowering, table, width, index.high, 0, count).low};
}
