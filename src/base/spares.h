/* Things that are dear to make, which threads leave for each other without a lock. */
#ifndef LW_BASE_SPARES_H
#define LW_BASE_SPARES_H

#include <stdatomic.h>
#include <stdbool.h>

enum { MOST_SPARES = 64 };

/* All zeros is none. */
typedef struct Spares {
    _Atomic(void *) items[MOST_SPARES];
} Spares;

/* NULL if there is none. */
void *lw_take_spare(Spares *spares);
/* False if there is no room for it. */
bool lw_leave_spare(Spares *spares, void *item);

#endif
