#include "command.h"

#include "names.h"
#include "text.h"

int may_be_compile(char *const *argv) {
  const char *name = base_name(argv[0]);
  return is_compiler(name) || (is_other_cache(name) && argv[1]);
}

int is_disabled(char *const *env) {
  const char *disable = value_in(env, "KILN_DISABLE"), *relative = value_in(env, "KILN_RELATIVE_PATHS");
  return disable && equal(disable, "1") && (!relative || equal(relative, "0"));
}

static int leads_to_cache(const char *file) {
  char end[PATH_MAX];
  const char *name = final_name(file, end);
  return is_other_cache(name) || is_kiln(name);
}

// Under the name of ccache or sccache, the launcher follows that cache's settings, such as CCACHE_BASEDIR. A user who
// has turned the other cache off has not turned off Kiln, so the name is then left out.
static const char *name_to_follow(const char *cache, char *const *env) {
  if (equal(cache, "ccache") && !value_in(env, "CCACHE_DISABLE")) return "ccache";
  if (equal(cache, "sccache") && !value_in(env, "SCCACHE_NO_CACHE")) return "sccache";
  return NULL;
}

// ccache takes KEY=VALUE before the compiler.
static int is_setting(const char *word) { return *word != '-' && word[span(word, "=/")] == '='; }

// For `ccache g++ …`.
static int catch_cache(char *const *argv, char *const *env, struct command *command) {
  char *const *program = argv + 1;
  while (*program && is_setting(*program)) program++;
  if (!*program || !is_cached_by_kiln(base_name(*program))) return 0;
  if (!find_program(*program, value_in(env, "PATH"), NULL, command->found)) return 0;
  command->cache = name_to_follow(base_name(argv[0]), env);
  command->compiler = NULL;
  command->rest = command->cache ? argv + 1 : program;
  return 1;
}

// `file` is the program that is started, and `path` is the name by which the kernel is asked for it.
static int catch_compiler(const char *file, const char *path, char *const *argv, char *const *env,
                          struct command *command) {
  const char *name = base_name(argv[0]), *search_path = value_in(env, "PATH");
  // This is clang starting its own front end.
  if (argv[1] && after(argv[1], "-cc1")) return 0;
  command->cache = NULL;
  command->rest = argv + 1;
  const char *target = final_name(path, command->found);
  if (is_kiln(target)) return 0;
  if (is_other_cache(target)) {
    // A link to a cache, as in /usr/lib/ccache, stands for the next program of its name on PATH.
    command->cache = name_to_follow(target, env);
    command->compiler = find_program(name, search_path, leads_to_cache, command->found);
    return command->compiler != NULL;
  }
  // A compiler finds its parts from argv[0], and prints it. So the launcher gets that very word if it names this file.
  const char *named = find_program(argv[0], search_path, NULL, command->found);
  if (named && is_same_file(named, file)) command->compiler = argv[0];
  else command->compiler = name == argv[0] && equal(name, base_name(path)) && base_name(path) != path ? path : NULL;
  return command->compiler != NULL;
}

int catch_command(const char *file, const char *path, char *const *argv, char *const *env,
                         struct command *command) {
  if (!may_be_compile(argv) || is_disabled(env) || !is_program(file)) return 0;
  if (is_other_cache(base_name(argv[0]))) return catch_cache(argv, env, command);
  return catch_compiler(file, path, argv, env, command);
}

void write_arguments(const char *launcher, const struct command *command, char **into) {
  *into++ = (char *)launcher;
  if (command->cache) *into++ = (char *)command->cache;
  if (command->compiler) *into++ = (char *)command->compiler;
  for (char *const *word = command->rest; (*into++ = *word); word++) {}
}
