#include "base/spares.h"

#include <stddef.h>

void *lw_take_spare(Spares *spares) {
    void *item = NULL;
    for (size_t i = 0; i < MOST_SPARES && !item; i++) {
        if (atomic_load_explicit(&spares->items[i], memory_order_relaxed)) {
            item = atomic_exchange(&spares->items[i], NULL);
        }
    }
    return item;
}

bool lw_leave_spare(Spares *spares, void *item) {
    for (size_t i = 0; i < MOST_SPARES; i++) {
        void *empty = NULL;
        if (!atomic_load_explicit(&spares->items[i], memory_order_relaxed) &&
            atomic_compare_exchange_strong(&spares->items[i], &empty, item)) {
            return true;
        }
    }
    return false;
}
