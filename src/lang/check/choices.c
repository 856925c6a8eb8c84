/* A *choice* is a `where` between Python integers, whose condition is an array.
 *
 * The host cannot compute it, and a device's integers would overflow where Python's do not. So
 * arithmetic on a choice is done on its two arms, which are Python numbers or further choices:
 *
 *     where(c, n, 2) ** 3     becomes     where(c, n**3, 8)
 *
 * If any device can hold both arms, the choice becomes a node at once, and a table remembers that
 * node's arms. Otherwise it stays a VALUE_CHOICE until it meets a type. If that is a float, the
 * arms become floats first. */
#include "lang/check/checker.h"

enum { MAX_LEAVES = 64, MAX_COMBINED_LEAVES = 8 };

typedef struct Choice {
    Node *condition;
    const Instance *instance; /* the condition's */
    Value arms[2];
    int leaves;
} Choice;

static const Choice *choice_of(const Frame *frame, Value value) {
    if (value.kind != VALUE_NODE || !value.type.is_weak) {
        return value.kind == VALUE_CHOICE ? value.choice : NULL;
    }
    const Node *node = value.node->kind == NODE_GLOBAL ? value.node->global : value.node;
    return lw_map_find(&frame->checker->term_table.choices, &node, sizeof(Node *));
}

/* How many Python integers or bools it may be, or 0 if it is something else. */
static int count_leaves(const Frame *frame, Value value) {
    const Choice *choice = choice_of(frame, value);
    return choice ? choice->leaves
                  : lw_is_python_number(value) && lw_kind_of(value) <= KIND_INTEGER;
}

/* NULL unless this call is a choice. */
static Choice *new_choice(Frame *frame, const char *function, const Value arguments[3]) {
    if (arguments[0].kind != VALUE_NODE ||
        !(lw_same_name(function, "where") ||
          (lw_same_name(function, "keyword_if") && lw_kind_of(arguments[0]) == KIND_BOOL))) {
        return NULL;
    }
    int first = count_leaves(frame, arguments[1]);
    int second = count_leaves(frame, arguments[2]);
    if (first == 0 || second == 0 || first + second > MAX_LEAVES) {
        return NULL;
    }
    Choice choice = {
        arguments[0].node, frame->instance, {arguments[1], arguments[2]}, first + second};
    return lw_arena_copy(frame->checker->scratch, &choice, 1, sizeof choice);
}

static bool must_wait(Frame *frame, Value arm) {
    if (!lw_is_python_number(arm) || lw_kind_of(arm) != KIND_INTEGER) {
        return arm.kind == VALUE_CHOICE;
    }
    return !lw_is_at_hand(frame, arm, LW_INT32);
}

bool lw_defer_choice(Frame *frame, const char *function, const Value arguments[3], Value *result) {
    bool waits = must_wait(frame, arguments[1]) || must_wait(frame, arguments[2]);
    const Choice *choice = waits ? new_choice(frame, function, arguments) : NULL;
    if (!choice) {
        return false;
    }
    Mixture mixture = {0};
    lw_mix(&mixture, arguments[1].type);
    lw_mix(&mixture, arguments[2].type);
    bool is_shader = frame->instance->platform == PLATFORM_SHADER;
    *result = (Value){.kind = VALUE_CHOICE,
                      .type = {is_shader ? lw_short_dtype(mixture.weak) : mixture.weak, true},
                      .choice = choice};
    return true;
}

void lw_note_choice(Frame *frame, const char *function, const Value arguments[3], Value result) {
    bool is_new = result.kind == VALUE_NODE && result.type.is_weak && !choice_of(frame, result);
    Choice *choice = is_new ? new_choice(frame, function, arguments) : NULL;
    if (choice) {
        Arena *scratch = frame->checker->scratch;
        lw_map_add(scratch, &frame->checker->term_table.choices,
                   lw_arena_copy(scratch, &result.node, 1, sizeof(Node *)), sizeof(Node *), choice);
    }
}

/* A value in a choice, as the instance at hand reads it. */
static Value part_of(Frame *frame, const Choice *choice, Value part) {
    bool is_global = part.kind == VALUE_NODE && choice->instance != frame->instance;
    return is_global ? lw_import_global(frame, part.node) : part;
}

/* A weak bool counts as 1 or 0, as Python's do. */
static Value as_count(Frame *frame, Value value) {
    bool is_truth =
        value.kind == VALUE_NODE && value.type.is_weak && lw_kind_of(value) == KIND_BOOL;
    return is_truth ? lw_call_where(frame, value, lw_integer_value(1), lw_integer_value(0)) : value;
}

bool lw_fold_choices(Frame *frame, const char *function, const Value *arguments, size_t count,
                     Value *result) {
    for (size_t i = 0; i < count; i++) {
        if (!arguments[i].type.is_weak || lw_kind_of(arguments[i]) > KIND_INTEGER) {
            return false;
        }
    }
    bool counts_bools = false;
    if (!lw_is_integer_operation(function, &counts_bools)) {
        return false;
    }
    Value pair[] = {lw_integer_value(0), lw_integer_value(0)};
    for (size_t i = 0; i < count; i++) {
        pair[i] = counts_bools ? as_count(frame, arguments[i]) : arguments[i];
        if (!lw_is_python_number(pair[i]) && lw_kind_of(pair[i]) == KIND_BOOL) {
            return false; /* ~, & and | are logic on a mask */
        }
    }
    int first = count_leaves(frame, pair[0]);
    int second = count_leaves(frame, pair[1]);
    size_t side = first == 1;
    const Choice *choice = choice_of(frame, pair[side]);
    if (!choice || second == 0 ||
        (first > 1 && second > 1 && first * second > MAX_COMBINED_LEAVES)) {
        return false;
    }
    Value arms[2];
    for (size_t i = 0; i < 2; i++) {
        pair[side] = as_count(frame, part_of(frame, choice, choice->arms[i]));
        arms[i] = lw_call_binary(frame, function, pair[0], pair[1]);
    }
    *result = lw_call_where(frame, part_of(frame, choice, lw_node_value(choice->condition)),
                            arms[0], arms[1]);
    return true;
}

Value lw_make_choice(Frame *frame, Value value, bool meets_float) {
    const Choice *choice = value.choice;
    Value arms[2];
    for (size_t i = 0; i < 2; i++) {
        Value arm = part_of(frame, choice, choice->arms[i]);
        arms[i] = arm.kind == VALUE_CHOICE ? lw_make_choice(frame, arm, meets_float)
                  : meets_float            ? lw_as_weak_float(frame, arm)
                                : lw_weaken(frame, lw_convert(frame, arm, value.type.dtype));
    }
    return lw_call_where(frame, part_of(frame, choice, lw_node_value(choice->condition)), arms[0],
                         arms[1]);
}
