/* The Advanced SIMD instructions that the rules choose from. They are all in Armv8.0. */
#ifndef LW_CODEGEN_CPU_ARM64_NEON_H
#define LW_CODEGEN_CPU_ARM64_NEON_H

#include "codegen/cpu/rules.h"

typedef enum NeonOpcode {
    /* These take WIDE_LANES. From ADD on they take BYTE_LANES and WORD_LANES too. */
    FADD = FIRST_OPCODE,
    FSUB,
    FMUL,
    FDIV,
    FMIN,
    FMAX,
    FMINNM,
    FMAXNM,
    FSQRT,
    FNEG,
    FABS,
    FRINTM,
    FRINTP,
    FRINTZ,
    FRINTN,
    FMLA, /* c + a * b */
    FMLS,
    FCMEQ,
    FCMLT,
    FCMLE,
    SCVTF,
    FCVTZS,
    ADD,
    SUB,
    SQADD,
    UQADD,
    SQSUB,
    UQSUB,
    NEG,
    ABS,
    CMEQ,
    CMLT,
    CMLE,
    CMLO,
    CMTST,
    USHL,
    SSHL,
    SHL,
    USHR,
    SSHR,
    UZP1,
    UZP2,
    ZIP1,
    ZIP2,
    DUP, /* of the first lane */
    /* These take only BYTE_LANES and WORD_LANES, which are those of the arguments. */
    FIRST_NEVER_WIDE,
    MUL = FIRST_NEVER_WIDE,
    SMIN,
    SMAX,
    UMIN,
    UMAX,
    SMULL,
    SMULL2,
    UMULL,
    UMULL2,
    SADDLP,
    UADDLP,
    ADDP,
    /* These take none. A number is the bytes in a lane of the argument. */
    FIRST_UNSIZED,
    UMAXP = FIRST_UNSIZED,
    REV64,
    AND,
    BIC, /* ~a & b */
    ORR,
    ORN, /* ~a | b */
    EOR,
    MVN,
    MOV,
    SELECT, /* a ? b : c. The encoder picks BSL, BIT or BIF. */
    SXTL_1,
    SXTL_2,
    SXTL_4,
    SXTL2_1,
    SXTL2_4,
    UXTL_1,
    UXTL_2,
    UXTL_4,
    UXTL2_1,
    UXTL2_4,
    SHLL_2,
    SHRN_4,
    XTN_2,
    XTN_4,
    XTN_8,
    FCVTL_2,
    FCVTL_4,
    FCVTL2_4,
    FCVTN_4,
    FCVTN_8,
    FCVTN2_8, /* a, into the high half of b */
    /* These take a count of bytes. */
    LOAD_1,
    LOAD_2,
    LOAD_4,
    LOAD_8,
    STORE_2,
    STORE_4,
    STORE_8,
    STORE_16,
    LOAD_PIECE,
    STORE_PIECE,
    GATHER_PIECE, /* see lw_gather_piece */
    GATHER_MORE,
    LOAD_THROUGH, /* see lw_gather_packed */
    /* Loads the entry of the table at `memory` whose index is in 32-bit lane `immediate`. */
    LOAD_ENTRY_4,
    LOAD_ENTRY_8,
    BAIL_IF_LOW_HALF, /* is not zero */
    NEON_OPCODE_END
} NeonOpcode;

enum { NEON_VECTOR_SIZE = 16 };

extern const Selection lw_neon_selection;
extern const LaneSelection lw_neon_lane_selection;

Vector lw_neon_load(Lowering *lowering, const IrInstruction *instruction);
Virtual lw_neon_unzip(Lowering *lowering, Vector pair, size_t width, bool takes_odd);
Vector lw_neon_store(Lowering *lowering, const IrInstruction *instruction);
Vector lw_neon_gather(Lowering *lowering, const IrInstruction *instruction);
Vector lw_neon_lookup(Lowering *lowering, const IrInstruction *instruction);

/* The bfloat16 nearest to each f32, in its high 16 bits. The low bits mean nothing. */
Vector lw_neon_to_bfloat16(Lowering *lowering, Vector x);

#endif
