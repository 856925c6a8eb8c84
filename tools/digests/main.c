/* Checks every strict function against its stored bits. See docs/measurements/accuracy.md. */
#include "inputs.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ARGUMENTS = 3,
    BATCH = 32, /* outputs of one kernel, since a GPU driver is slow to compile each */
    CALL_SIZE = 64,
    LINE_SIZE = 128,
    USAGE_STATUS = 2
};

static const char USAGE[] = "usage: digests [--device DEVICE] [--write] [FILE]\n"
                            "Checks a back end against the stored digests, or rewrites them.\n";

static _Noreturn void stop(const char *subject, const char *why) {
    fprintf(stderr, "digests: %s: %s\n", subject, why);
    exit(EXIT_FAILURE);
}

/* ---- Lists of digests ---- */

typedef struct Digest {
    char name[LINE_SIZE]; /* "float32 exp(x)" */
    uint64_t hash;
} Digest;

typedef struct List {
    Digest *items;
    size_t count;
} List;

static Digest *append(List *list) {
    list->items = realloc(list->items, (list->count + 1) * sizeof *list->items);
    if (!list->items) {
        stop("memory", "there is not enough");
    }
    return &list->items[list->count++];
}

static const Digest *find(const List *list, const char *name) {
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i].name, name) == 0) {
            return &list->items[i];
        }
    }
    return NULL;
}

static void read_list(const char *path, List *list) {
    FILE *file = fopen(path, "r");
    if (!file) {
        stop(path, "cannot be read");
    }
    char line[LINE_SIZE];
    while (fgets(line, sizeof line, file)) {
        char *name = NULL;
        Digest *digest = append(list);
        digest->hash = strtoull(line, &name, 16);
        if (name != line + 16 || *name++ != ' ') {
            stop(path, "a line does not start with 16 hexadecimal digits and a space");
        }
        snprintf(digest->name, LINE_SIZE, "%.*s", (int)strcspn(name, "\r\n"), name);
    }
    fclose(file);
}

static void write_list(const char *path, const List *list) {
    FILE *file = fopen(path, "wb");
    for (size_t i = 0; file && i < list->count; i++) {
        fprintf(file, "%016" PRIx64 " %s\n", list->items[i].hash, list->items[i].name);
    }
    if (!file || ferror(file) || fclose(file) != 0) {
        stop(path, "cannot be written");
    }
    printf("wrote %zu digests to %s\n", list->count, path);
}

static int count_differences(const List *computed, const List *stored) {
    int count = 0;
    for (size_t i = 0; i < computed->count; i++) {
        const Digest *wanted = find(stored, computed->items[i].name);
        if (!wanted || wanted->hash != computed->items[i].hash) {
            printf("FAIL %s: %s\n", computed->items[i].name,
                   wanted ? "the bits differ" : "no digest is stored");
            count++;
        }
    }
    for (size_t i = 0; i < stored->count; i++) {
        if (!find(computed, stored->items[i].name)) {
            printf("FAIL %s: it is stored, but the library lacks it\n", stored->items[i].name);
            count++;
        }
    }
    return count;
}

/* ---- Batches of calls ---- */

typedef struct Batch {
    lw_options options;
    lw_dtype dtype;
    List *digests;
    size_t count;
    char calls[BATCH][CALL_SIZE];
    Column inputs[ARGUMENTS + 1]; /* the last is a condition */
    Column outputs[BATCH];
} Batch;

static lw_array view(Column *column, lw_dtype dtype) {
    static const int64_t length = LENGTH;
    return (lw_array){.data = column, .dtype = dtype, .rank = 1, .shape = &length};
}

static void run_source(Batch *batch, const char *source, lw_layout *layouts) {
    lw_array inputs[ARGUMENTS + 1];
    for (int i = 0; i <= ARGUMENTS; i++) {
        inputs[i] = view(&batch->inputs[i], i < ARGUMENTS ? batch->dtype : LW_BOOL);
    }
    lw_kernel *kernel = NULL;
    lw_array outputs[BATCH];
    if (lw_compile(source, &batch->options, &kernel) != LW_OK ||
        lw_infer(kernel, inputs, ARGUMENTS + 1, layouts, batch->count) != LW_OK) {
        stop(lw_dtype_name(batch->dtype), lw_error_message());
    }
    for (size_t i = 0; i < batch->count; i++) {
        outputs[i] = (lw_array){.data = &batch->outputs[i],
                                .dtype = layouts[i].dtype,
                                .rank = layouts[i].rank,
                                .shape = layouts[i].shape};
        memset(&batch->outputs[i], 0xa5, sizeof(Column)); /* so that a skipped store shows */
    }
    if (lw_run(kernel, inputs, ARGUMENTS + 1, outputs, batch->count) != LW_OK) {
        stop(lw_dtype_name(batch->dtype), lw_error_message());
    }
    lw_kernel_free(kernel);
}

static void run_batch(Batch *batch) {
    char source[(BATCH + 1) * (CALL_SIZE + 2)] = "def main(x, y, z, condition):\n    return ";
    for (size_t i = 0; i < batch->count; i++) {
        size_t length = strlen(source);
        snprintf(source + length, sizeof source - length, "%s%s", i ? ", " : "", batch->calls[i]);
    }
    lw_layout layouts[BATCH];
    run_source(batch, source, layouts);
    for (size_t i = 0; i < batch->count; i++) {
        Digest *digest = append(batch->digests);
        snprintf(digest->name, LINE_SIZE, "%s %s", lw_dtype_name(batch->dtype), batch->calls[i]);
        digest->hash = hash_column(layouts[i].dtype, &batch->outputs[i]);
    }
    batch->count = 0;
}

static void add_call(Batch *batch, const char *name, const char *arguments) {
    if (batch->count == BATCH) {
        run_batch(batch);
    }
    snprintf(batch->calls[batch->count++], CALL_SIZE, "%s(%s)", name, arguments);
}

static bool is_complex(lw_dtype dtype) {
    return dtype == LW_COMPLEX64 || dtype == LW_COMPLEX128;
}

static int count_of(const char *text, char letter) {
    int count = 0;
    for (; *text; text++) {
        count += *text == letter;
    }
    return count;
}

/* These are short products. Only the first suits an integer. */
static void add_literal_powers(Batch *batch) {
    static const char *const lists[] = {"x, 7", "x, -6", "x, 0.5", "x, 3.5", "x, -1.5"};
    bool is_inexact = is_complex(batch->dtype) || strstr(lw_dtype_name(batch->dtype), "float");
    for (size_t i = 0; i < (is_inexact ? sizeof lists / sizeof *lists : 1); i++) {
        add_call(batch, "pow", lists[i]);
    }
}

/* A function with defaults is called without them too, and only so if it has many. */
static void add_function(Batch *batch, const lw_function *function) {
    static const char *const lists[ARGUMENTS + 1] = {"", "x", "x, y", "x, y, z"};
    int count = count_of(function->parameters, ',') + 1;
    int required = count - count_of(function->parameters, '=');
    if (required > ARGUMENTS) {
        stop(function->name, "it has more parameters than this tool has inputs");
    }
    count = count > ARGUMENTS ? required : count;
    if (strcmp(function->name, "where") == 0) {
        add_call(batch, function->name, "condition, x, y");
    } else if (strcmp(function->name, "soft_threshold") == 0 && is_complex(batch->dtype)) {
        add_call(batch, function->name, "x, real(y)");
    } else if (strcmp(function->name, "ldexp") == 0) {
        add_call(batch, function->name, "x, int32(y)");
    } else if (strstr(function->parameters, "dtype=")) {
        bool gives_bits = strstr(function->parameters, "dtype=uint");
        add_call(batch, function->name, gives_bits ? "x, y, uint64" : "x, y, float64");
    } else {
        add_call(batch, function->name, lists[count]);
    }
    if (required > 0 && required < count) {
        add_call(batch, function->name, lists[required]);
    }
    if (strcmp(function->name, "pow") == 0) {
        add_literal_powers(batch);
    }
}

/* Short rows, so that many have no NaN. A kernel has room for only a few reductions. */
#define ROWS "reshape(x[1:], (63, 130))"
enum { REDUCING_BATCH = 4 };

static void digest_reductions(Batch *batch) {
    const lw_function *function = NULL;
    for (size_t i = 0; (function = lw_function_at(i)); i++) {
        if (function->reduces && function->dtypes != 0 && strcmp(function->group, "Shapes") != 0) {
            if (batch->count == REDUCING_BATCH) {
                run_batch(batch);
            }
            add_call(batch, function->name,
                     strstr(function->parameters, "axis")     ? ROWS ", axis=1"
                     : strstr(function->parameters, "labels") ? ROWS ", position(x[:63])"
                                                              : ROWS);
        }
    }
    run_batch(batch);
}

static void digest_dtype(Batch *batch) {
    for (int i = 0; i <= ARGUMENTS; i++) {
        fill_column(i < ARGUMENTS ? batch->dtype : LW_BOOL, i, &batch->inputs[i]);
    }
    for (lw_dtype to = LW_BOOL; to <= (lw_dtype)LAST_DTYPE; to++) {
        bool drops_a_part = is_complex(batch->dtype) && !is_complex(to) && to != LW_BOOL;
        if (!drops_a_part) {
            add_call(batch, lw_dtype_name(to), "x");
        }
    }
    const lw_function *function = NULL;
    for (size_t i = 0; (function = lw_function_at(i)); i++) {
        bool is_cast = lw_dtype_from_name(function->name) != LW_NO_DTYPE;
        if (!is_cast && !function->reduces && function->result_count == 1 &&
            function->dtypes >> batch->dtype & 1) {
            add_function(batch, function);
        }
    }
    run_batch(batch);
}

static void compute(lw_options options, List *digests) {
    static Batch batch;
    batch.options = options;
    batch.digests = digests;
    for (batch.dtype = LW_BOOL; batch.dtype <= (lw_dtype)LAST_DTYPE; batch.dtype++) {
        digest_dtype(&batch);
        if (batch.dtype == LW_FLOAT32 || batch.dtype == LW_FLOAT64) {
            digest_reductions(&batch);
        }
    }
}

/* ---- The command ---- */

typedef struct Options {
    lw_options kernel;
    bool write;
    const char *path;
} Options;

static Options parse_options(char **words) {
    Options options = {.kernel.size = sizeof(lw_options), .path = DIGESTS_PATH};
    for (; *words; words++) {
        if (strcmp(*words, "--device") == 0 && words[1] &&
            lw_choose_device(&options.kernel, words[1]) == LW_OK) {
            words++;
        } else if (strcmp(*words, "--write") == 0) {
            options.write = true;
        } else if (**words != '-' && !words[1]) {
            options.path = *words;
        } else {
            fputs(USAGE, stderr);
            exit(strcmp(*words, "--help") == 0 ? EXIT_SUCCESS : USAGE_STATUS);
        }
    }
    return options;
}

int main(int argc, char **argv) {
    (void)argc;
    Options options = parse_options(argv + 1);
    if (options.kernel.device == LW_WEBGPU) {
        stop("webgpu", "it has no strict mode; the accuracy tool checks its bounds");
    }
    char device[LINE_SIZE];
    if (!lw_function_at(0) || lw_describe_device(options.kernel.device, options.kernel.device_index,
                                                 device, sizeof device) != LW_OK) {
        stop("cannot start", lw_error_message());
    }
    List computed = {0};
    List stored = {0};
    int differences = 0;
    if (options.write) {
        compute(options.kernel, &computed);
        write_list(options.path, &computed);
    } else {
        read_list(options.path, &stored);
        compute(options.kernel, &computed);
        differences = count_differences(&computed, &stored);
        printf("%zu digests on %s, %d failed\n", computed.count, device, differences);
    }
    free(computed.items);
    free(stored.items);
    return differences == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
