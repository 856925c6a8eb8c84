/* Arrays as text. */
#ifndef LW_CLI_PRINT_H
#define LW_CLI_PRINT_H

#include "stored.h"

/* Prints nested lists with a row on each line. Floats get the fewest digits that identify them in
 * their own type. The array is in C order. */
bool print_array(const Stored *array);

#endif
