/* Reads a form's settings, now that the shapes and the scalars are known, and refuses those that do
 * not fit. A negative axis or index counts back, and a slice is cut to its axis, as in NumPy. */
#include <inttypes.h>

#include "plan/views/forms.h"
#include "plan/views/piece.h"

/* ---- Integers and axes ---- */

static int64_t read_integer(const Form *form, const Setting *setting) {
    if (setting->kind == SETTING_INTEGER) {
        return setting->integer;
    }
    if (setting->kind != SETTING_ARGUMENT) {
        REFUSE(form, "an integer is needed here, not %s",
               setting->kind == SETTING_NONE    ? "None"
               : setting->kind == SETTING_TUPLE ? "a tuple"
                                                : "a string");
    }
    Item *item = form->arguments[setting->integer];
    if (!item->is_scalar) {
        REFUSE(form, "a size, a shift or a slice's bound must follow from scalars on the host and "
                     "from element_count");
    }
    return lw_compute_integer(form->items, item, form->node->site);
}

int lw_read_axis(const Form *form, const Setting *setting, int rank) {
    int64_t axis = read_integer(form, setting);
    if (axis < -rank || axis >= rank) {
        REFUSE(form, "axis %" PRId64 " is out of bounds for %d ax%ss", axis, rank,
               rank == 1 ? "i" : "e");
    }
    return (int)(axis < 0 ? axis + rank : axis);
}

int lw_read_new_axis(const Form *form, const Setting *setting, int rank, uint32_t *taken) {
    int axis = lw_read_axis(form, setting, rank);
    if (lw_has_axis(*taken, axis)) {
        REFUSE(form, "axis %d is given twice", axis);
    }
    *taken |= (uint32_t)1 << axis;
    return axis;
}

uint32_t lw_read_axes(const Form *form, const Setting *setting, int rank) {
    uint32_t axes = setting->kind == SETTING_NONE ? (uint32_t)(((uint64_t)1 << rank) - 1) : 0;
    for (size_t i = 0; setting->kind != SETTING_NONE && i < lw_count_entries(setting); i++) {
        lw_read_new_axis(form, lw_entry_of(setting, i), rank, &axes);
    }
    return axes;
}

/* ---- Subscripts ---- */

static int64_t read_bound(const Form *form, const Setting *setting, int64_t length, int64_t step,
                          bool is_start) {
    int64_t lowest = step > 0 ? 0 : -1;
    if (setting->kind == SETTING_NONE) {
        return is_start == (step > 0) ? lowest : length + lowest;
    }
    int64_t bound = read_integer(form, setting);
    return bound < 0 ? lw_max(bound + length, lowest) : lw_min(bound, length + lowest);
}

/* `bounds` has the start, the stop and the step. */
static void set_slice(const Form *form, IndexMap *map, int axis, int own, const Setting *bounds) {
    int64_t length = form->x->view.shape[own];
    int64_t step = bounds[2].kind == SETTING_NONE ? 1 : read_integer(form, &bounds[2]);
    if (step == 0) {
        REFUSE(form, "a slice's step cannot be 0");
    }
    step = lw_max(lw_min(step, length + 1), -length - 1);
    int64_t start = read_bound(form, &bounds[0], length, step, true);
    int64_t stop = read_bound(form, &bounds[1], length, step, false);
    int64_t distance = lw_max(step > 0 ? stop - start : start - stop, 0);
    map->starts[own] = distance > 0 ? start : 0;
    lw_set_map_axis(map, axis, lw_divide_up(distance, lw_max(lw_magnitude(step), 1)), own, step);
}

static void set_index(const Form *form, IndexMap *map, int own, const Setting *setting) {
    if (setting->kind == SETTING_ARGUMENT && !form->arguments[setting->integer]->is_scalar) {
        REFUSE(form, "an array of indices cannot be assigned to, and can be read only if the other "
                     "indices are Python numbers next to it; use take or take_along_axis");
    }
    int64_t length = form->x->view.shape[own];
    int64_t index = read_integer(form, setting);
    if (index < -length || index >= length) {
        REFUSE(form, "index %" PRId64 " is out of range for axis %d of an array with shape %s",
               index, own, lw_describe_shape(form, &form->x->view));
    }
    map->starts[own] = index < 0 ? index + length : index;
}

/* The checker has seen that each entry is an integer, a slice, None or the one ellipsis. */
const IndexMap *lw_read_subscript(const Form *form) {
    const Setting *index = form->settings;
    const View *x = &form->x->view;
    int named = 0;
    int rank = x->rank;
    for (const Setting *entry = index->items; entry < index->items + index->count; entry++) {
        bool is_integer = entry->kind == SETTING_INTEGER || entry->kind == SETTING_ARGUMENT;
        named += is_integer || entry->kind == SETTING_TUPLE;
        rank += (entry->kind == SETTING_NONE) - is_integer;
    }
    if (named > x->rank) {
        REFUSE(form, "too many indices: this has %d, for an array with shape %s", named,
               lw_describe_shape(form, x));
    }
    IndexMap *map = lw_new_map(form->arena, rank, x->rank);
    int axis = 0;
    int own = 0;
    for (size_t i = 0; i <= index->count; i++) {
        const Setting *entry = i < index->count ? &index->items[i] : NULL;
        if (!entry || entry->kind == SETTING_NAME) {
            for (int end = entry ? own + x->rank - named : x->rank; own < end; own++) {
                lw_set_map_axis(map, axis++, x->shape[own], own, 1);
            }
        } else if (entry->kind == SETTING_NONE) {
            lw_set_map_axis(map, axis++, 1, NO_AXIS, 0);
        } else if (entry->kind == SETTING_TUPLE) {
            set_slice(form, map, axis++, own++, entry->items + 1);
        } else {
            set_index(form, map, own++, entry);
        }
    }
    return map;
}

const IndexMap *lw_read_slice(const Form *form) {
    bool is_flat = form->settings->kind == SETTING_NONE;
    int axis = is_flat ? 0 : lw_read_axis(form, form->settings, form->x->view.rank);
    IndexMap *map = lw_whole_map(form, form->x);
    set_slice(form, map, axis, axis, form->settings + 1);
    return map;
}

/* ---- Shapes, shifts and widths ---- */

View lw_read_shape(const Form *form, int64_t total) {
    int64_t lengths[MAX_PARTS] = {0};
    int rank = (int)lw_count_entries(form->settings);
    int unknown = NO_AXIS;
    for (int axis = 0; axis < rank; axis++) {
        lengths[axis] = read_integer(form, lw_entry_of(form->settings, (size_t)axis));
        if (lengths[axis] < 0 && (lengths[axis] != -1 || unknown != NO_AXIS || total < 0)) {
            REFUSE(form, "a length cannot be negative%s", total < 0 ? "" : ", but for one -1");
        }
        unknown = lengths[axis] < 0 ? axis : unknown;
        lengths[axis] = lw_magnitude(lengths[axis]);
    }
    View shape = lw_make_shape(form->items, form->node, rank, lengths);
    if (unknown == NO_AXIS) {
        return shape;
    }
    lengths[unknown] = shape.length > 0 && total % shape.length == 0 ? total / shape.length : -1;
    if (lengths[unknown] < 0) {
        REFUSE(form, "an array with shape %s cannot be reshaped to %s",
               lw_describe_shape(form, &form->x->view), lw_shape_text(form->arena, rank, lengths));
    }
    return lw_make_shape(form->items, form->node, rank, lengths);
}

/* The checker holds an unsigned value to the largest index. That suits a bound, but not a shift. */
int64_t lw_read_shift(const Form *form, const Setting *setting) {
    int64_t shift = read_integer(form, setting);
    if (setting->kind == SETTING_ARGUMENT) {
        bool is_short = form->arguments[setting->integer]->view.dtype == LW_INT32;
        if (shift == (is_short ? INT32_MAX : INT64_MAX)) {
            REFUSE(form, "a shift must be less than 2**%d - 1; take it modulo the axis's length",
                   is_short ? 31 : 63);
        }
    }
    return shift;
}

int64_t lw_read_width(const Form *form, int axis, size_t side) {
    const Setting *widths = form->settings;
    bool is_nested = lw_count_entries(widths) > 0 && lw_entry_of(widths, 0)->kind == SETTING_TUPLE;
    bool fits = !is_nested || lw_count_entries(widths) == 1 ||
                lw_count_entries(widths) == (size_t)form->x->view.rank;
    const Setting *pair = fits && is_nested ? lw_repeated_entry(widths, (size_t)axis) : widths;
    if (!fits || lw_count_entries(pair) == 0 || lw_count_entries(pair) > 2) {
        REFUSE(form, "the widths must be a number, a pair, or a pair for each axis of shape %s",
               lw_describe_shape(form, &form->x->view));
    }
    int64_t width = read_integer(form, lw_repeated_entry(pair, side));
    if (width < 0 || width > MAX_ARRAY_BYTES) {
        REFUSE(form, "an array cannot be padded by %" PRId64, width);
    }
    return width;
}
