/* The builtin arrange(form, arrays, settings), behind every function that moves elements. Shapes
 * are not known yet, so it checks only how the settings are written. */
#include "base/memory.h"
#include "lang/check/builtins.h"

enum { DEEPEST_SETTING = 3 };

typedef struct Arranger {
    Frame *frame;
    Value *arguments; /* of the node */
    size_t count;
} Arranger;

static bool is_name(Value value, const char *name) {
    return value.kind == VALUE_NAME && strcmp(value.name, name) == 0;
}

static bool is_number(Value value) {
    return lw_is_python_number(value) || value.kind == VALUE_NODE || value.kind == VALUE_CHOICE;
}

static bool is_integer(Value value) {
    return is_number(value) && lw_kind_of(value) == KIND_INTEGER;
}

static size_t add_argument(Arranger *arranger, Value value) {
    arranger->arguments = lw_arena_grow(arranger->frame->checker->scratch, arranger->arguments,
                                        arranger->count, sizeof value);
    arranger->arguments[arranger->count] = value;
    return arranger->count++;
}

static bool is_slice(Value entry) {
    return entry.kind == VALUE_TUPLE && entry.tuple.count == 4 &&
           is_name(entry.tuple.items[0], ":");
}

/* A slice's bounds may lie any distance past the ends. Other Python numbers must fit an index. */
static Setting read_setting(Arranger *arranger, Value value, int depth, bool are_bounds) {
    Frame *frame = arranger->frame;
    Arena *arena = frame->checker->arena;
    if (value.kind == VALUE_NONE) {
        return (Setting){.kind = SETTING_NONE};
    }
    if (value.kind == VALUE_NAME) {
        return (Setting){SETTING_NAME, .name = lw_copy_text(arena, value.name, strlen(value.name))};
    }
    if (value.kind == VALUE_TUPLE && depth < DEEPEST_SETTING &&
        value.tuple.count <= LW_MAX_OPERANDS) {
        Setting *items = lw_arena_take(arena, value.tuple.count, sizeof *items);
        lw_count_visits(frame->checker, value.tuple.count);
        for (size_t i = 0; i < value.tuple.count; i++) {
            items[i] = read_setting(arranger, value.tuple.items[i], depth + 1,
                                    are_bounds || is_slice(value));
        }
        return (Setting){SETTING_TUPLE, .items = items, .count = value.tuple.count};
    }
    if (!is_integer(value)) {
        lw_refuse_call(frame, "an index, an axis or a size must be an integer, not %s",
                       value.kind == VALUE_TUPLE ? "such a tuple"
                                                 : lw_dtype_name(value.type.dtype));
    }
    if (value.kind == VALUE_LITERAL && value.type.dtype == LW_INT64) {
        return (Setting){SETTING_INTEGER, .integer = (int64_t)value.literal.integer};
    }
    lw_dtype index = lw_index_dtype(frame);
    if (lw_is_python_number(value) && are_bounds) {
        value = lw_saturate(frame, value, index);
    } else if (!lw_is_python_number(value) && lw_dtype_is_unsigned(value.type.dtype)) {
        Value count = lw_convert(frame, lw_integer_value(0), index);
        value = lw_call_library(frame, "as_index", (Value[]){value, count}, LW_STRICT);
    }
    value = lw_convert(frame, value, index);
    return (Setting){SETTING_ARGUMENT, .integer = (int64_t)add_argument(arranger, value)};
}

/* ---- Subscripts ---- */

static void check_subscript(Frame *frame, Value index) {
    size_t ellipses = 0;
    if (index.kind != VALUE_TUPLE) {
        lw_refuse_call(frame, "the index must be a tuple of its entries");
    }
    for (const Value *entry = index.tuple.items; entry < index.tuple.items + index.tuple.count;
         entry++) {
        ellipses += is_name(*entry, "...");
        if (is_number(*entry) && entry->type.dtype == LW_BOOL) {
            lw_refuse_call(frame,
                           "a mask cannot be an index, since its values would decide the shape; "
                           "choose with where(mask, a, b)");
        }
        if (!is_number(*entry) && !is_slice(*entry) && !is_name(*entry, "...") &&
            entry->kind != VALUE_NONE) {
            lw_refuse_call(frame,
                           "an index is an integer, a slice, None or ..., or an array, but not a "
                           "list or a tuple");
        }
    }
    if (ellipses > 1) {
        lw_refuse_call(frame, "a subscript can have only one ...");
    }
}

/* The entry to look up with, or NULL. It must be the only integer that may be an array. All the
 * integers must also be adjacent, since otherwise NumPy moves that array's axes to the front. */
static const Value *find_indices(Value index) {
    const Value *found = NULL;
    size_t runs = 0;
    size_t arrays = 0;
    for (size_t i = 0; i < index.tuple.count; i++) {
        const Value *entry = &index.tuple.items[i];
        runs += is_integer(*entry) && (i == 0 || !is_integer(entry[-1]));
        if (is_integer(*entry) && !lw_is_python_number(*entry)) {
            found = entry;
            arrays++;
        }
    }
    return runs == 1 && arrays == 1 ? found : NULL;
}

/* x[1:, i] is take(x[1:, :], i, axis=1). */
static Value look_up(Frame *frame, Value array, Value index, const Value *indices) {
    Arena *scratch = frame->checker->scratch;
    size_t place = (size_t)(indices - index.tuple.items);
    Value whole[] = {{VALUE_NAME, .name = ":"},
                     {.kind = VALUE_NONE},
                     {.kind = VALUE_NONE},
                     {.kind = VALUE_NONE}};
    Value *entries = lw_arena_copy(scratch, index.tuple.items, index.tuple.count, sizeof *entries);
    entries[place] = (Value){VALUE_TUPLE, .tuple = {whole, LW_COUNT(whole)}};
    int64_t before = 0;
    int64_t all = 0;
    bool counts_back = false;
    for (size_t i = 0; i < index.tuple.count; i++) {
        all += !is_integer(entries[i]);
        before = i < place ? all : before;
        counts_back |= i < place && is_name(entries[i], "...");
    }
    index.tuple.items = entries;
    lw_mode mode = frame->instance->mode;
    Value passed[] = {lw_call_library(frame, "subscript", (Value[]){array, index}, mode), *indices,
                      lw_integer_value(counts_back ? before - all : before)};
    return lw_call_library(frame, "take", passed, mode);
}

/* ---- The builtins ---- */

static size_t find_form(const Frame *frame, Value name) {
#define NAME(form) #form,
    static const char *const names[] = {LW_ARRANGEMENT_FORMS(NAME)};
#undef NAME
    for (size_t i = 0; i < LW_COUNT(names); i++) {
        if (is_name(name, names[i])) {
            return i;
        }
    }
    lw_type_error(frame, "the first argument must be the name of a form, in quotes");
}

static void add_arrays(Arranger *arranger, Value arrays, bool joins) {
    Frame *frame = arranger->frame;
    if (arrays.kind != VALUE_TUPLE || arrays.tuple.count == 0 ||
        arrays.tuple.count > LW_MAX_OPERANDS) {
        lw_refuse_call(frame, "this takes a tuple of 1 to %d arrays, as in ((a, b), axis=0)",
                       LW_MAX_OPERANDS);
    }
    for (size_t i = 0; i < arrays.tuple.count; i++) {
        Value array = arrays.tuple.items[i];
        if (!is_number(array) && array.kind != VALUE_LITERAL) {
            lw_refuse_call(frame, "an array is needed here, not a tuple, a string or None");
        }
        array = frame->instance->platform == PLATFORM_SHADER && !joins
                    ? lw_shorten_weak(frame, array)
                    : array;
        add_argument(arranger, joins ? array : lw_convert(frame, array, array.type.dtype));
    }
    if (joins) {
        lw_unify(frame, arranger->arguments, arranger->count);
    }
}

Value lw_check_arrange(Frame *frame, const char *name, const Value *arguments) {
    (void)name;
    Arena *arena = frame->checker->arena;
    Value form = arguments[0];
    Value settings = arguments[2];
    if (frame->instance != frame->checker->top_level || settings.kind != VALUE_TUPLE) {
        lw_type_error(frame, "this takes a tuple of settings, in a definition with @arranges");
    }
    if (is_name(form, "subscript") || is_name(form, "assigned")) {
        check_subscript(frame, settings.tuple.items[0]);
    }
    const Value *indices =
        is_name(form, "subscript") ? find_indices(settings.tuple.items[0]) : NULL;
    if (indices) {
        return look_up(frame, arguments[1].tuple.items[0], settings.tuple.items[0], indices);
    }
    Arranger arranger = {.frame = frame};
    add_arrays(&arranger, arguments[1], is_name(form, "concatenate") || is_name(form, "stack"));
    Arrangement arrangement = {find_form(frame, form), arranger.count, NULL};
    lw_dtype dtype = arranger.arguments[0].type.dtype;
    /* A float8 moves as its byte. */
    for (Value *array = arranger.arguments; array < arranger.arguments + arranger.count; array++) {
        *array = lw_relabel(frame, *array, lw_dtype_for_back_ends(array->type.dtype));
    }
    bool are_bounds = is_name(form, "slice") || is_name(form, "unslice");
    arrangement.settings = read_setting(&arranger, settings, 0, are_bounds).items;
    Node *node = lw_add_node(frame, NODE_ARRANGE, arranger.arguments[0].type, arranger.arguments,
                             arranger.count);
    node->arrangement = lw_arena_copy(arena, &arrangement, 1, sizeof arrangement);
    return lw_relabel(frame, lw_node_value(node), dtype);
}

/* written(value, choices, message) gives the value, which must be written in the program: as one
 * of the strings in `choices`, or if that is None, as an integer that is not negative. */
Value lw_check_written(Frame *frame, const char *name, const Value *arguments) {
    (void)name;
    Value value = arguments[0];
    Value choices = arguments[1];
    bool fits = choices.kind == VALUE_NONE && value.kind == VALUE_LITERAL &&
                value.type.dtype == LW_INT64 && (int64_t)value.literal.integer >= 0;
    for (size_t i = 0; choices.kind == VALUE_TUPLE && i < choices.tuple.count; i++) {
        fits |= is_name(value, choices.tuple.items[i].name);
    }
    if (!fits) {
        lw_refuse_call(frame, "%s", arguments[2].name);
    }
    return value;
}
