#include "base/os_thread.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

typedef struct Monitor {
    pthread_mutex_t lock;
    pthread_cond_t changed;
} Monitor;

static Monitor monitors[MONITOR_COUNT] = {{PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER},
                                          {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER}};

bool lw_os_start_thread(void *(*work)(void *unused)) {
    /* A thread inherits its mask. A blocked fault would kill, and miss the host's handler. */
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigset_t saved;
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    pthread_t thread;
    bool has_started = pthread_create(&thread, NULL, work, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (has_started) {
        pthread_detach(thread);
    }
    return has_started;
}

bool lw_os_on_fork(void (*reset)(void)) {
    return pthread_atfork(NULL, NULL, reset) == 0;
}

static pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;

void lw_os_lock_drivers(void) {
    pthread_mutex_lock(&driver_lock);
}

void lw_os_unlock_drivers(void) {
    pthread_mutex_unlock(&driver_lock);
}

void lw_os_reset_monitor(OsMonitor monitor) {
    monitors[monitor] = (Monitor){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

void lw_os_sleep_until(OsMonitor monitor, bool (*is_ready)(void)) {
    pthread_mutex_lock(&monitors[monitor].lock);
    while (!is_ready()) {
        pthread_cond_wait(&monitors[monitor].changed, &monitors[monitor].lock);
    }
    pthread_mutex_unlock(&monitors[monitor].lock);
}

void lw_os_wake(OsMonitor monitor, int count) {
    /* Once the lock has been free, a sleeper either is waiting or will see the change. */
    pthread_mutex_lock(&monitors[monitor].lock);
    pthread_mutex_unlock(&monitors[monitor].lock);
    for (int i = 0; i < count; i++) {
        pthread_cond_signal(&monitors[monitor].changed);
    }
}

int64_t lw_os_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
