/* Stands in for libFuzzer under any compiler. It gives the target each file that is named, with
 * some changed copies of it, and then random bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "testing.h"

enum { MAX_BYTES = 1 << 16, CHANGED_COPIES = 10, RANDOM_INPUTS = 400, RANDOM_BYTES = 200 };

/* The copy ends where its block does, for AddressSanitizer. */
static void try_bytes(const uint8_t *bytes, size_t size) {
    uint8_t *copy = malloc(size);
    require(copy, "the test has its memory", "");
    LLVMFuzzerTestOneInput(memcpy(copy, bytes, size), size);
    free(copy);
}

static void try_file(const char *path) {
    static uint8_t bytes[MAX_BYTES];
    FILE *file = fopen(path, "rb");
    require(file, "the seed can be opened", path);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    require(size > 0, "the seed has bytes", path);
    try_bytes(bytes, size);
    uint64_t seed = size;
    for (int i = 0; i < CHANGED_COPIES; i++) {
        size_t place = random_below(&seed, size);
        uint8_t original = bytes[place];
        bytes[place] = bytes[random_below(&seed, size)];
        try_bytes(bytes, size - (size > 1 && i % 2));
        bytes[place] = original;
    }
}

static void try_random_bytes(void) {
    uint64_t seed = 0;
    for (int i = 0; i < RANDOM_INPUTS; i++) {
        uint8_t bytes[RANDOM_BYTES];
        for (size_t place = 0; place < sizeof bytes; place++) {
            bytes[place] = (uint8_t)random_bits(&seed);
        }
        try_bytes(bytes, sizeof bytes);
    }
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        try_file(argv[i]);
    }
    try_random_bytes();
    return 0;
}
