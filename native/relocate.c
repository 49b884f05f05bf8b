// Runs a step on a build farm's worker as if on the user's machine. It is sent with every step.
//
//   relocate run         in the action's input root
//   relocate sum FILE    prints the file's checksum
//
// It lays out a copy of the user's files in a folder, as the file `plan` says, and puts that
// folder before every absolute path that the program names. This needs no privileges or namespaces,
// and nothing of the worker's but its kernel. The report of tracer.h goes to out/report.
//
// The plan is rows of six NUL-terminated fields: KIND PATH SOURCE MODE MTIME CHECKSUM.
//   d  a folder                     l  a link to SOURCE
//   f  a copy of SOURCE             p  the same for a program, made to use the loader in the root
//   b  a library, left at SOURCE    s  a stand-in of SOURCE bytes, for a file that is only looked at
//   o  an output, moved to SOURCE   x  a file that the program may leave
//   a  PATH is an argument          e  PATH is NAME=VALUE, for the environment
//   c  the first row: the working folder, the step's own folder, the umask and the terminal's width
// With a CHECKSUM, SOURCE is the worker's own file, and nothing runs unless it matches.
// Arguments and variables are in the plan because workers add to the latter, and re-encode both.
#ifndef __x86_64__
#error only x86-64 workers are supported
#endif

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checksum.h"
#include "tracer.h"

enum { FIRST_LOADER_FD = FOLDER_FD + 1, RED_ZONE = 128 };
struct row { char *kind, *path, *source, *mode, *mtime, *checksum; };

// Saved registers. The C library expects a system call to preserve its arguments, so they are restored on return.
static struct saved { pid_t pid; struct user_regs_struct registers; struct saved *next; } *saved_calls;
static char start_folder[PATH_MAX];
static long files_in_root;

static struct saved *saved_of(pid_t pid) {
  struct saved *call = saved_calls;
  while (call && call->pid != pid) call = call->next;
  if (call) return call;
  if (!(call = malloc(sizeof *call))) give_up("memory");
  *call = (struct saved){.pid = pid, .next = saved_calls};
  return saved_calls = call;
}

static void poke(pid_t pid, unsigned long address, const void *bytes, size_t size) {
  struct iovec local = {(void *)bytes, size}, remote = {(void *)address, size};
  if (process_vm_writev(pid, &local, 1, &remote, 1, 0) == (ssize_t)size) return;
  // process_vm_writev does not grow the stack; a write to /proc/PID/mem does.
  char name[32];
  sprintf(name, "/proc/%d/mem", pid);
  int memory = open(name, O_WRONLY | O_CLOEXEC);
  if (pwrite(memory, bytes, size, address) != (ssize_t)size) give_up(name);
  close(memory);
}

static long answer_getcwd(pid_t pid, unsigned long into, size_t room) {
  char path[PATH_MAX];
  if (!descriptor_path(pid, AT_FDCWD, path)) return -ENOENT;
  size_t size = strlen(path) + 1;
  if (size > room) return -ERANGE;
  poke(pid, into, path, size);
  return size;
}

static long answer_readlink(pid_t pid, int base, const char *name, unsigned long into, size_t room) {
  char link[3 * PATH_MAX], moved[3 * PATH_MAX], target[PATH_MAX];
  if (starts(name, "/proc/self/")) sprintf(link, "/proc/%d/%s", pid, name + 11);
  else if (*name == '/') strcpy(link, on_disk(name, moved));
  else if (base == AT_FDCWD) sprintf(link, "/proc/%d/cwd/%s", pid, name);
  else sprintf(link, "/proc/%d/fd/%d/%s", pid, base, name);
  ssize_t length = strcmp(name, "/proc/self") ? readlink(link, target, sizeof target - 1) : sprintf(target, "%d", pid);
  if (length < 0) return -errno;
  target[length] = 0;
  // A link that leaves the root stands for a library (row kind `b`), which on the user's machine is a regular file.
  if (!as_seen(target) && *target == '/' && !starts(name, "/proc/") && !starts(name, "/dev/")) return -EINVAL;
  size_t size = strlen(target) < room ? strlen(target) : room;
  poke(pid, into, target, size);
  return size;
}

// Which argument is the old name in a call that has two paths.
static int first_of_two(int number) {
  if (number == SYS_rename || number == SYS_link) return 0;
  return number == SYS_renameat || number == SYS_renameat2 || number == SYS_linkat ? 1 : NONE;
}

static int steer(pid_t pid, const struct call *call, struct user_regs_struct *registers) {
  unsigned long long *args[] = {&registers->rdi, &registers->rsi, &registers->rdx, &registers->r10};
  char name[PATH_MAX], moved[3 * PATH_MAX];
  if (call->number == SYS_getcwd || (call->kind == 'l' && peek_path(pid, *args[call->path], name))) {
    int base = call->folder == NONE ? AT_FDCWD : (int)*args[call->folder];
    registers->rax = call->kind ? answer_readlink(pid, base, name, *args[call->path + 1], *args[call->path + 2])
                                : answer_getcwd(pid, *args[0], *args[1]);
    registers->orig_rax = -1;
    ptrace(PTRACE_SETREGS, pid, 0, registers);
    return 0;
  }
  struct user_regs_struct before = *registers;
  unsigned long below = registers->rsp - RED_ZONE;
  int positions[] = {call->path, first_of_two(call->number)};
  for (int i = 0; i < 2; i++) {
    if (positions[i] == NONE || !peek_path(pid, *args[positions[i]], name) || on_disk(name, moved) == name) continue;
    below -= strlen(moved) + 1;
    poke(pid, below, moved, strlen(moved) + 1);
    *args[positions[i]] = below;
  }
  if (below == registers->rsp - RED_ZONE) return 0;
  saved_of(pid)->registers = before;
  ptrace(PTRACE_SETREGS, pid, 0, registers);
  return 1;
}

static void restore(pid_t pid) {
  struct user_regs_struct now, *before = &saved_of(pid)->registers;
  if (ptrace(PTRACE_GETREGS, pid, 0, &now)) return;
  now.rdi = before->rdi, now.rsi = before->rsi, now.rdx = before->rdx, now.r10 = before->r10;
  ptrace(PTRACE_SETREGS, pid, 0, &now);
}

// The kernel opens a program's loader itself, unseen by the tracer, so patch PT_INTERP to an open descriptor of ours.
static void use_own_loader(int program) {
  static int next_descriptor = FIRST_LOADER_FD;
  Elf64_Ehdr header = {0};
  Elf64_Phdr segment;
  if (pread(program, &header, sizeof header, 0) < 0) give_up("read");
  for (int i = 0; i < header.e_phnum; i++) {
    char name[PATH_MAX] = "", moved[3 * PATH_MAX];
    if (pread(program, &segment, sizeof segment, header.e_phoff + i * sizeof segment) != sizeof segment) return;
    if (segment.p_type != PT_INTERP) continue;
    if (pread(program, name, sizeof name - 1, segment.p_offset) < 0) give_up("read");
    if (dup2(open(on_disk(name, moved), O_RDONLY | O_CLOEXEC), next_descriptor) < 0) give_up(name);
    ssize_t size = sprintf(name, "/proc/self/fd/%d", next_descriptor++) + 1;
    if (size > (ssize_t)segment.p_filesz || pwrite(program, name, size, segment.p_offset) != size) give_up("loader");
  }
}

static void copy(const char *from, int into) {
  int source = open(from, O_RDONLY | O_CLOEXEC);
  for (ssize_t sent; (sent = sendfile(into, source, NULL, 1 << 30));) if (sent < 0) give_up(from);
  close(source);
}

// Returns whether the time was kept. Line tables and gcc's `#pragma once` depend on it.
static int set_time(int file, long long ns) {
  struct timespec time = {ns / 1000000000, ns % 1000000000}, times[] = {time, time};
  struct stat now;
  return !futimens(file, times) && !fstat(file, &now) && now.st_mtim.tv_sec == time.tv_sec;
}

// Creates the root in the first folder that keeps file times. Buildbarn's virtual folders accept a time and forget it.
static void make_root(void) {
  const char *parents[] = {"out", getenv("TMPDIR"), "/tmp"};
  for (int i = 0; i < 3; i++) {
    char name[PATH_MAX];
    if (!parents[i]) continue;
    snprintf(name, sizeof name, "%s/kiln-root-XXXXXX", parents[i]);
    int file = mkstemp(name), kept = file >= 0 && set_time(file, 1000000000000000000);
    if (file >= 0) close(file), unlink(name);
    if (kept && !mkdir(name, 0700) && realpath(name, root)) return;
  }
  errno = ENOTSUP;
  give_up("no folder keeps file times");
}

static void make_file(const struct row *row, const char *path) {
  int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) give_up(path);
  if (*row->kind != 's') copy(row->source, file);
  else if (ftruncate(file, atoll(row->source))) give_up(path);
  if (*row->kind == 'p') use_own_loader(file);
  if (fchmod(file, atoi(row->mode)) || !set_time(file, atoll(row->mtime)) || close(file)) give_up(path);
}

static void check_tool(const struct row *row) {
  char sum[CHECKSUM_ROOM];
  checksum(row->source, sum);
  if (!strcmp(sum, row->checksum)) return;
  fprintf(stderr, "the worker's %s is %s\n", row->source, *sum ? "not the one on this machine" : "missing");
  exit(124);
}

static void lay_out(const struct row *row) {
  char moved[3 * PATH_MAX], target[3 * PATH_MAX];
  const char *path = on_disk(row->path, moved);
  switch (*row->kind) {
    case 'e': putenv(row->path); return;
    case 'a': case 'c': case 'o': case 'x': return;
    case 'd': if (mkdir(path, 0755)) give_up(path); return;
    case 'l': if (symlink(on_disk(row->source, target), path)) give_up(path); break;
    case 'b': if (!realpath(row->source, target) || symlink(target, path)) give_up(path); break;
    default: make_file(row, path);
  }
  files_in_root++;
}

// Removes one file of the root. This is not left to the worker: some cannot remove a name that is not ASCII.
static int clear_away(const char *path, const struct stat *stats, int type, struct FTW *walk) {
  (void)stats, (void)walk;
  if (type != FTW_DP) files_in_root--;
  return remove(path);
}

static void collect(const struct row *rows, size_t count) {
  char moved[3 * PATH_MAX];
  struct stat made;
  if (chdir(start_folder)) give_up(start_folder);
  for (size_t i = 0; i < count; i++) {
    const char *path = on_disk(rows[i].path, moved);
    if (*rows[i].kind == 'o' && rename(path, rows[i].source) && errno == EXDEV && !stat(path, &made)) {
      int output = open(rows[i].source, O_WRONLY | O_CREAT | O_EXCL, made.st_mode & 0777);
      copy(path, output);
      if (close(output)) give_up(rows[i].source);
    }
    if (strchr("ox", *rows[i].kind)) unlink(path);
  }
  if (nftw(root, clear_away, 32, FTW_PHYS | FTW_DEPTH) || files_in_root) unknown("writes extra files");
}

static size_t read_plan(struct row **rows) {
  char **fields = NULL;
  size_t count = 0;
  FILE *plan = fopen("plan", "re");
  if (!plan) give_up("plan");
  for (;;) {
    char *text = NULL;
    if (getdelim(&text, &(size_t){0}, 0, plan) <= 0) break;
    if (count % 4096 == 0 && !(fields = realloc(fields, (count + 4096) * sizeof *fields))) give_up("memory");
    fields[count++] = text;
  }
  fclose(plan);
  *rows = (struct row *)fields;
  return count / 6;
}

int main(int argc, char **argv) {
  char moved[3 * PATH_MAX], sum[CHECKSUM_ROOM];
  struct row *rows;
  struct rusage usage;
  if (argc == 3) return checksum(argv[2], sum), fputs(sum, stdout) < 0;
  if (argc != 2) return 125;
  size_t count = read_plan(&rows), words = 0;
  char **command = calloc(count + 1, sizeof *command);
  for (size_t i = 0; command && i < count; i++) if (*rows[i].kind == 'a') command[words++] = rows[i].path;
  if (!words) give_up("plan");
  for (size_t i = 0; i < count; i++) if (*rows[i].checksum) check_tool(&rows[i]);
  mkdir("out", 0755);
  if (!realpath(".", start_folder)) give_up(".");
  make_root();
  clearenv();
  for (size_t i = 0; i < count; i++) lay_out(&rows[i]);
  open_report(open("out/report", O_WRONLY | O_CREAT | O_EXCL, 0644));
  if (chdir(on_disk(rows->path, moved))) give_up(rows->path);
  folder = rows->source;
  umask(atoi(rows->mode));
  before_call = steer;
  after_call = restore;
  int status = follow(command, atoi(rows->mtime), &usage);
  // Let the terminal's copier finish: a worker may stop reading standard error as soon as this process ends.
  if (copier) waitpid(copier, NULL, 0);
  collect(rows, count);
  return finish(status, &usage);
}
