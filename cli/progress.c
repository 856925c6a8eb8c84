#include "progress.h"

#include "files.h"

#include <string.h>

static char shown[64];

/* It writes spaces, since not every terminal has a code to erase. */
static void show_line(const char *line) {
    if (strcmp(line, shown) != 0) {
        fprintf(stderr, "\r%-*s\r", (int)strlen(shown), line);
        fflush(stderr);
        snprintf(shown, sizeof shown, "%s", line);
    }
}

void show_progress(const char *activity, double fraction) {
    if (is_terminal(stderr)) {
        char line[sizeof shown];
        snprintf(line, sizeof line, "%s %3d%%", activity, (int)(100 * fraction));
        show_line(line);
    }
}

void hide_progress(void) {
    show_line("");
}
