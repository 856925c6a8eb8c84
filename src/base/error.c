#include "base/error.h"

#include <stdio.h>

static _Thread_local char message[1024];

const char *lw_error_message(void) {
    return message;
}

lw_status lw_fail_with_list(lw_status status, const char *format, va_list arguments) {
    vsnprintf(message, sizeof message, format, arguments);
    return status;
}

lw_status lw_fail(lw_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    lw_fail_with_list(status, format, arguments);
    va_end(arguments);
    return status;
}

lw_status lw_check_struct_size(const char *type, size_t given, size_t known) {
    if (given == known) {
        return LW_OK;
    }
    return lw_fail(LW_ERROR_VALUE, "set the size of %s to its sizeof, %zu, not %zu%s", type, known,
                   given,
                   given > known ? "; is the header newer than Lanewise " LW_VERSION "?" : "");
}
