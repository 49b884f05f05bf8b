// Puts the catcher into a program's environment, or takes it out. src/toolchain/catcher.ts describes its folder.
#pragma once
#include <linux/limits.h>

#define PRELOAD "LD_PRELOAD"
enum { MAX_SETTINGS = 96, ADDED_VARIABLES = MAX_SETTINGS + 3, MAX_PRELOAD = 2 * PATH_MAX };

// What this process started with. These are copies, since a program may overwrite its environment.
extern struct installed {
  char folder[PATH_MAX], entry[PATH_MAX], library[PATH_MAX], launcher[PATH_MAX];
  // KILN_DIR=… for the store that the home folder implies, or empty if a setting names the store.
  char store[PATH_MAX];
  // The variables whose names start with KILN_.
  char *settings[MAX_SETTINGS + 1], settings_text[4 * PATH_MAX];
} own;

int is_catcher(const char *entry);
// The entry of LD_PRELOAD that names a catcher, of any installation, or NULL. The rest of the list follows it.
const char *catcher_in(char *const *env);
// Returns 0 if the environment does not say where the catcher is.
int remember_environment(char *const *env);
// Writes LD_PRELOAD=… with the user's libraries as they were spelled, and then `entry` unless that is NULL.
// Returns 0 if it does not fit.
int write_preload(const char *given, const char *entry, char into[MAX_PRELOAD]);
// Copies `env` with `preload` in the place of its LD_PRELOAD, and returns the end of the copy. `into` may be `env`.
char **replace_preload(char *const *env, char *preload, char **into);
// A build that makes an environment afresh drops Kiln's settings with the catcher. This puts them back, at `end`.
void add_settings(char *const *env, char **end);
