/* Casts. The arithmetic of each is the library's function with the type's name. */
#include "lang/check/checker.h"

Value lw_relabel(Frame *frame, Value value, lw_dtype dtype) {
    if (value.type.dtype == dtype && !value.type.is_weak) {
        return value;
    }
    return lw_node_value(lw_add_node(frame, NODE_BITCAST, (Type){dtype, false}, &value, 1));
}

/* Whether C's own conversion is the right one, which spares a call for most literals. */
static bool converts_directly(Value value, lw_dtype dtype) {
    DtypeKind from = lw_kind_of(value);
    if (value.kind != VALUE_LITERAL || from == KIND_COMPLEX || lw_dtype_size(dtype) < 4) {
        return false;
    }
    DtypeKind to = lw_dtype_kind(dtype);
    return to == KIND_FLOAT || (to == KIND_INTEGER && from <= KIND_INTEGER);
}

static Value decode_float8(Frame *frame, Value value) {
    Text name = {.arena = frame->checker->arena};
    lw_print(&name, "decode_%s", lw_dtype_name(value.type.dtype));
    Value byte = lw_relabel(frame, value, LW_INT32);
    return lw_call_library(frame, name.bytes, &byte, LW_STRICT);
}

Value lw_convert(Frame *frame, Value value, lw_dtype dtype) {
    if (value.kind == VALUE_NODE && value.type.dtype == dtype && !value.type.is_weak) {
        return value;
    }
    lw_require_number(frame, value);
    if (lw_dtype_is_float8(value.type.dtype) && value.type.dtype != dtype) {
        value = decode_float8(frame, value);
    }
    if (lw_is_python_number(value)) {
        value = lw_settle_number(frame, value, dtype);
    } else if (value.kind == VALUE_CHOICE) {
        value = lw_make_choice(frame, value, lw_dtype_kind(dtype) != KIND_INTEGER);
    }
    if (converts_directly(value, dtype)) {
        Node *node = lw_add_node(frame, NODE_LITERAL, (Type){dtype, false}, NULL, 0);
        node->bits = lw_literal_bits(value.literal, dtype);
        return lw_node_value(node);
    }
    lw_dtype from = value.type.dtype;
    if (from != dtype && lw_dtype_carrier(from) != from) {
        /* int32 holds the narrow unsigned types too, and converts in fewer steps than uint32. */
        from = lw_dtype_kind(from) == KIND_INTEGER ? LW_INT32 : LW_FLOAT32;
    }
    value = lw_relabel(frame, value, from);
    return from == dtype ? value : lw_call_library(frame, lw_dtype_name(dtype), &value, LW_STRICT);
}

Value lw_convert_unrounded(Frame *frame, Value value, lw_dtype dtype) {
    return lw_relabel(frame, lw_convert(frame, value, LW_FLOAT32), dtype);
}

Value lw_round_again(Frame *frame, Value value, lw_mode mode) {
    return lw_narrow(frame, lw_relabel(frame, value, LW_FLOAT32), value.type.dtype, mode);
}

Value lw_weaken(Frame *frame, Value value) {
    Type weak = {value.type.dtype, true};
    return value.type.is_weak ? value
                              : lw_node_value(lw_add_node(frame, NODE_BITCAST, weak, &value, 1));
}

Value lw_shorten_weak(Frame *frame, Value value) {
    lw_dtype dtype = lw_short_dtype(value.type.dtype);
    if (!value.type.is_weak || dtype == value.type.dtype) {
        return value;
    }
    Node *node = lw_convert(frame, value, dtype).node;
    node->type.is_weak = true;
    return lw_node_value(node);
}

Value lw_narrow(Frame *frame, Value value, lw_dtype dtype, lw_mode mode) {
    bool stays_wide =
        mode != LW_STRICT && value.type.dtype == LW_FLOAT32 && lw_dtypes_have(DTYPES_HALF, dtype);
    return stays_wide ? lw_relabel(frame, value, dtype) : lw_convert(frame, value, dtype);
}

void lw_unify(Frame *frame, Value *values, size_t count) {
    Mixture mixture = {0};
    lw_dtype float8 = LW_NO_DTYPE;
    for (size_t i = 0; i < count; i++) {
        lw_require_number(frame, values[i]);
        lw_mix(&mixture, values[i].type);
        float8 = lw_dtype_is_float8(values[i].type.dtype) ? values[i].type.dtype : float8;
    }
    lw_dtype common = float8 == LW_NO_DTYPE ? lw_common_type(mixture).dtype : float8;
    for (size_t i = 0; i < count; i++) {
        if (common == float8 && values[i].type.dtype != float8) {
            lw_type_error(frame, "%s has no common type with %s, so cast one of them first",
                          lw_dtype_name(float8), lw_dtype_name(values[i].type.dtype));
        }
        values[i] = lw_convert(frame, values[i], common);
    }
}
