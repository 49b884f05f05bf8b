// Preloaded into gcc's preprocessor, which calls realpath for every place where a system header
// might be. The C library asks about every component each time: over 20,000 calls for CUB, each
// of which stops under the tracer. This gives the same answers and asks about each folder once.
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lookups.h"

struct folder { char *spelled, *real; int error; };

static __thread void *folders;

static int compare(const void *a, const void *b) {
  return strcmp(((const struct folder *)a)->spelled, ((const struct folder *)b)->spelled);
}

static char *resolve(const char *path);

static const struct folder *folder_of(const char *path, size_t length) {
  struct folder wanted = {strndup(path, length), NULL, 0}, *added;
  if (!wanted.spelled) return NULL;
  struct folder **known = tfind(&wanted, &folders, compare);
  if (known || !(added = malloc(sizeof *added))) {
    free(wanted.spelled);
    return known ? *known : NULL;
  }
  wanted.real = resolve(wanted.spelled);
  wanted.error = errno;
  *added = wanted;
  tsearch(added, &folders, compare);
  return added;
}

static char *resolve(const char *path) {
  const char *name = path && *path == '/' ? strrchr(path, '/') : path;
  const struct folder *folder = name == path || !name[1] || name[1] == '.' ? NULL : folder_of(path, name - path);
  if (folder && !folder->real) {
    errno = folder->error;
    return NULL;
  }
  char target, *joined;
  if (folder && listed_readlink(path, &target, 1) < 0) {
    if (errno != EINVAL) return NULL;
    return asprintf(&joined, "%s%s", folder->real[1] ? folder->real : "", name) < 0 ? NULL : joined;
  }
  // Links, relative paths and dots are left to the C library, through an entry point that is not interposed here.
  return canonicalize_file_name(path);
}

char *realpath(const char *path, char *into) {
  char *real = resolve(path);
  if (!real || !into) return real;
  int fits = snprintf(into, PATH_MAX, "%s", real) < PATH_MAX;
  free(real);
  if (!fits) errno = ENAMETOOLONG;
  return fits ? into : NULL;
}
