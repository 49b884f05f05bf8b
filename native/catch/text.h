// Strings and files for the catcher. It calls none of the C library's functions for these, because a sanitizer
// intercepts them and then reports the catcher's buffers as uninitialised. Nothing here allocates or takes a lock.
#ifndef KILN_CATCH_TEXT_H
#define KILN_CATCH_TEXT_H

#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// The length of `text` up to the first of the characters in `stops`.
static size_t span(const char *text, const char *stops) {
  for (size_t length = 0;; length++) {
    if (!text[length]) return length;
    for (const char *stop = stops; *stop; stop++) {
      if (text[length] == *stop) return length;
    }
  }
}

// Returns the rest of `text` if it starts with `prefix`, and otherwise NULL.
static const char *after(const char *text, const char *prefix) {
  for (; *prefix; prefix++, text++) {
    if (*text != *prefix) return NULL;
  }
  return text;
}

static int equal(const char *one, const char *other) {
  const char *rest = after(one, other);
  return rest && !*rest;
}

static const char *base_name(const char *path) {
  const char *name = path;
  for (; *path; path++) {
    if (*path == '/') name = path + 1;
  }
  return name;
}

static size_t count_of(char *const *words) {
  size_t count = 0;
  while (words[count]) count++;
  return count;
}

// A string under construction. One that has outgrown its buffer is empty, and stays so.
struct text { char *bytes; size_t size, length; };

static struct text text_in(char *buffer, size_t size) {
  *buffer = 0;
  return (struct text){buffer, size, 0};
}

static void add_part(struct text *text, const char *part, size_t length) {
  if (text->length + length >= text->size) text->size = text->length = length = 0;
  for (size_t at = 0; at < length; at++) text->bytes[text->length++] = part[at];
  text->bytes[text->length] = 0;
}

static void add(struct text *text, const char *part) { add_part(text, part, span(part, "")); }

static int is_allowed(const char *file, int mode) { return !syscall(SYS_faccessat, AT_FDCWD, file, mode); }

static int stat_of(const char *file, struct stat *into) { return !syscall(SYS_newfstatat, AT_FDCWD, file, into, 0); }

static int is_program(const char *file) {
  struct stat found;
  return stat_of(file, &found) && S_ISREG(found.st_mode) && is_allowed(file, X_OK);
}

static int is_same_file(const char *one, const char *other) {
  struct stat a, b;
  return stat_of(one, &a) && stat_of(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

// Whether a regular file starts with `magic`, which has at most 7 characters.
static int starts_with_magic(const char *file, const char *magic) {
  char head[8] = {0};
  if (!is_program(file)) return 0;
  long descriptor = syscall(SYS_openat, AT_FDCWD, file, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  syscall(SYS_read, descriptor, head, sizeof head - 1);
  syscall(SYS_close, descriptor);
  return after(head, magic) != NULL;
}

// Follows the links that `file` itself is, and returns the base name of their end, which it keeps in `into`.
static const char *final_name(const char *file, char into[PATH_MAX]) {
  enum { MAX_LINKS = 40 };
  char target[PATH_MAX];
  struct text path = text_in(into, PATH_MAX);
  add(&path, file);
  for (int links = 0; links < MAX_LINKS; links++) {
    long length = syscall(SYS_readlinkat, AT_FDCWD, into, target, sizeof target);
    if (length <= 0) break;
    path.length = *target == '/' ? 0 : base_name(into) - into;
    add_part(&path, target, length);
  }
  return base_name(into);
}

// Finds a program as execvp does, in the folders of `search_path`. It passes over any file that `skip` accepts.
static const char *find_program(const char *name, const char *search_path, int (*skip)(const char *file),
                                char into[PATH_MAX]) {
  if (base_name(name) != name) return is_program(name) ? name : NULL;
  for (const char *folder = search_path ? search_path : "/bin:/usr/bin";; folder++) {
    size_t length = span(folder, ":");
    struct text file = text_in(into, PATH_MAX);
    add_part(&file, length ? folder : ".", length ? length : 1);
    add(&file, "/");
    add(&file, name);
    if (is_program(into) && !(skip && skip(into))) return into;
    if (!*(folder += length)) return NULL;
  }
}

// The value of a variable, or NULL.
static const char *value_in(char *const *env, const char *name) {
  for (; *env; env++) {
    const char *rest = after(*env, name);
    if (rest && *rest == '=') return rest + 1;
  }
  return NULL;
}

#endif
