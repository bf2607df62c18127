/* A failing disk for a file named ledger.jsonl, loaded with LD_PRELOAD.
 *
 * Each write and sync of it is appended to the file DISK_LOG as "w" or "s", and each call sent to a child as "c".
 * DISK_FAIL_AT names the one that fails, such as "w3" for the third write, which is noted as a capital. DISK_FAULT
 * says how: "lost", "half" stored, or "stored" whole.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int writes, syncs;

static int is_ledger(int fd) {
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strcmp(basename(path), "ledger.jsonl") == 0;
}

static void note(const char *letter) {
    int log = open(getenv("DISK_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    syscall(SYS_write, log, letter, 1);
    close(log);
}

static int fails(char kind, int *count) {
    const char *at = getenv("DISK_FAIL_AT");
    return at[0] == kind && __sync_add_and_fetch(count, 1) == atoi(at + 1);
}

static int fault_is(const char *name) { return strcmp(getenv("DISK_FAULT"), name) == 0; }

ssize_t write(int fd, const void *bytes, size_t count) {
    if (!is_ledger(fd)) {
        if (memmem(bytes, count, "\"tools/call\"", 12)) note("c");
        return syscall(SYS_write, fd, bytes, count);
    }
    if (fails('w', &writes)) {
        syscall(SYS_write, fd, bytes, fault_is("stored") ? count : fault_is("half") ? count / 2 : 0);
        note("W");
        errno = ENOSPC;
        return -1;
    }
    note("w");
    return syscall(SYS_write, fd, bytes, count);
}

int fdatasync(int fd) {
    if (!is_ledger(fd)) return syscall(SYS_fdatasync, fd);
    if (fails('s', &syncs)) {
        if (!fault_is("lost")) syscall(SYS_fdatasync, fd);
        note("S");
        errno = EIO;
        return -1;
    }
    int result = syscall(SYS_fdatasync, fd);
    note("s");
    return result;
}
