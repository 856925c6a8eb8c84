/* What each of the library's forms means, as NumPy has it, in views, reshapes, joins and look-ups.
 * math/shapes.lw gives each its arrays and its settings. */
#include "plan/views/forms.h"

/* ---- Views ---- */

Item *lw_run_along(const Form *form, Item *item, int axis, int64_t first, int64_t count,
                   int64_t step) {
    IndexMap *map = lw_whole_map(form, item);
    map->starts[axis] = first;
    lw_set_map_axis(map, axis, count, axis, step);
    return lw_view_through(form, item, map);
}

Item *lw_form_subscript(const Form *form) {
    return lw_view_through(form, form->x, lw_read_subscript(form));
}

Item *lw_form_slice(const Form *form) {
    return lw_view_through(form, form->x, lw_read_slice(form));
}

Item *lw_form_transpose(const Form *form) {
    const View *x = &form->x->view;
    const Setting *axes = form->settings;
    if (axes->kind != SETTING_NONE && lw_count_entries(axes) != (size_t)x->rank) {
        REFUSE(form, "this names %zu of the axes of an array with shape %s, but must name each",
               lw_count_entries(axes), lw_describe_shape(form, x));
    }
    IndexMap *map = lw_new_map(form->arena, x->rank, x->rank);
    uint32_t taken = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        int own = axes->kind == SETTING_NONE
                      ? x->rank - 1 - axis
                      : lw_read_new_axis(form, lw_entry_of(axes, (size_t)axis), x->rank, &taken);
        lw_set_map_axis(map, axis, x->shape[own], own, 1);
    }
    return lw_view_through(form, form->x, map);
}

Item *lw_form_swapaxes(const Form *form) {
    const View *x = &form->x->view;
    int a = lw_read_axis(form, &form->settings[0], x->rank);
    int b = lw_read_axis(form, &form->settings[1], x->rank);
    IndexMap *map = lw_whole_map(form, form->x);
    lw_set_map_axis(map, a, x->shape[b], b, 1);
    lw_set_map_axis(map, b, x->shape[a], a, 1);
    return lw_view_through(form, form->x, map);
}

Item *lw_form_flip(const Form *form) {
    const View *x = &form->x->view;
    uint32_t axes = lw_read_axes(form, form->settings, x->rank);
    IndexMap *map = lw_whole_map(form, form->x);
    for (int axis = 0; axis < x->rank; axis++) {
        if (lw_has_axis(axes, axis)) {
            map->starts[axis] = x->shape[axis] - 1;
            map->steps[axis] = -map->steps[axis];
        }
    }
    return lw_view_through(form, form->x, map);
}

Item *lw_form_expand_dims(const Form *form) {
    const View *x = &form->x->view;
    int rank = x->rank + (int)lw_count_entries(form->settings);
    if (rank > LW_MAX_RANK || form->settings->kind == SETTING_NONE) {
        REFUSE(form, "this needs the places of the new axes, and an array has at most %d",
               LW_MAX_RANK);
    }
    uint32_t added = lw_read_axes(form, form->settings, rank);
    IndexMap *map = lw_new_map(form->arena, rank, x->rank);
    for (int axis = 0, own = 0; axis < rank; own += !lw_has_axis(added, axis++)) {
        lw_set_map_axis(map, axis, lw_has_axis(added, axis) ? 1 : x->shape[own], own, 1);
    }
    return lw_view_through(form, form->x, map);
}

/* ---- Shapes ---- */

static Item *reshaped(const Form *form, Item *item, const View *shape) {
    if (shape->length != item->view.length) {
        REFUSE(form, "an array with shape %s cannot be reshaped to %s",
               lw_describe_shape(form, &item->view), lw_describe_shape(form, shape));
    }
    return lw_reshape_item(form->items, form->node, item, shape);
}

static Item *flattened(const Form *form, Item *item) {
    View shape = lw_make_shape(form->items, form->node, 1, &item->view.length);
    return reshaped(form, item, &shape);
}

Item *lw_form_reshape(const Form *form) {
    View shape = lw_read_shape(form, form->x->view.length);
    return reshaped(form, form->x, &shape);
}

Item *lw_form_reshape_like(const Form *form) {
    return reshaped(form, form->x, &form->arguments[1]->view);
}

static void require_broadcast(const Form *form, const View *from, const View *to) {
    bool fits = from->rank <= to->rank;
    for (int back = 1; fits && back <= from->rank; back++) {
        int64_t length = from->shape[from->rank - back];
        fits = length == 1 || length == to->shape[to->rank - back];
    }
    if (!fits) {
        REFUSE(form, "shape %s does not broadcast to shape %s", lw_describe_shape(form, from),
               lw_describe_shape(form, to));
    }
}

Item *lw_form_broadcast_to(const Form *form) {
    View shape = lw_read_shape(form, -1);
    require_broadcast(form, &form->x->view, &shape);
    return lw_view_through(form, form->x, lw_broadcasting_map(form->arena, &shape, &form->x->view));
}

Item *lw_form_zeros_like(const Form *form) {
    Item *zeros = lw_zeros_item(form->items, form->node, &form->x->view);
    zeros->order = form->x->order;
    return zeros;
}

/* Its arrays are a sum along no axes, which shows how to add, the terms, and the model. */
Item *lw_form_sum_to(const Form *form) {
    Item *terms = form->arguments[1];
    const View *wanted = &form->arguments[2]->view;
    require_broadcast(form, wanted, &terms->view);
    int leading = terms->view.rank - wanted->rank;
    uint32_t axes = 0;
    for (int axis = 0; axis < terms->view.rank; axis++) {
        bool is_summed = axis < leading || wanted->shape[axis - leading] != terms->view.shape[axis];
        axes |= (uint32_t)is_summed << axis;
    }
    if (terms->view.length != wanted->length) {
        bool keepdims = (uint64_t)axes >> leading != 0;
        terms = lw_fold_item(form->items, form->node->arguments[0], terms, axes, keepdims);
    }
    return reshaped(form, terms, wanted);
}

/* ---- Joins ---- */

static Item *join_along(const Form *form, Item **parts, size_t count, int axis) {
    const View *first = &parts[0]->view;
    const IndexMap *boxes[MAX_PARTS];
    int64_t lengths[LW_MAX_RANK];
    memcpy(lengths, first->shape, (size_t)first->rank * sizeof *lengths);
    lengths[axis] = 0;
    for (size_t i = 0; i < count; i++) {
        const View *part = &parts[i]->view;
        bool fits = part->rank == first->rank;
        for (int other = 0; fits && other < first->rank; other++) {
            fits = other == axis || part->shape[other] == first->shape[other];
        }
        if (!fits) {
            REFUSE(form, "arrays with shapes %s and %s cannot be joined along axis %d",
                   lw_describe_shape(form, first), lw_describe_shape(form, part), axis);
        }
        IndexMap *box = lw_whole_map(form, parts[i]);
        box->starts[axis] = lengths[axis];
        boxes[i] = box;
        lengths[axis] += part->shape[axis];
    }
    View shape = lw_make_shape(form->items, form->node, first->rank, lengths);
    return lw_join_item(form->items, form->node, &shape, parts, boxes, count);
}

Item *lw_form_concatenate(const Form *form) {
    size_t count = form->node->arrangement->array_count;
    bool is_flat = form->settings->kind == SETTING_NONE;
    for (size_t i = 0; is_flat && i < count; i++) {
        form->arguments[i] = flattened(form, form->arguments[i]);
    }
    int axis = is_flat ? 0 : lw_read_axis(form, form->settings, form->x->view.rank);
    return join_along(form, form->arguments, count, axis);
}

Item *lw_form_stack(const Form *form) {
    size_t count = form->node->arrangement->array_count;
    const View *x = &form->x->view;
    int added = lw_read_axis(form, form->settings, x->rank + 1);
    int64_t lengths[LW_MAX_RANK + 1];
    IndexMap *model = lw_new_map(form->arena, x->rank, x->rank + 1);
    lengths[added] = (int64_t)count;
    for (int axis = 0; axis < x->rank; axis++) {
        lengths[axis + (axis >= added)] = x->shape[axis];
        lw_set_map_axis(model, axis, x->shape[axis], axis + (axis >= added), 1);
    }
    const IndexMap *boxes[MAX_PARTS];
    for (size_t i = 0; i < count; i++) {
        if (!lw_same_shape(x, &form->arguments[i]->view)) {
            REFUSE(form, "arrays with shapes %s and %s cannot be stacked",
                   lw_describe_shape(form, x), lw_describe_shape(form, &form->arguments[i]->view));
        }
        model->starts[added] = (int64_t)i;
        boxes[i] = lw_copy_map(form->arena, model);
    }
    View shape = lw_make_shape(form->items, form->node, x->rank + 1, lengths);
    return lw_join_item(form->items, form->node, &shape, form->arguments, boxes, count);
}

Item *lw_overlay(const Form *form, const View *shape, Item *part, const IndexMap *box, Item *rest) {
    return lw_join_item(form->items, form->node, shape, (Item *[]){part, rest},
                        (const IndexMap *[]){box, NULL}, 2);
}

Item *lw_form_assigned(const Form *form) {
    const IndexMap *box = lw_read_subscript(form);
    View part = lw_make_shape(form->items, form->node, box->rank, box->shape);
    Item *value = form->arguments[1];
    View trimmed = value->view;
    for (; trimmed.rank > part.rank && trimmed.shape[0] == 1; trimmed.rank--) {
        trimmed.shape++;
    }
    require_broadcast(form, &trimmed, &part);
    return lw_overlay(form, &form->x->view, reshaped(form, value, &trimmed), box, form->x);
}

static Item *rolled(const Form *form, Item *item, int axis, int64_t shift) {
    int64_t length = item->view.shape[axis];
    int64_t moved = length == 0 ? 0 : (shift % length + length) % length;
    if (moved == 0) {
        return item;
    }
    Item *parts[] = {lw_run_along(form, item, axis, length - moved, moved, 1),
                     lw_run_along(form, item, axis, 0, length - moved, 1)};
    return join_along(form, parts, 2, axis);
}

Item *lw_form_roll(const Form *form) {
    const Setting *shifts = &form->settings[0];
    const Setting *axes = &form->settings[1];
    size_t count =
        lw_count_entries(shifts) == 1 ? lw_count_entries(axes) : lw_count_entries(shifts);
    if (lw_count_entries(axes) != 1 && lw_count_entries(axes) != count) {
        REFUSE(form, "there are %zu shifts for %zu axes", count, lw_count_entries(axes));
    }
    bool is_flat = axes->kind == SETTING_NONE;
    Item *item = is_flat ? flattened(form, form->x) : form->x;
    for (size_t i = 0; i < count; i++) {
        int axis = is_flat ? 0 : lw_read_axis(form, lw_repeated_entry(axes, i), item->view.rank);
        item = rolled(form, item, axis, lw_read_shift(form, lw_repeated_entry(shifts, i)));
    }
    return reshaped(form, item, &form->x->view);
}

Run lw_padding_at(const char *mode, int64_t length, int64_t index) {
    bool is_inside = index >= 0 && index < length;
    if (is_inside || length == 1 || strcmp(mode, "edge") == 0) {
        return is_inside   ? (Run){index, length - index, 1}
               : index < 0 ? (Run){0, -index, 0}
                           : (Run){length - 1, INT64_MAX, 0};
    }
    int64_t skipped = strcmp(mode, "reflect") == 0; /* at each end, on the way back */
    int64_t period = strcmp(mode, "wrap") == 0 ? length : 2 * (length - skipped);
    int64_t phase = (index % period + period) % period;
    return phase < length ? (Run){phase, length - phase, 1}
                          : (Run){period - phase - 1 + skipped, period - phase, -1};
}

static Item *extended(const Form *form, Item *item, int axis, int64_t before, int64_t after) {
    const char *mode = form->settings[1].name;
    int64_t length = item->view.shape[axis];
    if (length == 0) {
        REFUSE(form, "an empty axis can be padded only with a constant");
    }
    Item *parts[MAX_PARTS] = {item};
    size_t count = 0;
    for (int64_t index = -before; index < length + after;) {
        if (count == MAX_PARTS) {
            lw_throw_at(form->arena, LW_ERROR_LIMIT, *form->node->site,
                        "padding is limited to %d repeats of the array", MAX_PARTS - 1);
        }
        Run run = lw_padding_at(mode, length, index);
        run.count = lw_min(run.count, length + after - index);
        parts[count++] = lw_run_along(form, item, axis, run.first, run.count, run.step);
        index += run.count;
    }
    return join_along(form, parts, count, axis);
}

Item *lw_form_pad(const Form *form) {
    bool is_constant = strcmp(form->settings[1].name, "constant") == 0;
    Item *item = form->x;
    IndexMap *box = lw_whole_map(form, item);
    int64_t lengths[LW_MAX_RANK];
    for (int axis = 0; axis < box->rank; axis++) {
        int64_t before = box->starts[axis] = lw_read_width(form, axis, 0);
        int64_t after = lw_read_width(form, axis, 1);
        lengths[axis] = before + box->shape[axis] + after;
        item =
            is_constant || before + after == 0 ? item : extended(form, item, axis, before, after);
    }
    if (form->arguments[1]->view.rank != 0) {
        REFUSE(form, "constant_values must be one number, but has shape %s",
               lw_describe_shape(form, &form->arguments[1]->view));
    }
    View shape = lw_make_shape(form->items, form->node, box->rank, lengths);
    return is_constant ? lw_overlay(form, &shape, item, box, form->arguments[1]) : item;
}

/* ---- Look-ups. Their arrays are the table, the indices, and the indices' extremes. ---- */

static Item *table_of(const Form *form, Item *array, int *axis) {
    bool is_flat = form->settings->kind == SETTING_NONE;
    *axis = is_flat ? 0 : lw_read_axis(form, form->settings, array->view.rank);
    return is_flat ? flattened(form, array) : array;
}

/* Gives take's indices an axis of length 1 for each of the table's later ones. */
Item *lw_form_line_up(const Form *form) {
    int rank = form->arguments[1]->view.rank;
    int later = form->settings->kind == SETTING_NONE
                    ? 0
                    : rank - 1 - lw_read_axis(form, form->settings, rank);
    const View *x = &form->x->view;
    IndexMap *map = lw_new_map(form->arena, x->rank + later, x->rank);
    for (int axis = 0; axis < map->rank; axis++) {
        lw_set_map_axis(map, axis, axis < x->rank ? x->shape[axis] : 1, axis, 1);
    }
    return lw_view_through(form, form->x, map);
}

/* Whether the first `count` axes of each broadcast. */
static bool agree(const View *a, const View *b, int count, int but) {
    bool fits = true;
    for (int axis = 0; axis < count; axis++) {
        fits &= axis == but || a->shape[axis] == b->shape[axis] || a->shape[axis] == 1 ||
                b->shape[axis] == 1;
    }
    return fits;
}

/* Gives cross_entropy's labels a last axis, where its logits have their classes. */
Item *lw_form_label_rows(const Form *form) {
    const View *labels = &form->x->view;
    const View *logits = &form->arguments[1]->view;
    if (labels->rank != logits->rank - 1 || !agree(labels, logits, labels->rank, NO_AXIS)) {
        REFUSE(form, "the labels have shape %s, but need the logits' shape %s less its last axis",
               lw_describe_shape(form, labels), lw_describe_shape(form, logits));
    }
    Form last = *form;
    last.settings = &(Setting){.kind = SETTING_INTEGER, .integer = -1};
    return lw_form_expand_dims(&last);
}

static Item *look_up(const Form *form, Item *table, const IndexMap *map, int axis) {
    Items *items = form->items;
    Item *found = lw_take_item(items, form->node, table, form->arguments[1], map, axis);
    if (form->arguments[1]->view.length > 0) {
        lw_add_range(items, (IndexRange){.look_up = found,
                                         .ends = {form->arguments[2], form->arguments[3]},
                                         .length = table->view.shape[axis],
                                         .site = form->node->site,
                                         .counts_back = form->settings[1].integer != 0});
    }
    return found;
}

Item *lw_form_take(const Form *form) {
    int taken;
    Item *table = table_of(form, form->x, &taken);
    const View *indices = &form->arguments[1]->view;
    int rank = taken + indices->rank;
    IndexMap *map = lw_new_map(form->arena, rank, table->view.rank);
    for (int axis = 0; axis < rank; axis++) {
        int own = axis < taken ? axis : axis + table->view.rank - rank;
        bool is_tables = axis < taken || own > taken;
        lw_set_map_axis(map, axis,
                        is_tables ? table->view.shape[own] : indices->shape[axis - taken], own,
                        is_tables);
    }
    return look_up(form, table, map, taken);
}

Item *lw_form_take_along_axis(const Form *form) {
    int taken;
    Item *table = table_of(form, form->x, &taken);
    const View *indices = &form->arguments[1]->view;
    if (indices->rank != table->view.rank) {
        REFUSE(form, "the indices have shape %s, but need as many axes as shape %s",
               lw_describe_shape(form, indices), lw_describe_shape(form, &table->view));
    }
    if (!agree(indices, &table->view, indices->rank, taken)) {
        REFUSE(form, "the indices have shape %s, which must broadcast with %s except along axis %d",
               lw_describe_shape(form, indices), lw_describe_shape(form, &table->view), taken);
    }
    int64_t lengths[LW_MAX_RANK];
    memcpy(lengths, table->view.shape, (size_t)indices->rank * sizeof *lengths);
    lengths[taken] = 1;
    View first = lw_make_shape(form->items, form->node, indices->rank, lengths);
    View shape = lw_broadcast_shapes(form->items, form->node, &first, indices);
    return look_up(form, table, lw_broadcasting_map(form->arena, &shape, &first), taken);
}

Item *lw_arrange(Items *items, const Node *node, Item **arguments) {
#define MEANING(name) lw_form_##name,
    static Item *(*const meanings[])(const Form *) = {LW_ARRANGEMENT_FORMS(MEANING)};
#undef MEANING
    const Arrangement *arrangement = node->arrangement;
    return meanings[arrangement->form](
        &(Form){items, items->arena, node, arguments, arrangement->settings, arguments[0]});
}
