#include "base/memory.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/error.h"

static lw_allocator host;
static atomic_bool has_allocated;

lw_status lw_set_allocator(const lw_allocator *allocator) {
    if (allocator && lw_check_struct_size("lw_allocator", allocator->size, sizeof host) != LW_OK) {
        return LW_ERROR_VALUE;
    }
    if (!allocator || !allocator->allocate || !allocator->release) {
        return lw_fail(LW_ERROR_VALUE, "an allocator needs allocate and release set");
    }
    if (atomic_load(&has_allocated)) {
        return lw_fail(LW_ERROR_VALUE, "set the allocator before any other call of the library");
    }
    host = *allocator;
    return LW_OK;
}

void *lw_allocate(size_t bytes) {
    atomic_store_explicit(&has_allocated, true, memory_order_relaxed);
    size_t asked = bytes ? bytes : 1;
    void *block = host.allocate ? host.allocate(host.context, asked) : malloc(asked);
    if (!block) {
        lw_fail(LW_ERROR_MEMORY, "out of memory: could not allocate %zu bytes", bytes);
    }
    return block;
}

void lw_release(void *block) {
    if (!host.release) {
        free(block);
    } else if (block) {
        host.release(host.context, block);
    }
}
