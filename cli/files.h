/* What the command asks of the operating system's files. The path "-" is standard input or output.
 * These report nothing, and leave the reason for a failure in errno. */
#ifndef LW_CLI_FILES_H
#define LW_CLI_FILES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

FILE *open_input(const char *path);

static inline void close_file(FILE *file) {
    if (file && file != stdin && file != stdout) {
        fclose(file);
    }
}

/* A file with no name, in the folder for temporary files. */
FILE *open_scratch_file(void);

typedef struct FileStatus {
    bool is_regular; /* The other fields are 0 for a pipe or a device. */
    size_t size;
    int64_t modified; /* in the system's own units */
} FileStatus;

FileStatus status_of(FILE *file);
bool is_terminal(FILE *file);

/* These bypass the stream's buffer. They give how many bytes they moved, which may be fewer than
 * asked, or -1. */
int64_t read_at(FILE *file, size_t offset, void *bytes, size_t count);
int64_t write_at(FILE *file, size_t offset, const void *bytes, size_t count);

/* Gives the file this size, and the disk's blocks for it. */
bool reserve_space(FILE *file, size_t size);

/* A file that appears whole or not at all: it is written beside its destination, then renamed. */
typedef struct OutputFile {
    FILE *stream;      /* the temporary file, or else the pipe or device that the path names */
    char *destination; /* with links resolved; NULL for a pipe or device */
    char *temporary;   /* its name, while it has one */
    FILE *replaced;    /* the destination's old file, or NULL */
    struct OutputFile *volatile next; /* among those that a signal must remove */
} OutputFile;

/* Start from a zeroed struct, and close it whether or not this succeeds. */
bool open_output(OutputFile *file, const char *path);
bool is_same_output(const OutputFile *a, const OutputFile *b);

/* Take every output through each of these steps before the next, since the last is the least
 * likely to fail. From the second on, signals wait until the process ends. */
bool flush_output(OutputFile *file);
bool name_output(OutputFile *file);
bool publish_output(OutputFile *file);

/* Discards the file, unless it was published. */
void close_output(OutputFile *file);

/* Ends the process with a failure, and discards its outputs. A signal handler may call it. */
_Noreturn void abandon_outputs(const char *message);

#endif
