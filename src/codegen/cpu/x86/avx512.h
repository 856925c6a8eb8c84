/* The AVX-512 F, DQ, BW and VL instructions that the rules choose from, with arguments in Intel's
 * order. One that reads memory may broadcast a lane of its own width from there. */
#ifndef LW_CODEGEN_CPU_X86_AVX512_H
#define LW_CODEGEN_CPU_X86_AVX512_H

#include "codegen/cpu/x86/x86.h"

typedef enum Avx512Opcode {
    /* These take WIDE_LANES, for PD in place of PS, or Q in place of D. */
    VADD = FIRST_OPCODE,
    VSUB,
    VMUL,
    VDIV,
    VMIN,
    VMAX,
    VSQRT,
    VRNDSCALE,
    VSCALEF,
    VGETEXP,
    VGETMANT,
    VFIXUPIMM, /* a, fixed by the class of b and the table c */
    VRCP14,
    VRSQRT14,
    VFMADD, /* the encoder picks the 132, 213 or 231 form */
    VFMSUB,
    VFNMADD,
    VFNMSUB,
    VCMP,
    VPCMP,
    VPCMPU,
    VPTESTM,
    VBLENDM, /* c ? b : a */
    VPADD,
    VPSUB,
    VPMULL,
    VPMINS,
    VPMAXS,
    VPMINU,
    VPAND,
    VPOR,
    VPXOR,
    VPTERNLOG,
    VPSLL,
    VPSRL,
    VPSRA,
    VPSLLV,
    VPSRLV,
    VPSRAV,
    VPERM,
    VPERM2, /* lanes of a and c, by the indices in b. The encoder picks VPERMT2 or VPERMI2. */
    /* These do not. */
    FIRST_UNSIZED,
    VPMULUDQ = FIRST_UNSIZED,
    VPERMW,
    VPTESTMB,
    VCVTDQ2PS,
    VCVTTPS2DQ,
    VCVTQQ2PD,
    VCVTTPD2QQ,
    VCVTTPD2DQ,
    VCVTQQ2PS,
    VCVTUQQ2PS,
    VCVTUQQ2PD,
    VCVTTPD2UDQ,
    VCVTTPD2UQQ,
    VCVTPD2PS,
    VCVTUDQ2PS,
    VCVTTPS2UDQ,
    VCVTUDQ2PD,
    VCVTTPS2QQ,
    VCVTTPS2UQQ,
    VCVTDQ2PD,
    VCVTPS2PD,
    VCVTPH2PS,
    VPMOVSXBD,
    VPMOVZXBD,
    VPMOVSXWD,
    VPMOVZXWD,
    VPMOVSXDQ,
    VPMOVZXDQ,
    VCVTPS2PH,
    VPMOVDB,
    VPMOVQD,
    VEXTRACTF32X4,
    VINSERTF32X4,
    VEXTRACTF64X4,
    VINSERTF64X4,
    VMOVUPS,
    /* Those on lanes of 8 and 16 bits cannot broadcast. */
    VPADDB,
    VPADDW,
    VPSUBB,
    VPSUBW,
    VPADDSB,
    VPADDSW,
    VPADDUSB,
    VPADDUSW,
    VPSUBSB,
    VPSUBSW,
    VPSUBUSB,
    VPSUBUSW,
    VPMULLW,
    VPMULHW,
    VPMULHUW,
    VPMADDWD,
    VPSADBW,
    VPMINSB,
    VPMINSW,
    VPMINUB,
    VPMINUW,
    VPMAXSB,
    VPMAXSW,
    VPMAXUB,
    VPMAXUW,
    VPABSB,
    VPABSW,
    VPACKSSWB,
    VPACKSSDW,
    VPACKUSDW,
    VPACKUSWB,
    VPSLLW,
    VPSRLW,
    VPSRAW,
    VPBROADCASTB,
    VPBROADCASTW,
    VPSLLVW,
    VPSRLVW,
    VPSRAVW,
    VPCMPB,
    VPCMPW,
    VPCMPUB,
    VPCMPUW,
    VPBLENDMB,
    VPBLENDMW,
    /* These are VPMOVSX and VPMOVZX, and read only the bytes that they widen. */
    LOAD_SXBW,
    LOAD_ZXBW,
    KEEP_BYTES, /* those of a's low 16 whose bits are set in the mask b */
    KANDQ,
    KANDNQ,
    KORQ,
    KXORQ,
    KUNPCKBW,
    KSHIFTRW,
    MASK_OF_NONE,
    MASK_OF_ALL,
    TAIL_MASK, /* from bit `immediate` on */
    /* These take a count of bytes. A load of up to 8 repeats them across the register. */
    LOAD_1,
    LOAD_2,
    LOAD_4,
    LOAD_8,
    LOAD_16,
    LOAD_32,
    STORE_8,
    STORE_16,
    STORE_32,
    STORE_64,
    /* Up to 16 lanes of so many bytes. The last argument is the mask. */
    MASKED_LOAD_1,
    MASKED_LOAD_2,
    MASKED_LOAD_4,
    MASKED_LOAD_8,
    MASKED_STORE_1,
    MASKED_STORE_2,
    MASKED_STORE_4,
    MASKED_STORE_8,
    LOAD_PIECE,
    STORE_PIECE,
    GATHER_PIECE, /* see lw_gather_piece */
    GATHER_MORE,
    LOAD_THROUGH, /* see lw_gather_packed */
    /* These leave the loop if any of so many of a mask's bits is set. */
    BAIL_8,
    BAIL_16,
    AVX512_OPCODE_END
} Avx512Opcode;

/* Mask register k is number FIRST_MASK_REGISTER + k. */
enum { AVX512_VECTOR_SIZE = 64, FIRST_MASK_REGISTER = 32 };

/* The tail mask has a bit for each element that this iteration computes. From this bit on it has
 * two for each, for the parts of complex elements. */
enum { TAIL_OF_PAIRS = 32 };

/* Immediates of VPCMP and VPCMPU that differ from VCMP's. */
enum { INTEGER_LESS = 1, INTEGER_LESS_EQUAL = 2 };

/* VGETMANT's immediate for a result that is positive, and from 1 to 2. */
enum { POSITIVE_SIGNIFICAND = 4 };

extern const Selection lw_avx512_selection;
extern const LaneSelection lw_avx512_lane_selection;

Vector lw_avx512_load(Lowering *lowering, const IrInstruction *instruction);
Vector lw_avx512_store(Lowering *lowering, const IrInstruction *instruction);
Vector lw_avx512_gather(Lowering *lowering, const IrInstruction *instruction);
Vector lw_avx512_lookup(Lowering *lowering, const IrInstruction *instruction);

/* The bfloat16 nearest to each f32, in its high 16 bits. The low bits mean nothing. */
Vector lw_avx512_to_bfloat16(Lowering *lowering, Vector x);

/* The even or the odd lanes of `piece` bytes in two registers. */
Virtual lw_avx512_unzip(Lowering *lowering, Vector pair, size_t piece, bool takes_odd);

#endif
