/* The AVX2, FMA and F16C instructions that the rules choose from. Arguments go in Intel's
 * order, with the destination first. */
#ifndef LW_CODEGEN_CPU_X86_AVX2_H
#define LW_CODEGEN_CPU_X86_AVX2_H

#include "codegen/cpu/x86/x86.h"

typedef enum Avx2Opcode {
    VADDPS = FIRST_OPCODE,
    VADDPD,
    VSUBPS,
    VSUBPD,
    VMULPS,
    VMULPD,
    VDIVPS,
    VDIVPD,
    VMINPS,
    VMINPD,
    VMAXPS,
    VMAXPD,
    VSQRTPS,
    VSQRTPD,
    VUNPCKLPS,
    VUNPCKLPD,
    VUNPCKHPS,
    VUNPCKHPD,
    VCMPPS,
    VCMPPD,
    VROUNDPS,
    VROUNDPD,
    /* The encoder picks the 132, 213 or 231 form. */
    VFMADDPS,
    VFMADDPD,
    VFMSUBPS,
    VFMSUBPD,
    VFNMADDPS,
    VFNMADDPD,
    VFNMSUBPS,
    VFNMSUBPD,
    VANDPS,
    VANDNPS,
    VORPS,
    VXORPS,
    VBLENDVPS,
    VBLENDVPD,
    VPADDD,
    VPADDQ,
    VPSUBD,
    VPSUBQ,
    VPMULLD,
    VPMULUDQ,
    VPMINSD,
    VPMAXSD,
    VPMAXUD,
    VPCMPEQD,
    VPCMPEQQ,
    VPCMPGTD,
    VPCMPGTQ,
    VPSLLVD,
    VPSLLVQ,
    VPSRLVD,
    VPSRLVQ,
    VPSRAVD,
    VPSLLD,
    VPSLLQ,
    VPSRLD,
    VPSRLQ,
    VPSRAD,
    VCVTDQ2PS,
    VCVTTPS2DQ,
    VCVTDQ2PD,
    VCVTTPD2DQ,
    VCVTPS2PD,
    VCVTPD2PS,
    VCVTPH2PS,
    VPMOVSXDQ,
    VPMOVZXDQ,
    VCVTPS2PH,
    VEXTRACTF128,
    VINSERTF128,
    VPERM2F128,
    VBLENDPS,
    VSHUFPS,
    VPSHUFD,
    VPSHUFB,
    VPERMILPS,
    VPERMPS,
    VMOVUPS,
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
    VPCMPEQB,
    VPCMPEQW,
    VPCMPGTB,
    VPCMPGTW,
    VPBLENDVB,
    VPERMQ,
    /* These shift every lane by the first 64 bits of b. */
    VPSLLW_BY,
    VPSRLW_BY,
    VPSRAW_BY,
    /* These are VPMOVSX and VPMOVZX, and read only the bytes that they widen. */
    LOAD_SXBW,
    LOAD_ZXBW,
    LOAD_SXBD,
    LOAD_ZXBD,
    LOAD_SXWD,
    LOAD_ZXWD,
    /* These take a count of bytes. A broadcast repeats them across the register. */
    BROADCAST_1,
    BROADCAST_2,
    BROADCAST_4,
    BROADCAST_8,
    BROADCAST_16,
    STORE_4,
    STORE_8,
    STORE_16,
    STORE_32,
    LOAD_PIECE,
    STORE_PIECE,
    GATHER_PIECE, /* see lw_gather_piece */
    GATHER_MORE,
    LOAD_THROUGH, /* see lw_gather_packed */
    /* Broadcasts the entry of the table at `memory` whose index is in lane `immediate`. */
    LOOKUP_4,
    LOOKUP_8,
    /* Leaves the loop if a 32-bit lane whose bit is in `immediate` has its sign set. */
    BAIL,
    AVX2_OPCODE_END
} Avx2Opcode;

enum { AVX2_VECTOR_SIZE = 32 };

/* The immediate of VBLENDPS that takes the high half of each 64-bit lane from its second. */
enum { HIGH_HALVES = 0xaa };

/* An immediate of VPERMQ. */
enum { MIDDLE_QUARTERS_SWAPPED = 0xd8 };

extern const Selection lw_avx2_selection;
extern const LaneSelection lw_avx2_lane_selection;

/* The rules that have files of their own. */
Vector lw_avx2_load(Lowering *lowering, const IrInstruction *instruction);
Vector lw_avx2_store(Lowering *lowering, const IrInstruction *instruction);
Vector lw_avx2_gather(Lowering *lowering, const IrInstruction *instruction);
Vector lw_avx2_lookup(Lowering *lowering, const IrInstruction *instruction);
Vector lw_avx2_convert(Lowering *lowering, const IrInstruction *instruction);
Vector lw_avx2_resize_mask(Lowering *lowering, Vector mask, size_t width);

/* The bfloat16 nearest to each f32, in its high 16 bits. The low bits mean nothing. */
Vector lw_avx2_to_bfloat16(Lowering *lowering, Vector x);

/* From two registers, one with both their low halves and one with both their high halves. */
Vector lw_avx2_transpose(Lowering *lowering, Vector pair);

/* The even or the odd lanes of `width` bytes in two registers. Like most shuffles it works in each
 * half alone, so the lanes come out in order only if the pair was transposed. */
Vector lw_avx2_alternate_lanes(Lowering *lowering, Vector pair, size_t width, bool takes_odd);
Virtual lw_avx2_unzip(Lowering *lowering, Vector pair, size_t piece, bool takes_odd);

#endif
