#include "text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

size_t span(const char *text, const char *stops) {
  for (size_t length = 0;; length++) {
    if (!text[length]) return length;
    for (const char *stop = stops; *stop; stop++) {
      if (text[length] == *stop) return length;
    }
  }
}

const char *after(const char *text, const char *prefix) {
  for (; *prefix; prefix++, text++) {
    if (*text != *prefix) return NULL;
  }
  return text;
}

int equal(const char *one, const char *other) {
  const char *rest = after(one, other);
  return rest && !*rest;
}

const char *base_name(const char *path) {
  const char *name = path;
  for (; *path; path++) {
    if (*path == '/') name = path + 1;
  }
  return name;
}

size_t count_of(char *const *words) {
  size_t count = 0;
  while (words[count]) count++;
  return count;
}

struct text text_in(char *buffer, size_t size) {
  *buffer = 0;
  return (struct text){buffer, size, 0};
}

void add_part(struct text *text, const char *part, size_t length) {
  if (text->length + length >= text->size) text->size = text->length = length = 0;
  for (size_t at = 0; at < length; at++) text->bytes[text->length++] = part[at];
  text->bytes[text->length] = 0;
}

void add(struct text *text, const char *part) { add_part(text, part, span(part, "")); }

int is_allowed(const char *file, int mode) { return !syscall(SYS_faccessat, AT_FDCWD, file, mode); }

static int stat_of(const char *file, struct stat *into) { return !syscall(SYS_newfstatat, AT_FDCWD, file, into, 0); }

int is_program(const char *file) {
  struct stat found;
  return stat_of(file, &found) && S_ISREG(found.st_mode) && is_allowed(file, X_OK);
}

int is_same_file(const char *one, const char *other) {
  struct stat a, b;
  return stat_of(one, &a) && stat_of(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

int starts_with_magic(const char *file, const char *magic) {
  char head[8] = {0};
  if (!is_program(file)) return 0;
  long descriptor = syscall(SYS_openat, AT_FDCWD, file, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  syscall(SYS_read, descriptor, head, sizeof head - 1);
  syscall(SYS_close, descriptor);
  return after(head, magic) != NULL;
}

const char *final_name(const char *file, char into[PATH_MAX]) {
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

const char *find_program(const char *name, const char *search_path, int (*skip)(const char *file),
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

const char *value_in(char *const *env, const char *name) {
  for (; *env; env++) {
    const char *rest = after(*env, name);
    if (rest && *rest == '=') return rest + 1;
  }
  return NULL;
}
