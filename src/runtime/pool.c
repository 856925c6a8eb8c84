/* One caller at a time owns the pool. It offers tickets, works, and withdraws the tickets that
 * nobody took, so it never waits for a thread to wake. Other callers meanwhile work alone. */
#include "runtime/pool.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/integers.h"
#include "base/os.h"
#include "runtime/interrupt.h"

enum {
    MAX_THREADS = 1024,
    SPIN_NANOSECONDS = 50000, /* about as long as waking a thread takes */
    /* The work for each thread that repays waking it. Light kernels break even at about 40 us. */
    WAKING_NANOSECONDS = 50000
};

typedef struct Waiters {
    OsMonitor monitor;
    atomic_int sleeping;
} Waiters;

static struct {
    atomic_bool is_owned;
    int worker_count;
    ThreadTask *task;
    void *argument;
    atomic_int tickets;    /* a worker takes the highest, which is its task's index */
    atomic_int unfinished; /* tickets that are on offer or being worked on */
    Waiters workers, owner;
} pool = {.workers.monitor = MONITOR_OF_WORKERS, .owner.monitor = MONITOR_OF_OWNER};

static atomic_int thread_count; /* 0 until it is needed or set */
static lw_scheduler process_scheduler;
static _Thread_local lw_scheduler thread_scheduler;

static int default_thread_count(void) {
    const char *setting = getenv("LANEWISE_THREADS");
    char *end = NULL;
    long count = setting ? strtol(setting, &end, 10) : 0;
    if (count < 1 || *end != '\0') {
        count = lw_os_core_count();
    }
    return count < MAX_THREADS ? (int)count : MAX_THREADS;
}

int lw_thread_setting(void) {
    return atomic_load(&thread_count);
}

int lw_threads(void) {
    int count = atomic_load(&thread_count);
    if (count != 0) {
        return count;
    }
    int fallback = default_thread_count();
    return atomic_compare_exchange_strong(&thread_count, &count, fallback) ? fallback : count;
}

lw_status lw_set_threads(int count) {
    if (count < 0 || count > MAX_THREADS) {
        return lw_fail(LW_ERROR_VALUE,
                       "the thread count must be from 1 to %d, or 0 for the default, not %d",
                       MAX_THREADS, count);
    }
    atomic_store(&thread_count, count);
    return LW_OK;
}

static lw_status set_scheduler(lw_scheduler *setting, const lw_scheduler *scheduler) {
    if (scheduler &&
        lw_check_struct_size("lw_scheduler", scheduler->size, sizeof *setting) != LW_OK) {
        return LW_ERROR_VALUE;
    }
    if (scheduler && !scheduler->run) {
        return lw_fail(LW_ERROR_VALUE, "a scheduler needs run set");
    }
    *setting = scheduler ? *scheduler : (lw_scheduler){0};
    return LW_OK;
}

lw_status lw_set_scheduler(const lw_scheduler *scheduler) {
    return set_scheduler(&process_scheduler, scheduler);
}

lw_status lw_set_thread_scheduler(const lw_scheduler *scheduler) {
    return set_scheduler(&thread_scheduler, scheduler);
}

/* It does not yield: on a busy machine that gives away a whole time slice. */
static void wait_until(Waiters *waiters, bool (*is_ready)(void)) {
    int64_t deadline = lw_os_nanoseconds() + SPIN_NANOSECONDS;
    while (!is_ready()) {
        if (lw_os_nanoseconds() >= deadline) {
            atomic_fetch_add(&waiters->sleeping, 1);
            lw_os_sleep_until(waiters->monitor, is_ready);
            atomic_fetch_sub(&waiters->sleeping, 1);
            return;
        }
    }
}

/* Of `total` waiters, makes sure that `wanted` are awake. */
static void wake(Waiters *waiters, int wanted, int total) {
    int awake = total - atomic_load(&waiters->sleeping);
    if (awake < wanted) {
        lw_os_wake(waiters->monitor, wanted - awake);
    }
}

static bool has_tickets(void) {
    return atomic_load(&pool.tickets) > 0;
}

static bool has_finished(void) {
    return atomic_load(&pool.unfinished) == 0;
}

static void *work(void *unused) {
    for (;;) {
        wait_until(&pool.workers, has_tickets);
        int ticket = atomic_load(&pool.tickets);
        if (ticket > 0 && atomic_compare_exchange_strong(&pool.tickets, &ticket, ticket - 1)) {
            pool.task(pool.argument, ticket);
            if (atomic_fetch_sub(&pool.unfinished, 1) == 1) {
                wake(&pool.owner, 1, 1);
            }
        }
    }
    return unused;
}

static void reset_waiters(Waiters *waiters) {
    lw_os_reset_monitor(waiters->monitor);
    atomic_store(&waiters->sleeping, 0);
}

static void reset_after_fork(void) {
    pool.worker_count = 0;
    atomic_store(&pool.tickets, 0);
    reset_waiters(&pool.workers);
    reset_waiters(&pool.owner);
    atomic_store(&pool.is_owned, false);
}

/* Threads that race here each register the handler, which is harmless. */
static bool take_ownership(void) {
    static atomic_bool survives_fork;
    if (!atomic_load(&survives_fork)) {
        if (!lw_os_on_fork(reset_after_fork)) {
            return false;
        }
        atomic_store(&survives_fork, true);
    }
    return !atomic_exchange(&pool.is_owned, true);
}

/* Gives how many of them there are: the system may refuse some. */
static int start_workers(int wanted) {
    while (pool.worker_count < wanted && lw_os_start_thread(work)) {
        pool.worker_count++;
    }
    return pool.worker_count < wanted ? pool.worker_count : wanted;
}

static void run_on_pool(ThreadTask *task, void *argument, int count) {
    int tickets = start_workers(count - 1);
    pool.task = task;
    pool.argument = argument;
    atomic_store(&pool.unfinished, tickets);
    atomic_store(&pool.tickets, tickets);
    wake(&pool.workers, tickets, pool.worker_count);
    task(argument, 0);
    atomic_fetch_sub(&pool.unfinished, atomic_exchange(&pool.tickets, 0));
    wait_until(&pool.owner, has_finished);
}

void lw_run_tasks(ThreadTask *task, void *argument, int count) {
    const lw_scheduler *scheduler = thread_scheduler.run ? &thread_scheduler : &process_scheduler;
    if (scheduler->run) {
        scheduler->run(scheduler->context, task, argument, count);
    } else if (take_ownership()) {
        run_on_pool(task, argument, count);
        atomic_store(&pool.is_owned, false);
    } else {
        task(argument, 0);
    }
}

/* ---- Ranges ---- */

typedef struct SharedRange {
    RangeTask *task;
    void *argument;
    int64_t end, chunk;
    int threads;
    _Atomic int64_t next;
} SharedRange;

/* Chunks shrink with the work that is left. Long ones keep threads out of each other's pages, and
 * short ones let them finish together. */
static void take_chunks(void *argument, int index) {
    SharedRange *range = argument;
    int64_t begin = atomic_load(&range->next);
    while (begin < range->end) {
        int64_t left = range->end - begin;
        int64_t chunks = left / range->chunk / range->threads / CHUNKS_PER_THREAD;
        int64_t end = begin + lw_min(lw_max(chunks, 1) * range->chunk, left);
        if (atomic_compare_exchange_strong(&range->next, &begin, end)) {
            range->task(range->argument, index, begin, end);
            begin = end;
        }
    }
}

static void share_slice(void *argument, int64_t begin, int64_t end) {
    SharedRange *range = argument;
    if (range->threads == 1) {
        range->task(range->argument, 0, begin, end);
        return;
    }
    range->end = end;
    atomic_store(&range->next, begin);
    lw_run_tasks(take_chunks, range, range->threads);
}

/* This thread's latest calls, so close together that a worker would not have slept between. */
static _Thread_local struct {
    int64_t nanoseconds; /* their guesses, added up */
    int64_t end;         /* by the clock */
} streak;

/* A call that would not repay waking a thread still gains from one that is awake. So a streak of
 * such calls wakes threads as one long call would. */
static int join_streak(int threads, int64_t nanoseconds) {
    const int64_t enough = (int64_t)MAX_THREADS * WAKING_NANOSECONDS;
    bool has_paused = lw_os_nanoseconds() - streak.end >= SPIN_NANOSECONDS;
    int64_t earlier = has_paused ? 0 : streak.nanoseconds;
    streak.nanoseconds = nanoseconds < enough - earlier ? earlier + nanoseconds : enough;
    int repaid = (int)(streak.nanoseconds / WAKING_NANOSECONDS);
    return repaid < 1 ? 1 : repaid < threads ? repaid : threads;
}

void lw_share_range(RangeTask *task, void *argument, int64_t length, int64_t chunk, int threads,
                    int64_t nanoseconds) {
    SharedRange range = {.task = task,
                         .argument = argument,
                         .chunk = chunk,
                         .threads = threads > 1 ? join_streak(threads, nanoseconds) : 1};
    lw_run_in_slices(share_slice, &range, length, chunk * range.threads,
                     nanoseconds / range.threads);
    if (threads > 1) {
        streak.end = lw_os_nanoseconds();
    }
}
