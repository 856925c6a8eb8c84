/* After each of its operators, PyTorch's threads spin for some milliseconds, waiting for the next.
 * Threads of ours would have to share the cores with them. So they are given the work instead.
 *
 * The OpenMP libraries of GCC, LLVM and Intel all have GCC's entry point for a parallel region. */
#include "openmp.h"

#include <stdio.h>
#include <stdlib.h>
#ifndef _WIN32
#include <pthread.h>
#endif

static void (*run_region)(void (*body)(void *), void *argument, unsigned threads, unsigned flags);
static PyObject *count_torch_threads;
static bool is_forked;

typedef struct Region {
    void (*task)(void *argument, int index);
    void *argument;
    int count;
    atomic_int next;
} Region;

static void take_tasks(void *argument) {
    Region *region = argument;
    for (int index; (index = atomic_fetch_add(&region->next, 1)) < region->count;) {
        region->task(region->argument, index);
    }
}

/* It asks for the whole team, however few the tasks: GCC's library ends any threads left out. */
static void run_tasks(void *Py_UNUSED(context), void (*task)(void *, int), void *argument,
                      int count) {
    Region region = {task, argument, count, 0};
    run_region(take_tasks, &region, 0, 0);
}

static void note_fork(void) {
    is_forked = true;
}

/* A child may import this module after its fork. Linux keeps a flag, PF_FORKNOEXEC, in the ninth
 * field of this file. */
static bool is_forked_already(void) {
    enum { FORKED_WITHOUT_EXEC = 0x40, FIELDS_AFTER_NAME = 7 };
    char text[256] = "";
    FILE *file = fopen("/proc/self/stat", "r");
    if (!file) {
        return false;
    }
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    const char *field = strrchr(text, ')');
    for (int i = 0; field && i < FIELDS_AFTER_NAME; i++) {
        field = strchr(field + 1, ' ');
    }
    return field && (strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC);
}

bool start_openmp(void) {
    is_forked = is_forked_already();
#ifndef _WIN32
    if (pthread_atfork(NULL, NULL, note_fork) != 0) {
        PyErr_NoMemory();
        return false;
    }
#endif
    return true;
}

void set_openmp(void *entry, PyObject *count_threads) {
    run_region = entry;
    count_torch_threads = count_threads;
}

bool join_openmp(void) {
    static const lw_scheduler scheduler = {.size = sizeof scheduler, .run = run_tasks};
    if (!run_region) {
        return true;
    }
    /* On a thread that is new to PyTorch, this also tells OpenMP the user's count. */
    PyObject *number = PyObject_CallNoArgs(count_torch_threads);
    long count = number ? PyLong_AsLong(number) : -1;
    Py_XDECREF(number);
    /* A forked child has none of the team's threads, and GCC's library would wait for them. */
    bool may_hang = is_forked && count > 1;
    return count >= 0 && (may_hang || check_status(lw_set_thread_scheduler(&scheduler)));
}

void leave_openmp(void) {
    lw_set_thread_scheduler(NULL);
}
