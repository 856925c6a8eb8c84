/* The calling thread's error message. */
#ifndef LW_BASE_ERROR_H
#define LW_BASE_ERROR_H

#include <lanewise/lanewise.h>
#include <stdarg.h>

#if defined(__MINGW32__) && !defined(__clang__)
#define LW_PRINTF(format_index)                                                                    \
    __attribute__((format(gnu_printf, format_index, (format_index) + 1)))
#elif defined(__GNUC__)
#define LW_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#else
#define LW_PRINTF(format_index)
#endif

/* Sets the message and returns `status`. No argument may point into the current message. */
LW_PRINTF(2) lw_status lw_fail(lw_status status, const char *format, ...);
lw_status lw_fail_with_list(lw_status status, const char *format, va_list arguments);

/* Checks the `size` that starts a caller's struct. A larger one has fields that we would ignore. */
lw_status lw_check_struct_size(const char *type, size_t given, size_t known);

#endif
