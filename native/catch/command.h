// Decides whether the start of a program is a call of a compiler, and what Kiln's launcher is then given.
#pragma once
#include <linux/limits.h>

// The launcher's arguments are `cache` and `compiler`, where they are set, and then `rest`.
struct command {
  const char *cache, *compiler;
  char *const *rest;
  char found[PATH_MAX];
};

enum { ADDED_ARGUMENTS = 4 };

// A quick test, which makes no system call.
int may_be_compile(char *const *argv);
// The launcher would do nothing but start the compiler. Kiln's own steps run with these values.
int is_disabled(char *const *env);
// Returns whether the call goes to Kiln. A program that cannot be started is left to fail as it would.
int catch_command(const char *file, const char *path, char *const *argv, char *const *env, struct command *command);
// `into` has room for ADDED_ARGUMENTS more than the call had.
void write_arguments(const char *launcher, const struct command *command, char **into);
