/* Adds nodes to the instance that is being checked. */
#include "lang/check/checker.h"

#include <stdio.h>

#include "ir/float_bits.h"

enum { MAX_NODES = 10 * LW_MAX_INSTRUCTIONS };

void lw_type_error(const Frame *frame, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    const Location *location = lw_has_users_values(frame) ? lw_user_site(frame) : frame->location;
    lw_throw_at(frame->checker->arena, LW_ERROR_TYPE, *location, "%s", cause);
}

void lw_refuse_call(const Frame *frame, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    lw_throw_at(frame->checker->arena, LW_ERROR_TYPE, *frame->checker->site, "%s", cause);
}

Value lw_node_value(Node *node) {
    return (Value){.kind = VALUE_NODE, .type = node->type, .node = node};
}

Value lw_literal_value(Literal literal) {
    return (Value){.kind = VALUE_LITERAL, .type = {literal.dtype, true}, .literal = literal};
}

Value lw_integer_value(int64_t integer) {
    return lw_literal_value((Literal){.dtype = LW_INT64, .integer = (uint64_t)integer});
}

Value lw_bool_value(bool truth) {
    return lw_literal_value((Literal){.dtype = LW_BOOL, .integer = truth});
}

void lw_require_number(const Frame *frame, Value value) {
    if (value.kind != VALUE_LITERAL && value.kind != VALUE_TERM && value.kind != VALUE_CHOICE &&
        value.kind != VALUE_NODE) {
        lw_type_error(frame, "one value is needed here, not %s",
                      value.kind == VALUE_TYPE   ? "a type"
                      : value.kind == VALUE_NONE ? "None"
                      : value.kind == VALUE_NAME ? "a string"
                                                 : "several; unpack them: a, b = f(x)");
    }
}

Node *lw_as_node(Frame *frame, Value value) {
    lw_require_number(frame, value);
    if (value.kind == VALUE_TERM) {
        value = lw_weaken(frame, lw_settle_number(frame, value, value.type.dtype));
    } else if (value.kind == VALUE_CHOICE) {
        value = lw_make_choice(frame, value, false);
    }
    if (value.kind == VALUE_NODE) {
        return value.node;
    }
    Node *node = lw_add_node(frame, NODE_LITERAL, value.type, NULL, 0);
    bool is_float = lw_kind_of(value) >= KIND_FLOAT;
    node->bits = is_float ? lw_double_bits(value.literal.number) : value.literal.integer;
    return node;
}

Value lw_import_global(Frame *frame, Node *global) {
    if (frame->instance == frame->checker->top_level) {
        return lw_node_value(global);
    }
    Node *node = lw_add_node(frame, NODE_GLOBAL, global->type, NULL, 0);
    node->global = global;
    return lw_node_value(node);
}

static void count_nodes(Frame *frame, size_t inlined) {
    frame->instance->inlined_size += inlined;
    if (++frame->checker->node_count > MAX_NODES ||
        frame->instance->inlined_size > MAX_INLINED_NODES) {
        lw_refuse_size(frame->checker->arena);
    }
}

Node *lw_add_node(Frame *frame, NodeKind kind, Type type, const Value *arguments, size_t count) {
    Arena *arena = frame->checker->arena;
    Instance *instance = frame->instance;
    count_nodes(frame, 1);
    Node *node = lw_arena_allocate(arena, 1, sizeof *node);
    node->kind = kind;
    node->type = type;
    node->site = lw_has_users_values(frame) ? lw_user_site(frame) : NULL;
    node->argument_count = count;
    node->arguments = lw_arena_take(arena, count, sizeof(Node *));
    for (size_t i = 0; i < count; i++) {
        node->arguments[i] = lw_as_node(frame, arguments[i]);
    }
    node->index = (uint32_t)instance->node_count;
    instance->nodes = lw_arena_grow(frame->checker->scratch, instance->nodes, instance->node_count,
                                    sizeof(Node *));
    instance->nodes[instance->node_count++] = node;
    return node;
}

Value lw_add_call(Frame *frame, const Instance *callee, const Value *arguments) {
    Instance *caller = frame->instance;
    count_nodes(frame, callee->inlined_size);
    if (callee->stack_size > caller->stack_size) {
        caller->stack_size = callee->stack_size;
    }
    Node *call = lw_add_node(frame, NODE_CALL, callee->results[0]->type, arguments,
                             callee->definition->parameter_count);
    call->callee = callee;
    return callee->result_count == 1 ? lw_node_value(call) : lw_add_results(frame, call, callee);
}

Value lw_add_results(Frame *frame, Node *first, const Instance *callee) {
    Value *items = lw_arena_take(frame->checker->scratch, callee->result_count, sizeof *items);
    items[0] = lw_node_value(first);
    for (size_t i = 1; i < callee->result_count; i++) {
        Type type = callee->results[i]->type;
        items[i] = lw_node_value(lw_add_node(frame, NODE_RESULT, type, NULL, 0));
    }
    return (Value){.kind = VALUE_TUPLE, .tuple = {items, callee->result_count}};
}
