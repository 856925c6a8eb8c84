/* A hash table in an arena, from byte strings to pointers. */
#ifndef LW_BASE_MAP_H
#define LW_BASE_MAP_H

#include "base/arena.h"

/* All zeros is an empty map. */
typedef struct Map {
    struct MapEntry *entries;
    size_t count;
    size_t capacity;
} Map;

/* NULL if the key is absent. */
void *lw_map_find(const Map *map, const void *key, size_t length);
/* Adds a key that is absent. The map does not copy it. */
void lw_map_add(Arena *arena, Map *map, const void *key, size_t length, void *value);
/* Makes room for `count` keys in all, which saves growing in steps. */
void lw_map_reserve(Arena *arena, Map *map, size_t count);

#endif
