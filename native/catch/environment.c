#include "environment.h"

#include "text.h"

struct installed own;

#define LIBRARY_NAME "/kiln-catch.so"
#ifdef __GLIBC__
#define PLATFORM_FOLDER "/${PLATFORM}"
#else
#define PLATFORM_FOLDER "/."
#endif

// The loader splits LD_PRELOAD at these.
static size_t entry_length(const char *entry) { return span(entry, ": "); }

int is_catcher(const char *entry) {
  size_t length = entry_length(entry), name = sizeof LIBRARY_NAME - 1;
  return length > name && after(entry + length - name, LIBRARY_NAME);
}

const char *catcher_in(char *const *env) {
  for (const char *entry = value_in(env, PRELOAD); entry; entry++) {
    if (is_catcher(entry)) return entry;
    if (!*(entry += entry_length(entry))) break;
  }
  return NULL;
}

// bin/kiln.sh finds the default store in the same way.
static void write_store(char *const *env, char into[PATH_MAX]) {
  const char *cache = value_in(env, "XDG_CACHE_HOME"), *home = value_in(env, "HOME");
  struct text store = text_in(into, PATH_MAX);
  add(&store, "KILN_DIR=");
  add(&store, cache && *cache ? cache : home ? home : "");
  add(&store, cache && *cache ? "/kiln" : "/.cache/kiln");
}

static void join(char into[PATH_MAX], const char *folder, const char *name) {
  struct text path = text_in(into, PATH_MAX);
  add(&path, folder);
  add(&path, name);
}

int remember_environment(char *const *env) {
  const char *entry = catcher_in(env);
  if (!entry) return 0;
  size_t length = entry_length(entry) - (sizeof LIBRARY_NAME - 1);
  while (length > 0 && entry[--length] != '/') {}
  struct text folder = text_in(own.folder, PATH_MAX);
  add_part(&folder, entry, length);
  join(own.entry, own.folder, PLATFORM_FOLDER LIBRARY_NAME);
  join(own.library, own.folder, LIBRARY_NAME);
  join(own.launcher, own.folder, "/kiln");
  if (!value_in(env, "KILN_DIR")) write_store(env, own.store);
  char *free_text = own.settings_text, *end = free_text + sizeof own.settings_text;
  for (int count = 0; *env && count < MAX_SETTINGS; env++) {
    if (!after(*env, "KILN_") || free_text + span(*env, "") >= end) continue;
    struct text copy = text_in(free_text, end - free_text);
    add(&copy, *env);
    own.settings[count++] = free_text;
    free_text += copy.length + 1;
  }
  return *own.folder != 0;
}

int write_preload(const char *given, const char *entry, char into[MAX_PRELOAD]) {
  struct text list = text_in(into, MAX_PRELOAD);
  add(&list, PRELOAD "=");
  int kept = 0;
  for (const char *at = given; at && *given; at++) {
    size_t length = entry_length(at);
    if (!is_catcher(at)) {
      if (kept++) add_part(&list, at - 1, 1);
      add_part(&list, at, length);
    }
    if (!*(at += length)) break;
  }
  if (entry && kept) add(&list, ":");
  if (entry) add(&list, entry);
  return list.length > 0;
}

static int has_variable_like(char *const *env, const char *variable) {
  size_t length = span(variable, "=");
  for (; *env; env++) {
    size_t at = 0;
    while (at <= length && (*env)[at] == variable[at] && variable[at]) at++;
    if (at > length) return 1;
  }
  return 0;
}

char **replace_preload(char *const *env, char *preload, char **into) {
  for (; *env; env++) {
    if (!after(*env, PRELOAD "=")) *into++ = *env;
  }
  if (!equal(preload, PRELOAD "=")) *into++ = preload;
  *into = NULL;
  return into;
}

void add_settings(char *const *env, char **end) {
  char store[PATH_MAX];
  for (char **setting = own.settings; *setting; setting++) {
    if (!has_variable_like(env, *setting)) *end++ = *setting;
  }
  write_store(env, store);
  if (*own.store && !value_in(env, "KILN_DIR") && !equal(store, own.store)) *end++ = own.store;
  *end = NULL;
}
