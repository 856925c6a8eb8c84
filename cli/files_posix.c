#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined(__APPLE__)
#define st_mtim st_mtimespec
#endif

static const char temporary_name[] = ".lanewise-XXXXXX";

/* ---- Any file ---- */

FILE *open_input(const char *path) {
    return strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
}

FileStatus status_of(FILE *file) {
    struct stat status;
    if (fstat(fileno(file), &status) != 0 || !S_ISREG(status.st_mode)) {
        return (FileStatus){0};
    }
    uint64_t nanoseconds = (uint64_t)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
    return (FileStatus){true, (size_t)status.st_size, (int64_t)nanoseconds};
}

bool is_terminal(FILE *file) {
    return isatty(fileno(file));
}

int64_t read_at(FILE *file, size_t offset, void *bytes, size_t count) {
    return pread(fileno(file), bytes, count, (off_t)offset);
}

int64_t write_at(FILE *file, size_t offset, const void *bytes, size_t count) {
    return pwrite(fileno(file), bytes, count, (off_t)offset);
}

bool reserve_space(FILE *file, size_t size) {
#if defined(__APPLE__)
    fstore_t store = {.fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = size};
    return (fcntl(fileno(file), F_PREALLOCATE, &store) != -1 || errno == ENOTSUP) &&
           ftruncate(fileno(file), (off_t)size) == 0;
#else
    errno = posix_fallocate(fileno(file), 0, (off_t)size);
    return errno == 0;
#endif
}

/* ---- Removing temporary files when a signal ends the process ---- */

static const int fatal_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE};
enum { FATAL_SIGNAL_COUNT = sizeof fatal_signals / sizeof *fatal_signals };

static OutputFile *volatile unpublished;

static void remove_temporaries(void) {
    for (const OutputFile *file = unpublished; file; file = file->next) {
        unlink(file->temporary);
    }
}

void abandon_outputs(const char *message) {
    remove_temporaries();
    ssize_t written = write(STDERR_FILENO, message, strlen(message));
    (void)written;
    _exit(EXIT_FAILURE);
}

static void end_by_signal(int number) {
    remove_temporaries();
    raise(number);
}

static void catch_signals(void) {
    const struct sigaction action = {.sa_handler = end_by_signal, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < FATAL_SIGNAL_COUNT; i++) {
        struct sigaction previous;
        if (sigaction(fatal_signals[i], NULL, &previous) == 0 && previous.sa_handler != SIG_IGN) {
            sigaction(fatal_signals[i], &action, NULL);
        }
    }
}

static void block_signals(void) {
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < FATAL_SIGNAL_COUNT; i++) {
        sigaddset(&blocked, fatal_signals[i]);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
}

static void track_temporary(OutputFile *file, char *name) {
    file->temporary = name;
    file->next = unpublished;
    unpublished = file;
}

static void forget_temporary(OutputFile *file) {
    for (OutputFile *volatile *link = &unpublished; *link; link = &(*link)->next) {
        if (*link == file) {
            *link = file->next;
            break;
        }
    }
    free(file->temporary);
    file->temporary = NULL;
}

/* ---- Temporary files ---- */

static char *join_path(const char *folder, const char *name) {
    size_t size = folder ? strlen(folder) + strlen(name) + 2 : 0;
    char *path = folder ? malloc(size) : NULL;
    if (path) {
        snprintf(path, size, "%s/%s", folder, name);
    }
    return path;
}

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The real path of the folder that holds `path`, with `name` added. */
static char *sibling_path(const char *path, const char *name) {
    size_t length = (size_t)(file_name(path) - path);
    char *folder = length > 0 ? strndup(path, length) : strdup(".");
    char *real = folder ? realpath(folder, NULL) : NULL;
    char *sibling = join_path(real, name);
    free(real);
    free(folder);
    return sibling;
}

static FILE *open_temporary(int descriptor) {
    signal(SIGXFSZ, SIG_IGN); /* A limit on file sizes then fails as a full disk does. */
    return descriptor < 0 ? NULL : fdopen(descriptor, "r+b");
}

FILE *open_scratch_file(void) {
    const char *folder = getenv("TMPDIR");
    char *path = join_path(folder && *folder ? folder : "/tmp", temporary_name);
    int descriptor = path ? mkstemp(path) : -1;
    if (descriptor >= 0) {
        unlink(path);
    }
    free(path);
    return open_temporary(descriptor);
}

/* Not even SIGKILL leaves such a file behind, but only Linux has them, on most file systems. */
static int create_nameless(const OutputFile *file) {
    int descriptor = -1;
#if defined(O_TMPFILE)
    char *folder = sibling_path(file->destination, ".");
    if (folder && access("/proc/self/fd", X_OK) == 0) {
        descriptor = open(folder, O_TMPFILE | O_RDWR, 0600);
    }
    free(folder);
#endif
    (void)file;
    return descriptor;
}

static int create_named(OutputFile *file) {
    catch_signals();
    char *name = sibling_path(file->destination, temporary_name);
    int descriptor = name ? mkstemp(name) : -1;
    if (descriptor < 0) {
        free(name);
    } else {
        track_temporary(file, name);
    }
    return descriptor;
}

static FILE *create_temporary(OutputFile *file, mode_t permissions) {
    int descriptor = create_nameless(file);
    descriptor = descriptor < 0 ? create_named(file) : descriptor;
    if (descriptor >= 0) {
        fchmod(descriptor, permissions); /* Some file systems have none, and that is no failure. */
    }
    return open_temporary(descriptor);
}

/* ---- Outputs ---- */

/* As realpath, for a file that does not exist yet, and to which a link may already lead. */
static char *resolve_absent(const char *path) {
    char target[PATH_MAX] = "";
    if (readlink(path, target, sizeof target - 1) < 0) {
        return sibling_path(path, file_name(path));
    }
    char *next = target[0] == '/' ? strdup(target) : sibling_path(path, target);
    char *resolved = next ? resolve_absent(next) : NULL;
    free(next);
    return resolved;
}

static FILE *open_new(OutputFile *file, const char *path) {
    mode_t mask = umask(0);
    umask(mask);
    file->destination = resolve_absent(path);
    return file->destination ? create_temporary(file, 0666 & ~mask) : NULL;
}

static FILE *open_replacement(OutputFile *file, const char *path, mode_t permissions) {
    file->destination = realpath(path, NULL);
    bool is_writable = file->destination && access(file->destination, W_OK) == 0;
    return is_writable ? create_temporary(file, permissions) : NULL;
}

static bool is_standard_output(const struct stat *status) {
    struct stat standard;
    return fstat(STDOUT_FILENO, &standard) == 0 && standard.st_dev == status->st_dev &&
           standard.st_ino == status->st_ino;
}

static FILE *open_by_kind(OutputFile *file, const char *path) {
    if (strcmp(path, "-") == 0) {
        return stdout;
    }
    struct stat status;
    if (stat(path, &status) != 0) {
        return errno == ENOENT ? open_new(file, path) : NULL;
    }
    if (is_standard_output(&status)) {
        return stdout;
    }
    return S_ISREG(status.st_mode) ? open_replacement(file, path, status.st_mode & 0777)
                                   : fopen(path, "wb");
}

bool open_output(OutputFile *file, const char *path) {
    file->stream = open_by_kind(file, path);
    return file->stream != NULL;
}

bool is_same_output(const OutputFile *a, const OutputFile *b) {
    return a->destination && b->destination && strcmp(a->destination, b->destination) == 0;
}

bool flush_output(OutputFile *file) {
    return fflush(file->stream) == 0 && (!file->destination || fsync(fileno(file->stream)) == 0);
}

/* A link cannot replace a file, so a nameless one first takes a name that mkstemp has found. */
static bool link_nameless(OutputFile *file) {
    int placeholder = create_named(file);
    if (placeholder < 0 || close(placeholder) != 0 || unlink(file->temporary) != 0) {
        return false;
    }
    char source[32];
    snprintf(source, sizeof source, "/proc/self/fd/%d", fileno(file->stream));
    return linkat(AT_FDCWD, source, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) == 0;
}

bool name_output(OutputFile *file) {
    block_signals();
    if (!file->destination) {
        return true;
    }
    /* Freeing a large file's blocks is slow. While it is open, the rename does not do that, which
     * leaves SIGKILL little time to fall between two outputs. */
    file->replaced = fopen(file->destination, "rb");
    return file->temporary || link_nameless(file);
}

bool publish_output(OutputFile *file) {
    if (file->destination && rename(file->temporary, file->destination) != 0) {
        return false;
    }
    forget_temporary(file);
    return true;
}

void close_output(OutputFile *file) {
    if (file->temporary) {
        unlink(file->temporary);
    }
    forget_temporary(file);
    close_file(file->stream);
    close_file(file->replaced);
    free(file->destination);
}
