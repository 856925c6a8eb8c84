/* A long task runs in slices, and the host is asked between them whether to stop. No thread works
 * for the call then, so the host may do anything, even call the library.
 *
 * The first slice is sized from a guess at the task's time. Slices then grow until each takes a
 * good part of the time between two questions. */
#include "runtime/interrupt.h"

#include "base/integers.h"
#include "base/os.h"

enum {
    FIRST_SLICE_NANOSECONDS = 5000000, /* a shorter call never reads the clock */
    SLICE_GROWTH = 4,
    ASKING_NANOSECONDS = 50000000
};

static _Thread_local Watch *current;

void lw_set_watch(Watch *watch) {
    current = watch;
}

static void run_watched(Watch *watch, SliceTask *task, void *argument, int64_t length,
                        int64_t slice) {
    int64_t start = lw_os_nanoseconds();
    watch->asked = watch->asked ? watch->asked : start;
    for (int64_t begin = 0; begin < length && !watch->has_stopped;) {
        int64_t end = begin + lw_min(slice, length - begin);
        task(argument, begin, end);
        begin = end;
        int64_t now = lw_os_nanoseconds();
        if ((now - start) * SLICE_GROWTH < ASKING_NANOSECONDS && slice < length / SLICE_GROWTH) {
            slice *= SLICE_GROWTH;
        }
        if (now - watch->asked >= ASKING_NANOSECONDS) {
            watch->has_stopped = watch->should_stop(watch->context);
            now = watch->asked = lw_os_nanoseconds();
        }
        start = now;
    }
}

static int64_t first_slice(int64_t length, int64_t unit, int64_t nanoseconds) {
    int64_t slices = nanoseconds / FIRST_SLICE_NANOSECONDS + 1;
    return slices == 1 ? length : (length / slices / unit + 1) * unit;
}

void lw_run_in_slices(SliceTask *task, void *argument, int64_t length, int64_t unit,
                      int64_t nanoseconds) {
    Watch *watch = current;
    if (watch && watch->has_stopped) {
        return;
    }
    /* The host's scheduler or should_stop may make other calls on this thread. */
    current = NULL;
    if (!watch) {
        task(argument, 0, length);
    } else if (nanoseconds < FIRST_SLICE_NANOSECONDS - watch->unclocked) {
        watch->unclocked += nanoseconds;
        task(argument, 0, length);
    } else {
        watch->unclocked = 0;
        run_watched(watch, task, argument, length, first_slice(length, unit, nanoseconds));
    }
    current = watch;
}
