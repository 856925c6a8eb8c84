#include "lang/check/overloads.h"

#include <string.h>

#include "lang/check/promotion.h"

enum { NO_FIT = -1, WEAK_NARROWING = 2 * DTYPE_END };

/* Weak values alone can become any type of their kind or a higher one, as a last resort. */
static Passing narrow_weak(lw_dtype weak, uint32_t allowed) {
    for (int dtype = DTYPE_END - 1; dtype >= LW_BOOL; dtype--) {
        if (lw_dtypes_have(allowed, (lw_dtype)dtype) &&
            lw_dtype_kind((lw_dtype)dtype) >= lw_dtype_kind(weak)) {
            return (Passing){(lw_dtype)dtype, (lw_dtype)dtype, true, WEAK_NARROWING};
        }
    }
    return (Passing){.misfit = NO_FIT};
}

Passing lw_passing(const Function *function, const Definition *overload, const Type *arguments,
                   size_t index) {
    uint32_t allowed = overload->parameters[index].dtypes;
    if (allowed == 0) {
        return (Passing){.is_weak = arguments[index].is_weak};
    }
    Mixture mixture = {0};
    for (size_t i = 0; i < overload->parameter_count; i++) {
        if (overload->parameters[i].dtypes == allowed) {
            lw_mix(&mixture, arguments[i]);
        }
    }
    lw_dtype own = arguments[index].dtype;
    if (mixture.typed == 1u << own && mixture.weak == LW_NO_DTYPE && lw_dtypes_have(allowed, own)) {
        return (Passing){.promoted = own, .passed = own}; /* the usual case */
    }
    bool is_weak = mixture.typed == 0;
    uint32_t safe = lw_safe_dtypes(mixture);
    lw_dtype common = lw_first_dtype(safe);
    const Publication *publication = function->declaration->publication;
    int last = publication ? DTYPE_END - 1 : (int)common;
    /* NumPy's rule would make gamma of an int8 a float16, which overflows at 10. */
    bool wants_double = publication && publication->promotes_integers_to_float64 &&
                        lw_dtype_kind(common) <= KIND_INTEGER;
    for (int dtype = wants_double ? LW_FLOAT64 : (int)common; dtype <= last; dtype++) {
        lw_dtype promoted = (lw_dtype)dtype;
        lw_dtype passed = lw_dtypes_have(allowed, promoted) ? promoted : lw_dtype_carrier(promoted);
        if (lw_dtypes_have(safe, promoted) && lw_dtypes_have(allowed, passed)) {
            return (Passing){promoted, passed, is_weak, dtype - (int)common};
        }
    }
    return is_weak ? narrow_weak(common, allowed) : (Passing){.misfit = NO_FIT};
}

/* Each field counts only if those above it are equal, and less is better. */
typedef struct Score {
    int misfit;
    int not_native;
    int unfit_for_shader; /* a general definition may rely on arithmetic that a shader lacks */
    int widened;
    int generality;
    int breadth;
} Score;

static bool is_better(Score a, Score b) {
    if (a.misfit != b.misfit) {
        return a.misfit < b.misfit;
    }
    if (a.not_native != b.not_native) {
        return a.not_native < b.not_native;
    }
    if (a.unfit_for_shader != b.unfit_for_shader) {
        return a.unfit_for_shader < b.unfit_for_shader;
    }
    if (a.widened != b.widened) {
        return a.widened < b.widened;
    }
    return a.generality != b.generality ? a.generality < b.generality : a.breadth < b.breadth;
}

static Score score(const Function *function, const Definition *overload, const Type *arguments) {
    Score total = {.generality = 2 * (overload->only == PLATFORM_IEEE) + !overload->is_fast};
    Passing passing = {0};
    for (size_t i = 0; i < overload->parameter_count; i++) {
        uint32_t allowed = overload->parameters[i].dtypes;
        if (i == 0 || allowed != overload->parameters[i - 1].dtypes) { /* equal ones pass alike */
            passing = lw_passing(function, overload, arguments, i);
        }
        if (passing.misfit == NO_FIT) {
            return (Score){.misfit = NO_FIT};
        }
        total.misfit += passing.misfit;
        total.widened += passing.passed != passing.promoted;
        total.breadth += allowed ? lw_count_bits(allowed) : DTYPE_END;
    }
    return total;
}

bool lw_has_float8(const Type *types, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (lw_dtype_is_float8(types[i].dtype)) {
            return true;
        }
    }
    return false;
}

/* Only a parameter with no annotation, of a definition that is private or about shapes. */
static bool takes_float8(const Function *function, const Definition *overload,
                         const Type *arguments) {
    for (size_t i = 0; i < overload->parameter_count; i++) {
        if (overload->parameters[i].dtypes && lw_dtype_is_float8(arguments[i].dtype)) {
            return false;
        }
    }
    const Publication *publication = function->declaration->publication;
    return !publication || publication->takes_float8;
}

const Definition *lw_choose_overload(const Function *function, const Type *arguments, lw_mode mode,
                                     Platform platform) {
    bool has_float8 = lw_has_float8(arguments, function->declaration->parameter_count);
    const Definition *best = NULL;
    Score best_score = {0};
    for (size_t i = 0; i < function->overload_count; i++) {
        const Definition *overload = function->overloads[i];
        bool is_elsewhere = overload->only != PLATFORM_IEEE && overload->only != platform;
        if (is_elsewhere || (has_float8 && !takes_float8(function, overload, arguments)) ||
            (overload->is_fast && mode == LW_STRICT) ||
            (overload->is_native && mode != LW_NATIVE)) {
            continue;
        }
        Score candidate = score(function, overload, arguments);
        candidate.not_native = !overload->is_native;
        candidate.unfit_for_shader = platform == PLATFORM_SHADER && overload->only == PLATFORM_IEEE;
        if (candidate.misfit != NO_FIT && (!best || is_better(candidate, best_score))) {
            best = overload;
            best_score = candidate;
        }
    }
    return best;
}

bool lw_has_native_overload(const Function *function) {
    for (size_t i = 0; i < function->overload_count; i++) {
        if (function->overloads[i]->is_native) {
            return true;
        }
    }
    return false;
}

bool lw_stays_native(const Function *function, const Definition *overload, const Type *arguments) {
    if (overload->is_native || !lw_in_library(overload->location)) {
        return true;
    }
    const Publication *stated = function->declaration->publication;
    bool is_formula = stated && (!stated->strict || strcmp(stated->strict, "formula") == 0 ||
                                 strcmp(stated->strict, "exact") == 0);
    for (size_t i = 0; i < overload->parameter_count; i++) {
        is_formula &= arguments[i].is_weak || lw_dtype_carrier(arguments[i].dtype) == LW_FLOAT32;
    }
    return is_formula;
}

uint32_t lw_accepted_dtypes(const Function *function) {
    uint32_t accepted = 0;
    for (int dtype = LW_BOOL; dtype < DTYPE_END; dtype++) {
        Type arguments[LW_MAX_OPERANDS] = {0};
        for (size_t i = 0; i < function->declaration->parameter_count; i++) {
            arguments[i] = (Type){(lw_dtype)dtype, false};
        }
        const Definition *overload =
            lw_choose_overload(function, arguments, LW_STRICT, PLATFORM_IEEE);
        if (overload && !overload->raises && score(function, overload, arguments).misfit == 0) {
            accepted |= 1u << dtype;
        }
    }
    return accepted;
}
