#include "names.h"

#include "text.h"

// Whether `name` is one of `names`, perhaps with a version after it, as in gcc-12.
static int is_among(const char *name, const char *const *names) {
  for (; *names; names++) {
    const char *rest = after(name, *names);
    if (!rest) continue;
    if (*rest == '-' && rest[1]) {
      do rest++;
      while ((*rest >= '0' && *rest <= '9') || *rest == '.');
    }
    if (!*rest) return 1;
  }
  return 0;
}

int is_compiler(const char *name) {
  static const char *const ALONE[] = {"nvcc", "hipcc", "amdclang", "amdclang++", NULL};
  static const char *const HOST[] = {"cc", "c++", "gcc", "g++", "clang", "clang++", NULL};
  if (is_among(name, ALONE)) return 1;
  // A target, such as x86_64-conda-linux-gnu, may come first. It has two parts or more, unlike the "my" of my-cc.
  for (int parts = 0;; parts++) {
    if (parts != 1 && is_among(name, HOST)) return 1;
    name += span(name, "-");
    if (!*name++) return 0;
  }
}

int is_kiln(const char *name) { return equal(name, "kiln"); }

int is_other_cache(const char *name) {
  static const char *const NAMES[] = {"ccache", "sccache", "buildcache", "cachepot", NULL};
  return is_among(name, NAMES);
}

int is_cached_by_kiln(const char *name) {
  static const char *const WRAPPERS[] = {"nvcc_wrapper", "mpicc", "mpicxx", "mpic++", "mpiCC", "CC", "distcc", "icecc", NULL};
  return is_compiler(name) || is_kiln(name) || is_among(name, WRAPPERS);
}

int runs_builds(const char *name) {
  static const char *const NAMES[] = {
    "sh", "bash", "dash", "ksh", "zsh", "perl", "make", "gmake", "ninja", "ninja-build", "cmake", "cargo",
    "uv", "nice", "nohup", "time", "timeout", "xargs", NULL,
  };
  return is_among(name, NAMES) || after(name, "python");
}
