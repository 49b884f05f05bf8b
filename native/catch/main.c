// The catcher: `kiln run` preloads it into a build, and it turns each start of a compiler into `kiln COMPILER ARGS…`.
//
// It catches in two places. The wrappers of exec and posix_spawn act before the compiler is loaded, which is quicker, and
// is the only way for a static compiler. The constructor acts inside a compiler that was started in any other way: by a
// static program, by fexecve, or by the shell that ran `kiln env`. system and popen start a shell, which has the wrappers.
//
// The launcher never has the catcher in its environment. So no key names it, and Kiln's steps and its fall-back to the
// plain compiler are not caught.
//
// A wrapper may run between vfork and exec, so it allocates nothing, and writes only to its stack. The library is
// linked with -nostdlib, so that it asks for no version of a symbol and loads under any glibc. It exports only this
// file's functions, since the others would otherwise take the place of a program's own.
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "command.h"
#include "environment.h"
#include "names.h"
#include "text.h"

#pragma GCC visibility push(default)

// A thread may have a small stack. A longer command is left to the constructor, which has the main one.
enum { MAX_WRAPPED_WORDS = 2048 };

typedef int visitor(struct dl_phdr_info *, size_t, void *);

// The definitions that the ones here hide: the C library's, or those of another preloaded library.
static struct {
  __typeof__(execve) *execve, *execvpe;
  __typeof__(posix_spawn) *posix_spawn, *posix_spawnp;
  __typeof__(dl_iterate_phdr) *dl_iterate_phdr;
} next;

// The constructor looks each one up, so dlsym runs here only for a call from an earlier constructor.
static void *look_up(void *known, const char *name) { return known ? known : dlsym(RTLD_NEXT, name); }
#define NEXT(name) ((__typeof__(next.name))look_up(next.name, #name))

static int is_active;

// One call of exec or posix_spawn. `pid` and what follows it are those of posix_spawn.
struct start {
  const char *path;
  char *const *argv, *const *env;
  int searches, spawns;
  pid_t *pid;
  const posix_spawn_file_actions_t *actions;
  const posix_spawnattr_t *attributes;
};

static int start_unchanged(const struct start *call) {
  if (!call->spawns) return (call->searches ? NEXT(execvpe) : NEXT(execve))(call->path, call->argv, call->env);
  return (call->searches ? NEXT(posix_spawnp) : NEXT(posix_spawn))(call->pid, call->path, call->actions,
                                                                   call->attributes, call->argv, call->env);
}

// Starts the program with `entry` as the only catcher in LD_PRELOAD, or with none if that is NULL.
__attribute__((noinline)) static int start_with(const char *entry, struct start call) {
  char preload[MAX_PRELOAD], *env[count_of(call.env) + ADDED_VARIABLES];
  if (!write_preload(value_in(call.env, PRELOAD), entry, preload)) return start_unchanged(&call);
  char **end = replace_preload(call.env, preload, env);
  if (!catcher_in(call.env)) add_settings(call.env, end);
  call.env = env;
  return start_unchanged(&call);
}

// Returns 1 once posix_spawn has started the launcher. Returns 0 if the call is no compile, or Kiln has been removed.
__attribute__((noinline)) static int start_launcher(const char *file, struct start call) {
  struct command command;
  if (!catch_command(file, call.path, call.argv, call.env, &command) || !is_program(own.launcher)) return 0;
  char *argv[count_of(call.argv) + ADDED_ARGUMENTS];
  write_arguments(own.launcher, &command, argv);
  call.path = own.launcher;
  call.argv = argv;
  call.searches = 0;
  return start_with(NULL, call) == 0;
}

static const char *file_of(const struct start *call, char found[PATH_MAX]) {
  if (!call->searches) return call->path;
  return find_program(call->path, environ ? value_in(environ, "PATH") : NULL, NULL, found);
}

__attribute__((noinline)) static int catch_start(struct start call) {
  char found[PATH_MAX];
  call.path = file_of(&call, found);
  // The actions of posix_spawn may change the folder in which a relative path is looked up.
  return call.path && (*call.path == '/' || !call.actions) && start_launcher(call.path, call);
}

// Whether a program that was to start without the catcher gets it back. A build may set an LD_PRELOAD of its own, or
// make its environment afresh, as conda-build and SCons do. A program that starts no compilers gets just what it was given.
__attribute__((noinline)) static int needs_catcher(const struct start *call) {
  char found[PATH_MAX];
  if (is_disabled(call->env)) return 0;
  if (runs_builds(base_name(call->path))) return 1;
  const char *file = file_of(call, found);
  return file && starts_with_magic(file, "#!");
}

// Whether the catcher would show, or do harm, in the program.
static int must_stay_out(const struct start *call) {
  // The loader complains of a library that is gone, as it is after chroot. ldd would list the catcher as a dependency.
  if (!is_allowed(own.library, R_OK) || value_in(call->env, "LD_TRACE_LOADED_OBJECTS")) return 1;
  // A 32-bit program loads an empty library in the catcher's place, and its AddressSanitizer would object to that.
  return base_name(call->path) != call->path && starts_with_magic(call->path, "\177ELF\1");
}

static int start(struct start call) {
  static char *const NO_VARIABLES[] = {NULL};
  if (!is_active || !call.path || !call.argv || !call.argv[0]) return start_unchanged(&call);
  if (!call.env) call.env = NO_VARIABLES;
  if (count_of(call.env) > MAX_WRAPPED_WORDS) return start_unchanged(&call);
  if (may_be_compile(call.argv) && count_of(call.argv) <= MAX_WRAPPED_WORDS && catch_start(call)) return 0;
  const char *entry = catcher_in(call.env);
  if (entry ? !after(entry, own.folder) : !needs_catcher(&call)) return start_unchanged(&call);
  if (must_stay_out(&call)) return entry ? start_with(NULL, call) : start_unchanged(&call);
  // When a build adds to LD_PRELOAD, make takes ${PLATFORM} for a variable. And the catcher must stay last, since it
  // would hide the execv of a library after it.
  return entry && equal(entry, own.entry) ? start_unchanged(&call) : start_with(own.entry, call);
}

static int execute(const char *path, int searches, char *const *argv, char *const *env) {
  return start((struct start){.path = path, .argv = argv, .env = env, .searches = searches});
}

int execve(const char *path, char *const argv[], char *const env[]) { return execute(path, 0, argv, env); }
int execv(const char *path, char *const argv[]) { return execute(path, 0, argv, environ); }
int execvpe(const char *name, char *const argv[], char *const env[]) { return execute(name, 1, argv, env); }
int execvp(const char *name, char *const argv[]) { return execute(name, 1, argv, environ); }

// For the forms that take a list of arguments. With `has_env`, the environment follows the NULL that ends the list.
static int execute_list(const char *path, int searches, int has_env, const char *first, va_list rest) {
  size_t count = 0;
  va_list counted;
  va_copy(counted, rest);
  for (const char *word = first; word; word = va_arg(counted, const char *)) count++;
  va_end(counted);
  char *argv[count + 1];
  argv[0] = (char *)first;
  for (size_t at = 1; at <= count; at++) argv[at] = va_arg(rest, char *);
  return execute(path, searches, argv, has_env ? va_arg(rest, char **) : environ);
}

#define LIST_FORM(name, searches, has_env) \
  int name(const char *path, const char *first, ...) { \
    va_list rest; \
    va_start(rest, first); \
    int result = execute_list(path, searches, has_env, first, rest); \
    va_end(rest); \
    return result; \
  }

LIST_FORM(execl, 0, 0)
LIST_FORM(execle, 0, 1)
LIST_FORM(execlp, 1, 0)

#define SPAWN_FORM(name, searches) \
  int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes, \
           char *const argv[], char *const env[]) { \
    int saved = errno, result = start((struct start){path, argv, env, searches, 1, pid, actions, attributes}); \
    errno = result ? result : saved; \
    return result; \
  }

SPAWN_FORM(posix_spawn, 0)
SPAWN_FORM(posix_spawnp, 1)

struct visit { visitor *visit; void *data; };

static int visit_others(struct dl_phdr_info *library, size_t size, void *data) {
  const struct visit *caller = data;
  return is_catcher(library->dlpi_name) ? 0 : caller->visit(library, size, caller->data);
}

// AddressSanitizer ends a program in which another library comes before its own. It asks here, before any constructor
// runs, and the catcher is left out of the answer. That is safe, since the catcher hides nothing that the sanitizer
// needs to intercept, and it leaves ASAN_OPTIONS to the build.
int dl_iterate_phdr(visitor *visit, void *data) {
  if (next.dl_iterate_phdr) return next.dl_iterate_phdr(visit, data);
  return NEXT(dl_iterate_phdr)(visit_others, &(struct visit){visit, data});
}

// Takes the catcher out of the environment of Kiln's own script, unless that is to run a command of the user's.
static void leave_launcher(char *const *argv) {
  static char preload[MAX_PRELOAD], *env[MAX_WRAPPED_WORDS + 2];
  if (argv[1] && equal(argv[1], "exec")) return;
  if (!write_preload(value_in(environ, PRELOAD), NULL, preload)) return;
  replace_preload(environ, preload, environ);
  if (!argv[1] || !equal(argv[1], "doctor") || count_of(environ) > MAX_WRAPPED_WORDS) return;
  // The doctor learns from this variable that compilers are caught where it was started.
  *replace_preload(environ, preload, env) = "KILN_CATCHING=1";
  environ = env;
}

// The arguments from the script's name on, if the kernel started this process as the interpreter of `path`.
static char **script_arguments(const char *path, char **argv) {
  if (is_same_file(path, "/proc/self/exe")) return NULL;
  if (argv[1] && equal(argv[1], path)) return argv + 1;
  return argv[1] && argv[2] && equal(argv[2], path) ? argv + 2 : NULL;
}

static void catch_this_process(char **argv) {
  char end[PATH_MAX];
  const char *path = (const char *)getauxval(AT_EXECFN);
  // The base is 0 if the loader was run as a program, perhaps with options that Kiln would not pass on.
  if (!path || !argv[0] || !getauxval(AT_BASE)) return;
  const char *name = base_name(path);
  if (!may_be_compile(argv) && !is_compiler(name) && !is_other_cache(name) && !is_kiln(name)) return;
  char **script = script_arguments(path, argv);
  if (script && is_kiln(final_name(path, end))) {
    is_active = 0;
    leave_launcher(script);
    return;
  }
  struct start call = {.path = path, .argv = script ? script : argv, .env = environ};
  start_launcher(script ? path : "/proc/self/exe", call);
}

// glibc passes a constructor the arguments of main.
__attribute__((constructor)) static void construct(int argc, char **argv) {
  int saved = errno;
#ifndef __GLIBC__
  // musl passes none. The kernel has put their count, and then the arguments, just before the first environment.
  argc = 0;
  argv = environ > (char **)__builtin_frame_address(0) ? environ - 1 : NULL;
  for (; argv && (size_t)argv[-1] != (size_t)argc; argv--) argc++;
#endif
  next.execve = NEXT(execve);
  next.execvpe = NEXT(execvpe);
  next.posix_spawn = NEXT(posix_spawn);
  next.posix_spawnp = NEXT(posix_spawnp);
  next.dl_iterate_phdr = NEXT(dl_iterate_phdr);
  is_active = environ && remember_environment(environ);
  if (is_active && argc > 0) catch_this_process(argv);
  errno = saved;
}
