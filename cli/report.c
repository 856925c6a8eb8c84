#include "report.h"

#include "progress.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_FAILED = 1, EXIT_MISUSED = 2 };

static int latest_code;

static void report(int code, const char *format, va_list arguments) {
    hide_progress();
    fputs("lanewise: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    latest_code = code;
}

bool fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(EXIT_FAILED, format, arguments);
    va_end(arguments);
    return false;
}

bool misuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(EXIT_MISUSED, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_system(const char *verb, const char *path) {
    return fail("cannot %s %s: %s", verb, path, strerror(errno));
}

bool check(lw_status status) {
    if (status == LW_ERROR_SYNTAX) {
        return misuse("%s", lw_error_message());
    }
    return status == LW_OK || fail("%s", lw_error_message());
}

void *allocate(size_t count, size_t size) {
    void *block = calloc(count ? count : 1, size);
    if (!block) {
        fail("out of memory");
    }
    return block;
}

int exit_code(void) {
    return latest_code;
}
