/* What a NODE_ARRANGE does with its arrays. plan/views/forms.h gives each form its meaning. */
#ifndef LW_LANG_ARRANGEMENT_H
#define LW_LANG_ARRANGEMENT_H

#include <stddef.h>
#include <stdint.h>

#define LW_ARRANGEMENT_FORMS(FORM)                                                                 \
    FORM(subscript)                                                                                \
    FORM(assigned)                                                                                 \
    FORM(slice)                                                                                    \
    FORM(transpose)                                                                                \
    FORM(swapaxes)                                                                                 \
    FORM(flip)                                                                                     \
    FORM(expand_dims)                                                                              \
    FORM(reshape)                                                                                  \
    FORM(reshape_like)                                                                             \
    FORM(broadcast_to)                                                                             \
    FORM(zeros_like)                                                                               \
    FORM(sum_to)                                                                                   \
    FORM(concatenate)                                                                              \
    FORM(stack)                                                                                    \
    FORM(roll)                                                                                     \
    FORM(pad)                                                                                      \
    FORM(line_up)                                                                                  \
    FORM(label_rows)                                                                               \
    FORM(take)                                                                                     \
    FORM(take_along_axis)                                                                          \
    FORM(unsubscript)                                                                              \
    FORM(unslice)                                                                                  \
    FORM(untranspose)                                                                              \
    FORM(unpad)                                                                                    \
    FORM(one_a_row)

#define ENUMERATOR(name) FORM_##name,
enum { LW_ARRANGEMENT_FORMS(ENUMERATOR) };
#undef ENUMERATOR

typedef enum SettingKind {
    SETTING_NONE,
    SETTING_INTEGER,
    SETTING_ARGUMENT, /* an integer that the host computes: `integer` numbers the node's argument */
    SETTING_NAME,
    SETTING_TUPLE
} SettingKind;

/* An argument that is no array, such as an axis or a shape. In a subscript, a slice is the tuple
 * (":", start, stop, step), and the ellipsis is the name "...". */
typedef struct Setting {
    SettingKind kind;
    int64_t integer;
    const char *name;
    const struct Setting *items;
    size_t count;
} Setting;

typedef struct Arrangement {
    size_t form;        /* its place in LW_ARRANGEMENT_FORMS */
    size_t array_count; /* they are the node's first arguments */
    const Setting *settings;
} Arrangement;

#endif
