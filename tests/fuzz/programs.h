/* Programs over the whole function library, written from a fuzzer's choices. */
#ifndef LW_TESTS_FUZZ_PROGRAMS_H
#define LW_TESTS_FUZZ_PROGRAMS_H

#include "fuzz.h"

enum { MAX_CHOSEN_INPUTS = 4, MAX_CHOSEN_OUTPUTS = 3 };

typedef struct ChosenProgram {
    char text[4096];
    int input_count;
    int output_count;
    int value_count; /* v0, v1 and so on: the inputs, and then one for each statement */
    bool reduces;
} ChosenProgram;

/* The syntax is always right, and the types often are. */
void choose_program(Choices *choices, ChosenProgram *program);

#endif
