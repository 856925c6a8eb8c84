/* What the rules of several targets have in common. */
#ifndef LW_CODEGEN_CPU_RULES_H
#define LW_CODEGEN_CPU_RULES_H

#include "codegen/cpu/target.h"

/* Where an instruction exists for lanes of several widths, these bits choose another than 32 bits.
 * Only Arm's have the last two. */
enum { WIDE_LANES = 0x100, BYTE_LANES = 0x200, WORD_LANES = 0x400 };

static inline unsigned lw_sized(unsigned opcode, size_t width) {
    static const uint16_t bits[] = {[1] = BYTE_LANES, [2] = WORD_LANES, [8] = WIDE_LANES};
    return opcode | bits[width];
}

/* Parts of a row of Selection.rules. */
#define INTEGERS(...) [IR_I32] = {__VA_ARGS__}, [IR_I64] = {__VA_ARGS__}
#define FLOATS(...) [IR_F32] = {__VA_ARGS__}, [IR_F64] = {__VA_ARGS__}
#define NUMBERS(...) INTEGERS(__VA_ARGS__), FLOATS(__VA_ARGS__)
#define SIZED(narrow, wide, name, ...)                                                             \
    [narrow] = {.opcode = (name), __VA_ARGS__}, [wide] = {.opcode = (name) | WIDE_LANES,           \
                                                          __VA_ARGS__}
#define SIZED_INTEGERS(name, value) SIZED(IR_I32, IR_I64, name, .immediate = (value))
#define SIZED_FLOATS(name, value) SIZED(IR_F32, IR_F64, name, .immediate = (value))

static inline size_t lw_width_of(const IrInstruction *instruction) {
    return lw_ir_type_size(instruction->type);
}

static inline Vector lw_arg(Lowering *lowering, const IrInstruction *instruction, int k) {
    return lw_vector_of(lowering, instruction->args[k]);
}

static inline bool lw_is_zero(const Lowering *lowering, IrValue value) {
    return lw_ir_is_constant(lowering->machine.program, value, 0);
}

/* Whether a value that takes one register needs a second once its lanes are 64 bits wide. */
static inline bool lw_widens_to_two(const Lowering *lowering, Vector x) {
    return lw_is_split(lowering) && !lw_is_invariant(lowering, x);
}

static inline Vector lw_sign_bits(Lowering *lowering, size_t width) {
    return lw_splat(lowering, width, (uint64_t)1 << (8 * width - 1));
}

/* The numbers of the 32-bit words that Selection.spread takes. */
Vector lw_spreading_order(Lowering *lowering, size_t group, size_t offset, size_t width);
/* All the bits of every second piece. */
Vector lw_odd_pieces(Lowering *lowering, size_t piece);

/* A mask that has all of a lane's bits set or clear. */
Vector lw_constant_lanes(Lowering *lowering, bool value);

/* The arguments of a * b + c without their negations. */
typedef struct FmaTerms {
    Vector a, b, c;
    bool negates_product, negates_addend;
} FmaTerms;

FmaTerms lw_fma_terms(Lowering *lowering, const IrInstruction *fma);

/* A select's mask for its own width, and its arms by the state of that mask. */
typedef struct Choice {
    Vector mask;
    IrValue if_set, if_clear;
} Choice;

Choice lw_choice_of(Lowering *lowering, const IrInstruction *select);

/* One register with a lane set if any lane of the mask is true. */
Vector lw_merge_mask(Lowering *lowering, LoweredValue mask);

/* What a load or a store addresses: an operand's elements, or one part of a uniform operand. */
typedef struct Access {
    Place place;
    lw_dtype dtype;
    size_t part_size; /* of an element, or of half a complex one */
    bool is_complex;
} Access;

Access lw_access_of(const Lowering *lowering, const IrInstruction *instruction);

/* One register's worth of bytes in memory, or two if `size` is more than one. */
Vector lw_whole_vectors(Lowering *lowering, Place place, size_t size);

/* Strided elements are loaded and stored one by one, in pieces of up to this many bytes. */
enum { PIECE_SIZE = 16 };

static inline bool lw_is_strided(const Lowering *lowering, Place place) {
    return place.space == SPACE_ELEMENTS && lw_set_has(lowering->machine.strided, place.index);
}

static inline bool lw_is_dense(const Lowering *lowering, Place place) {
    return place.space == SPACE_ELEMENTS && !lw_is_strided(lowering, place);
}

/* The first piece of `size` bytes, at the start of a register. The immediate gives its size. */
Vector lw_load_piece(Lowering *lowering, unsigned opcode, Place place, size_t size);
void lw_store_piece(Lowering *lowering, unsigned opcode, Place place, size_t size, Virtual value);

/* ---- Gathers ---- */

/* Loads `bytes` of the elements one by one, from lane `first` on, into one register. */
typedef Virtual GatherRegister(Lowering *lowering, const IrInstruction *gather, size_t first,
                               size_t bytes);

/* A gather's elements, packed as a dense load has them, for the target to widen. If they lie end to
 * end, as in a row of a table, `load_opcode` reads a register at once, from the address in its
 * first lane. Its immediate is the logarithm of the bytes. */
Vector lw_gather_packed(Lowering *lowering, const IrInstruction *gather, unsigned load_opcode,
                        GatherRegister *gather_register);

/* A piece of the elements from lane `first` on. The opcode takes one register of addresses. If the
 * piece needs two, the next opcode takes the second and the piece so far. */
Vector lw_gather_piece(Lowering *lowering, unsigned opcode, const IrInstruction *gather,
                       size_t first);

/* What such an operation loads: `count` elements, by the addresses from lane `first` on. */
typedef struct GatheredPiece {
    unsigned size, first, count;
} GatheredPiece;

GatheredPiece lw_gathered_piece(const Operation *operation, size_t vector_size);

static inline Place lw_advanced(Place place, size_t bytes) {
    place.offset += (int32_t)bytes;
    return place;
}

#endif
