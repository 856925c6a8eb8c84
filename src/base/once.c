#include "base/once.h"

typedef struct Built {
    const void *result;
    Arena memory;
} Built;

/* Most builds are small, so each goes on in the memory that an earlier one left. Builds nest and
 * race, so there are several such places. */
enum { SPARE_COUNT = 4 };
static _Atomic(Built *) spares[SPARE_COUNT];

static Built *take_spare(void) {
    Built *spare = NULL;
    for (size_t i = 0; i < SPARE_COUNT && !spare; i++) {
        spare = atomic_exchange(&spares[i], NULL);
    }
    return spare;
}

static void leave_spare(Built *spare) {
    for (size_t i = 0; i < SPARE_COUNT && spare; i++) {
        spare = atomic_exchange(&spares[i], spare);
    }
}

typedef struct Job {
    Build *build;
    const void *context;
    Built *built;
} Job;

static void run(Arena *arena, void *context) {
    Job *job = context;
    job->built = lw_arena_allocate(arena, 1, sizeof *job->built);
    job->built->result = job->build(arena, job->context);
}

const void *lw_once(Arena *caller, Once *once, Build *build, const void *context) {
    Built *winner = atomic_load(&once->built);
    if (winner) {
        return winner->result;
    }
    Built *spare = take_spare();
    const Arena earlier = spare ? spare->memory : (Arena){0};
    Arena arena = earlier;
    Job job = {build, context, NULL};
    lw_status status = lw_try(&arena, run, &job);
    if (status == LW_OK) {
        job.built->memory = arena;
        if (atomic_compare_exchange_strong(&once->built, &winner, job.built)) {
            leave_spare(job.built);
            return job.built->result;
        }
    }
    lw_arena_rewind(&arena, earlier);
    leave_spare(spare);
    if (status != LW_OK) {
        lw_rethrow(caller, status);
    }
    return winner->result;
}
