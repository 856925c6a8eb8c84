/* Checks expressions. */
#include "lang/checker.h"

#include <string.h>

#include "lang/builtins.h"

static Value *check_each(Frame *frame, const ExprList *list, Value *values) {
    if (frame->returned) { /* it may be checked any number of times */
        lw_count_steps(frame, list->count);
    }
    for (size_t i = 0; i < list->count; i++) {
        values[i] = lw_check_expression(frame, list->items[i]);
    }
    return values;
}

static Value check_tuple(Frame *frame, const Expr *tuple) {
    Value *items = lw_arena_take(frame->checker->scratch, tuple->operands.count, sizeof *items);
    check_each(frame, &tuple->operands, items);
    return (Value){.kind = VALUE_TUPLE, .tuple = {items, tuple->operands.count}};
}

Value lw_expand_tuple(Frame *frame, Value value) {
    return value.kind == VALUE_TABLE ? check_tuple(frame, value.table) : value;
}

static Value require_set(const Frame *frame, const Expr *variable, const char *name, Value value) {
    if (value.kind == VALUE_UNSET) {
        lw_throw_at(frame->checker->arena, LW_ERROR_SYNTAX, variable->location,
                    "'%s' is used before it has a value", name);
    }
    return value;
}

static Value check_global(Frame *frame, const Expr *expr) {
    const Global *global = expr->global;
    if (global->constant && global->constant->kind == EXPR_TUPLE) {
        return (Value){.kind = VALUE_TABLE, .table = global->constant};
    }
    if (global->constant) {
        return lw_check_expression(frame, global->constant);
    }
    Value value = require_set(frame, expr, global->name, frame->checker->globals[global->slot]);
    if (value.kind != VALUE_NODE || frame->instance == frame->checker->top_level) {
        return value;
    }
    Node *node = lw_add_node(frame, NODE_GLOBAL, value.type, NULL, 0);
    node->global = value.node;
    return lw_node_value(node);
}

static Value check_item(Frame *frame, const Expr *expr) {
    Value tuple = lw_expand_tuple(frame, lw_check_expression(frame, expr->operands.items[0]));
    Value index = lw_check_expression(frame, expr->operands.items[1]);
    if (tuple.kind != VALUE_TUPLE || index.kind != VALUE_LITERAL || index.type.dtype != LW_INT64 ||
        index.literal.integer >= tuple.tuple.count) {
        lw_type_error(frame, "an item needs a tuple, and a literal index within it");
    }
    return tuple.tuple.items[index.literal.integer];
}

static bool fold_literals(const Frame *frame, const Expr *call, const Value *operands,
                          Literal *result) {
    const char *symbol = call->call.symbol;
    bool is_square = lw_same_name(symbol, "** 2");
    if (operands[0].kind != VALUE_LITERAL || call->operands.count != (is_square ? 1 : 2)) {
        return false;
    }
    Value right = operands[is_square ? 0 : 1];
    return right.kind == VALUE_LITERAL &&
           lw_fold_integers(frame->checker->arena, call->location, is_square ? "*" : symbol,
                            operands[0].literal, right.literal, result);
}

static Value apply(Frame *frame, const Expr *expr, const Value *operands) {
    const CallExpr *call = &expr->call;
    Literal folded;
    if (call->symbol && fold_literals(frame, expr, operands, &folded)) {
        return lw_literal_value(folded);
    }
    bool in_library = lw_in_library(expr->location);
    const Location *outer = frame->location;
    frame->location = &expr->location;
    frame->checker->site = in_library ? frame->checker->site : &expr->location;
    lw_mode mode = in_library && call->symbol ? LW_STRICT : frame->instance->mode;
    Value result = call->builtin ? call->builtin->check(frame, call->name, operands)
                                 : lw_call(frame, call->function, call->symbol, operands, mode);
    frame->location = outer;
    return result;
}

static bool is_binary_operator(const Expr *expr) {
    return expr->kind == EXPR_CALL && expr->call.symbol && expr->operands.count == 2;
}

/* a + b + c + ... leans left as deep as it is long, so it is walked without recursion. */
static Value check_operators(Frame *frame, const Expr *expr) {
    size_t count = 0;
    const Expr *leftmost = expr;
    for (; is_binary_operator(leftmost); leftmost = leftmost->operands.items[0]) {
        count++;
    }
    const Expr *few[FEW_ARGUMENTS];
    const Expr **chain = lw_room_for(frame, few, count, sizeof(Expr *));
    for (size_t i = count; i-- > 0; expr = expr->operands.items[0]) {
        chain[i] = expr;
    }
    Value operands[2] = {lw_check_expression(frame, leftmost)};
    for (size_t i = 0; i < count; i++) {
        operands[1] = lw_check_expression(frame, chain[i]->operands.items[1]);
        operands[0] = apply(frame, chain[i], operands);
    }
    return operands[0];
}

static Value check_call(Frame *frame, const Expr *call) {
    Value few[FEW_ARGUMENTS] = {{0}};
    Value *operands = lw_room_for(frame, few, call->operands.count, sizeof *operands);
    return apply(frame, call, check_each(frame, &call->operands, operands));
}

Value lw_check_expression(Frame *frame, const Expr *expr) {
    switch (expr->kind) {
    case EXPR_LITERAL:
        return lw_literal_value(expr->literal);
    case EXPR_LOCAL:
        return require_set(frame, expr, expr->local.name, frame->locals[expr->local.slot]);
    case EXPR_GLOBAL:
        return check_global(frame, expr);
    case EXPR_TYPE:
        return (Value){.kind = VALUE_TYPE, .type = {expr->dtype, false}};
    case EXPR_NONE:
        return (Value){.kind = VALUE_NONE};
    case EXPR_NAME:
        return (Value){.kind = VALUE_NAME, .name = expr->name};
    case EXPR_TUPLE:
        return check_tuple(frame, expr);
    case EXPR_ITEM:
        return check_item(frame, expr);
    case EXPR_SAVE:
        frame->locals[expr->local.slot] = lw_check_expression(frame, expr->operands.items[0]);
        return frame->locals[expr->local.slot];
    case EXPR_KEYWORD: /* binding leaves none */
    case EXPR_CALL:
        break;
    }
    return is_binary_operator(expr) ? check_operators(frame, expr) : check_call(frame, expr);
}
