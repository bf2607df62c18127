/* Kills its process at one of the steps that change or sync a file, or send a request. It is loaded with LD_PRELOAD.
 *
 * KILL_AT numbers the step, from 1. The kill comes just before it or, for a write, when half is written.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static int steps;

static int is_due(void) { return __sync_add_and_fetch(&steps, 1) == atoi(getenv("KILL_AT")); }

#define STEP(type, name, parameters, arguments)                       \
    type name parameters {                                            \
        if (is_due()) kill(getpid(), SIGKILL);                        \
        return ((type(*) parameters)dlsym(RTLD_NEXT, #name))arguments; \
    }

STEP(int, fsync, (int fd), (fd))
STEP(int, fdatasync, (int fd), (fd))
STEP(int, mkdir, (const char *path, mode_t mode), (path, mode))
STEP(int, chmod, (const char *path, mode_t mode), (path, mode))
STEP(int, unlink, (const char *path), (path))
STEP(int, linkat, (int a, const char *from, int b, const char *to, int flags), (a, from, b, to, flags))
STEP(ssize_t, writev, (int fd, const struct iovec *parts, int count), (fd, parts, count))

ssize_t write(int fd, const void *bytes, size_t count) {
    ssize_t (*real)(int, const void *, size_t) = dlsym(RTLD_NEXT, "write");
    struct stat file;
    if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && is_due()) {
        real(fd, bytes, count / 2);
        kill(getpid(), SIGKILL);
    }
    return real(fd, bytes, count);
}
