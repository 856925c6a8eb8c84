/* The forms that only gradients use. Most undo another form: they take an array with the shape of
 * its result, its own array and its settings, and put each element back where it came from.
 *
 *     unsubscript(g, x, 1:)     is     [0, g[0], g[1], ...], with the shape of x */
#include "plan/views/forms.h"

/* The form that this one undoes. */
static Form undone(const Form *form) {
    Form forward = *form;
    forward.x = form->arguments[1];
    return forward;
}

static Item *among_zeros(const Form *form, const View *shape, Item *part, const IndexMap *box) {
    return lw_overlay(form, shape, part, box, lw_zeros_item(form->items, form->node, shape));
}

Item *lw_form_unsubscript(const Form *form) {
    for (size_t i = 0; i < form->settings->count; i++) {
        const Setting *entry = &form->settings->items[i];
        if (entry->kind == SETTING_ARGUMENT && !form->arguments[entry->integer]->is_scalar) {
            REFUSE(form, "a subscript with an array of indices is 'take', which has no derivative: "
                         "its table needs a scatter");
        }
    }
    Form forward = undone(form);
    return among_zeros(form, &forward.x->view, form->x, lw_read_subscript(&forward));
}

Item *lw_form_unslice(const Form *form) {
    Form forward = undone(form);
    return among_zeros(form, &forward.x->view, form->x, lw_read_slice(&forward));
}

Item *lw_form_untranspose(const Form *form) {
    const View *x = &form->x->view;
    if (form->settings->kind == SETTING_NONE) {
        return lw_form_transpose(form);
    }
    IndexMap *map = lw_new_map(form->arena, x->rank, x->rank);
    for (int own = 0; own < x->rank; own++) {
        int axis = lw_read_axis(form, lw_entry_of(form->settings, (size_t)own), x->rank);
        lw_set_map_axis(map, axis, x->shape[own], own, 1);
    }
    return lw_view_through(form, form->x, map);
}

/* Adds each run of the border to the elements that it was copied from. */
static Item *folded_back(const Form *form, Item *item, int axis, int64_t before, int64_t length) {
    Item *sum = lw_run_along(form, item, axis, before, length, 1);
    int64_t end = item->view.shape[axis] - before;
    for (int64_t index = -before; index < end;) {
        Run run = lw_padding_at(form->settings[1].name, length, index);
        run.count = lw_min(run.count, end - index);
        Item *part = lw_run_along(form, item, axis, before + index, run.count, 1);
        if (run.step == 0) {
            uint32_t axes = (uint32_t)1 << axis;
            part = lw_fold_item(form->items, form->node->arguments[2], part, axes, true);
        }
        if (index != 0) {
            IndexMap *box = lw_whole_map(form, sum);
            box->starts[axis] = run.first;
            lw_set_map_axis(box, axis, run.step ? run.count : 1, axis, run.step ? run.step : 1);
            Item *terms[] = {sum, among_zeros(form, &sum->view, part, box)};
            sum = lw_computed_item(form->items, form->node->arguments[3], &sum->view, terms);
        }
        index += run.count;
    }
    return sum;
}

/* Its last two arrays are a sum along no axes and a sum of two, which show how to add. */
Item *lw_form_unpad(const Form *form) {
    bool is_constant = strcmp(form->settings[1].name, "constant") == 0;
    Item *item = form->x;
    for (int axis = 0; axis < item->view.rank; axis++) {
        int64_t before = lw_read_width(form, axis, 0);
        int64_t length = form->arguments[1]->view.shape[axis];
        item = is_constant || length == 0 ? lw_run_along(form, item, axis, before, length, 1)
                                          : folded_back(form, item, axis, before, length);
    }
    return item;
}

/* Gives the indices of take_along_axis, if its gradient needs no scatter. */
Item *lw_form_one_a_row(const Form *form) {
    const View *indices = &form->x->view;
    bool is_flat = form->settings->kind == SETTING_NONE;
    if ((is_flat ? indices->length
                 : indices->shape[lw_read_axis(form, form->settings, indices->rank)]) != 1) {
        REFUSE(form,
               "'take_along_axis' has a derivative only with one index a row, and these have "
               "shape %s: its table would need a scatter",
               lw_describe_shape(form, indices));
    }
    return form->x;
}
