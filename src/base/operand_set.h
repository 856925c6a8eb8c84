/* A set of a kernel's operands. They are numbered inputs first, then outputs. */
#ifndef LW_BASE_OPERAND_SET_H
#define LW_BASE_OPERAND_SET_H

#include <lanewise/lanewise.h>
#include <stdbool.h>

typedef struct OperandSet {
    uint64_t low, high;
} OperandSet;

_Static_assert(LW_MAX_OPERANDS <= 128, "an OperandSet has 128 bits");

static inline bool lw_set_has(OperandSet set, size_t operand) {
    return (operand < 64 ? set.low >> operand : set.high >> (operand - 64)) & 1;
}

static inline void lw_set_add(OperandSet *set, size_t operand) {
    *(operand < 64 ? &set->low : &set->high) |= (uint64_t)1 << (operand % 64);
}

static inline OperandSet lw_set_union(OperandSet a, OperandSet b) {
    return (OperandSet){a.low | b.low, a.high | b.high};
}

static inline bool lw_set_is_empty(OperandSet set) {
    return (set.low | set.high) == 0;
}

static inline bool lw_sets_meet(OperandSet a, OperandSet b) {
    return ((a.low & b.low) | (a.high & b.high)) != 0;
}

static inline bool lw_set_equal(OperandSet a, OperandSet b) {
    return a.low == b.low && a.high == b.high;
}

#endif
