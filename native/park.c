// Preloaded into cudafe++ and cicc, which read their preprocessed text through stdio as they parse it.
// When one first asks for a byte past the headers it waits, and forks for each text that starts with the same
// bytes. The child reads the rest of that text, so it has seen exactly what a plain run would. See parking.h.
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>

#include "stops.h"

// All streams of the text read this descriptor, which a child replaces.
static int text = -1;

static void stop_reading(int kind) {
  int saved_errno = errno;
  stop(kind);
  int opened = open(text_path, O_RDONLY);
  if (opened < 0 || dup2(opened, text) < 0 || close(opened)) _exit(125);
  errno = saved_errno;
}

static ssize_t read_text(void *cookie, char *into, size_t size) {
  off64_t *position = cookie;
  while (may_stop && *position >= offset) stop_reading(AT_OFFSET);
  if (may_stop && size > (size_t)(offset - *position)) size = offset - *position;
  ssize_t got = pread(text, into, size, *position);
  if (got > 0) *position += got;
  return got;
}

static int seek_text(void *cookie, off64_t *distance, int whence) {
  off64_t *position = cookie, from = whence == SEEK_CUR ? *position : 0;
  if (whence == SEEK_END) {
    while (may_stop) stop_reading(AT_OFFSET);
    from = lseek(text, 0, SEEK_END);
  }
  if (from + *distance < 0) return errno = EINVAL, -1;
  *distance = *position = from + *distance;
  return 0;
}

static int close_text(void *cookie) {
  free(cookie);
  return 0;
}

// A front end opens its text again to quote a line in a message.
static FILE *open_text(void) {
  if (text < 0 && (text = open(text_path, O_RDONLY)) < 0) return NULL;
  off64_t *position = calloc(1, sizeof *position);
  FILE *stream = position ? fopencookie(position, "r", (cookie_io_functions_t){read_text, NULL, seek_text, close_text}) : NULL;
  if (stream) __fsetlocking(stream, FSETLOCKING_BYCALLER);
  return stream;
}

FILE *fopen(const char *path, const char *mode) {
  if (may_stop && path && *mode == 'r' && !strchr(mode, '+')) {
    if (!strcmp(path, text_path)) return open_text();
    if (text >= 0 && !strncmp(path, PRIVATE_FOLDER, strlen(PRIVATE_FOLDER)) && access(path, F_OK)) stop_reading(AT_INPUT);
  }
  return ((FILE *(*)(const char *, const char *))dlsym(RTLD_NEXT, "fopen"))(path, mode);
}

FILE *fopen64(const char *path, const char *mode) { return fopen(path, mode); }
