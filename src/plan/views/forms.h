/* A *form* is one of the ways to move elements that lang/arrangement.h lists, such as `roll`.
 * Each has a function here, which turns one use of it into items. */
#ifndef LW_PLAN_VIEWS_FORMS_H
#define LW_PLAN_VIEWS_FORMS_H

#include "plan/views/items.h"

enum { MAX_PARTS = LW_MAX_OPERANDS };

typedef struct Form {
    Items *items;
    Arena *arena;
    const Node *node;
    Item **arguments;
    const Setting *settings;
    Item *x; /* the first array */
} Form;

#define DECLARE(name) Item *lw_form_##name(const Form *form);
LW_ARRANGEMENT_FORMS(DECLARE)
#undef DECLARE

#define REFUSE(form, ...)                                                                          \
    lw_throw_at((form)->arena, LW_ERROR_VALUE, *(form)->node->site, __VA_ARGS__)

static inline const char *lw_describe_shape(const Form *form, const View *view) {
    return lw_shape_text(form->arena, view->rank, view->shape);
}

/* ---- settings.c ---- */

/* Anything but a tuple is a list of one. */
static inline size_t lw_count_entries(const Setting *setting) {
    return setting->kind == SETTING_TUPLE ? setting->count : 1;
}

static inline const Setting *lw_entry_of(const Setting *setting, size_t index) {
    return setting->kind == SETTING_TUPLE ? &setting->items[index] : setting;
}

/* The same, but a single entry stands for all. */
static inline const Setting *lw_repeated_entry(const Setting *setting, size_t index) {
    return lw_entry_of(setting, lw_count_entries(setting) == 1 ? 0 : index);
}

int lw_read_axis(const Form *form, const Setting *setting, int rank);
/* Adds it to `*taken`, and refuses one that is there already. */
int lw_read_new_axis(const Form *form, const Setting *setting, int rank, uint32_t *taken);
/* None gives all. */
uint32_t lw_read_axes(const Form *form, const Setting *setting, int rank);
int64_t lw_read_shift(const Form *form, const Setting *setting);

/* The rest read the form's own settings. These two give a map into its first array. */
const IndexMap *lw_read_subscript(const Form *form);
/* An axis and three bounds. With no axis, the array is flat. */
const IndexMap *lw_read_slice(const Form *form);
/* One length may be -1, if `total` is not negative. */
View lw_read_shape(const Form *form, int64_t total);
/* Of the padding before (0) or after (1) an axis. The widths broadcast to a pair for each axis. */
int64_t lw_read_width(const Form *form, int axis, size_t side);

/* ---- forms.c ---- */

static inline IndexMap *lw_whole_map(const Form *form, const Item *item) {
    return lw_broadcasting_map(form->arena, &item->view, &item->view);
}

static inline Item *lw_view_through(const Form *form, Item *item, const IndexMap *map) {
    return lw_view_item(form->items, form->node, item, map);
}

/* `count` elements along one axis. */
Item *lw_run_along(const Form *form, Item *item, int axis, int64_t first, int64_t count,
                   int64_t step);
/* `part` within the box, and `rest` elsewhere. */
Item *lw_overlay(const Form *form, const View *shape, Item *part, const IndexMap *box, Item *rest);

typedef struct Run {
    int64_t first, count, step;
} Run;

/* The run of an array's own elements that starts at this index of its padded axis. */
Run lw_padding_at(const char *mode, int64_t length, int64_t index);

#endif
