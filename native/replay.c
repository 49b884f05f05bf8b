// Preloaded into a compiler's wrappers once Kiln has met an error in the source. The driver that they start prints
// the messages that Kiln already has, and ends with their status, so the wrappers act on a failure without a second
// compile. Any other command runs as usual, and so does a second try of this one, before which a wrapper may have
// changed a file or a variable. src/drivers/replay.ts writes the files of the folder KILN_REPLAY:
//
//   command          the driver's real path and its arguments, each ended by NUL
//   stdout, stderr   its messages
//   status           one byte
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Empty, which names no file, if there is no such folder.
static const char *path_of(const char *name) {
  static char file[PATH_MAX];
  const char *folder = getenv("KILN_REPLAY");
  return folder && snprintf(file, sizeof file, "%s/%s", folder, name) < PATH_MAX ? file : "";
}

static FILE *open_part(const char *name) { return fopen(path_of(name), "re"); }

static int goes_on_with(FILE *command, const char *word) {
  do {
    if (getc(command) != (unsigned char)*word) return 0;
  } while (*word++);
  return 1;
}

static int is_failed_command(char **argv) {
  char program[PATH_MAX] = {0};
  FILE *command = open_part("command");
  if (!command) return 0;
  int same = readlink("/proc/self/exe", program, sizeof program - 1) > 0 && goes_on_with(command, program);
  for (char **word = argv + 1; same && *word; word++) same = goes_on_with(command, *word);
  same = same && getc(command) == EOF;
  fclose(command);
  return same;
}

static void copy(FILE *from, FILE *to) {
  char piece[4096];
  for (size_t size; (size = fread(piece, 1, sizeof piece, from));) fwrite(piece, 1, size, to);
  fflush(to);
}

// Only glibc gives a constructor the program's arguments.
#ifdef __GLIBC__
__attribute__((constructor))
#else
__attribute__((unused))
#endif
static void replay(int argc, char **argv) {
  if (argc < 1 || !is_failed_command(argv)) return;
  FILE *output = open_part("stdout"), *errors = open_part("stderr"), *status = open_part("status");
  if (!output || !errors || !status || unlink(path_of("command"))) return;
  copy(output, stdout);
  copy(errors, stderr);
  _exit(getc(status));
}
