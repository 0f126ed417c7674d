// Preloaded, this counts the calls that change files, and makes the FAULT_AT-th go wrong:
//   FAULT=kill    the process dies before it
//   FAULT=full    it, and each later one that needs space, fails with ENOSPC
//   FAULT=shrink  the file FAULT_FILE loses its second half; reads count too
// FAULT_LOG gets a line for each call.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long calls;

static int is(const char* fault) { return getenv("FAULT") && !strcmp(getenv("FAULT"), fault); }

// Returns whether the call should fail.
static int fault(const char* name, int fd, const char* path, int needs_space) {
  long number = ++calls, at = getenv("FAULT_AT") ? atol(getenv("FAULT_AT")) : -1;
  if (getenv("FAULT_LOG")) {
    char link[64], file[4096] = "", line[8300];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (fd >= 0 && readlink(link, file, sizeof file - 1) < 0) abort();
    int log = syscall(SYS_openat, AT_FDCWD, getenv("FAULT_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0644);
    syscall(SYS_write, log, line, snprintf(line, sizeof line, "%s %s%s\n", name, file, path));
    close(log);
  }
  if (number == at && is("kill")) kill(getpid(), SIGKILL), pause();
  struct stat status;
  if (number == at && is("shrink") && !stat(getenv("FAULT_FILE"), &status)) truncate(getenv("FAULT_FILE"), status.st_size / 2);
  return needs_space && number >= at && is("full") ? (errno = ENOSPC) : 0;
}

#define REAL(name) ((typeof(&name))dlsym(RTLD_NEXT, #name))
#define WRAP(type, name, parameters, arguments, fd, path, needs_space) \
  type name parameters { return fault(#name, fd, path, needs_space) ? -1 : REAL(name) arguments; }

WRAP(int, mkdir, (const char* path, mode_t mode), (path, mode), -1, path, 1)
WRAP(int, rename, (const char* from, const char* to), (from, to), -1, to, 1)
WRAP(int, linkat, (int a, const char* from, int b, const char* to, int flags), (a, from, b, to, flags), -1, to, 1)
WRAP(int, symlink, (const char* text, const char* path), (text, path), -1, path, 1)
WRAP(int, unlink, (const char* path), (path), -1, path, 0)
WRAP(int, fchmod, (int fd, mode_t mode), (fd, mode), fd, "", 0)
WRAP(int, fsync, (int fd), (fd), fd, "", 1)
WRAP(int, ftruncate64, (int fd, off64_t size), (fd, size), fd, "", 1)
WRAP(ssize_t, copy_file_range, (int a, off64_t* b, int fd, off64_t* c, size_t size, unsigned flags), (a, b, fd, c, size, flags), fd, "", 1)

ssize_t write(int fd, const void* bytes, size_t size) {
  return fd > 2 && fault("write", fd, "", 1) ? -1 : REAL(write)(fd, bytes, size);
}

ssize_t pread64(int fd, void* bytes, size_t size, off64_t offset) {
  if (is("shrink")) fault("pread64", fd, "", 0);
  return REAL(pread64)(fd, bytes, size, offset);
}

int open64(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return flags & O_CREAT && fault("create", -1, path, 1) ? -1 : REAL(open64)(path, flags, mode);
}
