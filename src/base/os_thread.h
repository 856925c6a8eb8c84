/* Threads, and a place for them to sleep. One file for each system implements it. */
#ifndef LW_BASE_OS_THREAD_H
#define LW_BASE_OS_THREAD_H

#include <stdbool.h>
#include <stdint.h>

/* The thread takes no signals, and nobody waits for its end. False if the system refuses. */
bool lw_os_start_thread(void *(*work)(void *unused));

/* From now on, a forked child calls `reset`. False if the system refuses. */
bool lw_os_on_fork(void (*reset)(void));

/* One lock for the whole process, under which GPU drivers start. */
void lw_os_lock_drivers(void);
void lw_os_unlock_drivers(void);

/* The process has two, and each is a lock and a condition variable. */
typedef enum OsMonitor { MONITOR_OF_WORKERS, MONITOR_OF_OWNER, MONITOR_COUNT } OsMonitor;

/* For a forked child, where a thread that is gone may have held it. */
void lw_os_reset_monitor(OsMonitor monitor);
void lw_os_sleep_until(OsMonitor monitor, bool (*is_ready)(void));
/* Makes up to `count` sleepers test their condition again. */
void lw_os_wake(OsMonitor monitor, int count);

/* A clock that never goes back. */
int64_t lw_os_nanoseconds(void);

#endif
