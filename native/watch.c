// Watches the user's own work, for `kiln exec` and a Python `Step`.
//
//   watch REPORT DIST run PROGRAM ARGS...    becomes PROGRAM, with a tracer beside it
//   watch REPORT DIST attach PID             traces a running process once standard input has ended, and then closes standard output
//
// tracer.h stops a compiler with a seccomp filter, which can never be taken off: the program could not be debugged,
// run a set-user-ID program, start a Kiln server or outlive its tracer. This tracer stops at every system call instead.
// So it can simply exit, and the work goes on as if it had never been traced.
//
// src/inputs/watch-report.ts describes the report. The server appends to it too, so each write holds whole records.
#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "report.h"
#include "tracee.h"

// musl, and glibc before 2.28, lack these.
#ifndef RENAME_NOREPLACE
enum { RENAME_NOREPLACE = 1, RENAME_EXCHANGE = 2 };
#endif

enum { REPORT_FD = 3, MAX_LINKS = 40, LINGER_SECONDS = 2, FCHMODAT2 = 452, CLONE3 = 435 };

// What a call does to its path. `flags` is the position of its AT_ or O_ flags, or of a folder's mode.
enum action { OPEN, OPEN_HOW, CREAT, STAT, LSTAT, ACCESS, READLINK, EXEC, LIST, MKDIR, REMOVE, EDIT, MAKE, LINK, RENAME };
static const struct path_call { int number; enum action action; int folder, path, flags; } PATH_CALLS[] = {
  {SYS_openat, OPEN, 0, 1, 2}, {OPENAT2, OPEN_HOW, 0, 1, 2}, {SYS_newfstatat, STAT, 0, 1, 3}, {STATX, STAT, 0, 1, 2},
  {SYS_faccessat, ACCESS, 0, 1, NONE}, {FACCESSAT2, ACCESS, 0, 1, 3}, {SYS_chdir, ACCESS, NONE, 0, NONE},
  {SYS_statfs, ACCESS, NONE, 0, NONE}, {SYS_readlinkat, READLINK, 0, 1, NONE},
  {SYS_execve, EXEC, NONE, 0, NONE}, {SYS_execveat, EXEC, 0, 1, 4}, {SYS_getdents64, LIST, 0, NONE, NONE},
  {SYS_mkdirat, MKDIR, 0, 1, 2}, {SYS_unlinkat, REMOVE, 0, 1, NONE}, {SYS_truncate, EDIT, NONE, 0, NONE},
  {SYS_fchmodat, EDIT, 0, 1, NONE}, {FCHMODAT2, EDIT, 0, 1, 3}, {SYS_fchmod, EDIT, 0, NONE, NONE},
  {SYS_utimensat, EDIT, 0, 1, 3}, {SYS_symlinkat, MAKE, 1, 2, NONE}, {SYS_mknodat, MAKE, 0, 1, NONE},
  {SYS_linkat, LINK, 2, 3, 4}, {SYS_renameat, RENAME, 2, 3, NONE}, {SYS_renameat2, RENAME, 2, 3, 4},
#ifdef SYS_open
  {SYS_open, OPEN, NONE, 0, 1}, {SYS_creat, CREAT, NONE, 0, NONE}, {SYS_stat, STAT, NONE, 0, NONE},
  {SYS_lstat, LSTAT, NONE, 0, NONE}, {SYS_access, ACCESS, NONE, 0, NONE}, {SYS_readlink, READLINK, NONE, 0, NONE},
  {SYS_getdents, LIST, 0, NONE, NONE}, {SYS_mkdir, MKDIR, NONE, 0, 1}, {SYS_unlink, REMOVE, NONE, 0, NONE},
  {SYS_rmdir, REMOVE, NONE, 0, NONE}, {SYS_chmod, EDIT, NONE, 0, NONE}, {SYS_utime, EDIT, NONE, 0, NONE},
  {SYS_utimes, EDIT, NONE, 0, NONE}, {SYS_symlink, MAKE, NONE, 1, NONE}, {SYS_mknod, MAKE, NONE, 0, NONE},
  {SYS_link, LINK, NONE, 1, NONE}, {SYS_rename, RENAME, NONE, 1, NONE},
#endif
};

// A path without links, its state, and the folder from which a relative name led to it.
struct place { char path[2 * PATH_MAX], state[PATH_MAX + 2], origin[PATH_MAX]; };

// A call that changes something is reported when it returns, as `kind` if it succeeded. `source` is what a rename moves.
static struct task { pid_t id, process; int in_call, is_listing; char kind, listed[2 * PATH_MAX]; struct place target, source; } **tasks;
static size_t task_count;
static char *unwritten, report_path[64];
static size_t unwritten_size;
static const char *dist;

static void flush_report(void) {
  // The reader takes a report without its last record for incomplete.
  if (fflush(report) || write(REPORT_FD, unwritten, unwritten_size) != (ssize_t)unwritten_size) _exit(125);
  rewind(report);
}

static void record(char kind, pid_t process, const char *path, const char *state, const char *origin) {
  field((char[]){kind, 0}); number(process); field(path); field(state); field(origin);
}

static void record_place(char kind, const struct task *task, const struct place *place) {
  record(kind, task->process, place->path, place->state, place->origin);
}

// The kernel detaches every task when its tracer exits.
static _Noreturn void let_go(const char *reason) {
  record(reason ? 'U' : 'Z', 0, reason ? reason : "", "", "");
  flush_report();
  _exit(0);
}

static pid_t status_field(pid_t id, const char *name) {
  char text[4096];
  sprintf(text, "/proc/%d/status", id);
  int file = open(text, O_RDONLY);
  ssize_t length = read(file, text, sizeof text - 1);
  close(file);
  text[length < 0 ? 0 : length] = 0;
  const char *line = strstr(text, name);
  return line ? atoi(line + strlen(name)) : 0;
}

static struct task *find_task(pid_t id) {
  for (size_t at = 0; at < task_count; at++) if (tasks[at]->id == id) return tasks[at];
  return NULL;
}

static struct task *task_of(pid_t id) {
  struct task *task = find_task(id);
  if (task) return task;
  if (!(tasks = realloc(tasks, ++task_count * sizeof *tasks)) || !(task = calloc(1, sizeof *task))) _exit(125);
  task->id = id;
  task->process = status_field(id, "\nTgid:");
  char parent[16];
  sprintf(parent, "%d", status_field(id, "\nPPid:"));
  if (task->process == id) record('F', id, parent, "", "");
  return tasks[task_count - 1] = task;
}

static void forget_task(pid_t id) {
  for (size_t at = 0; at < task_count; at++) {
    if (tasks[at]->id != id) continue;
    free(tasks[at]);
    tasks[at] = tasks[--task_count];
    return;
  }
}

static void read_state(struct place *place) {
  struct stat s;
  if (lstat(place->path, &s)) strcpy(place->state, "-");
  else if (S_ISDIR(s.st_mode)) sprintf(place->state, "d%lld.%ld", (long long)s.st_mtim.tv_sec, s.st_mtim.tv_nsec);
  else if (!S_ISLNK(s.st_mode)) stat_settled(place->path, place->state);
  else {
    ssize_t length = readlink(place->path, place->state + 1, PATH_MAX);
    *place->state = '>';
    place->state[length < 0 ? 1 : length + 1] = 0;
  }
}

// Resolves `name` as the kernel would for this task, and reports the links and the `..` on the way.
// It stops at the first part that is absent, and then returns 0 if that is not the last.
static int resolve(const struct task *task, int base, const char *name, int follows, struct place *place) {
  char rest[2 * PATH_MAX], joined[3 * PATH_MAX + 8], *path = place->path, *part = strcpy(rest, name);
  *place->origin = 0;
  if (*name != '/' && !descriptor_path(task->id, base, place->origin)) return *path = 0;
  strcpy(path, strcmp(place->origin, "/") ? place->origin : "");
  for (int links = 0; *(part += strspn(part, "/"));) {
    size_t length = strcspn(part, "/"), end = strlen(path);
    if (end + length + 32 > PATH_MAX) let_go("it uses a very long path");
    sprintf(path + end, "/%.*s", (int)length, part);
    part += length;
    if (!strcmp(path + end, "/.")) { path[end] = 0; continue; }
    if (!strcmp(path + end, "/..")) {
      path[end] = 0;
      if (!end) continue;
      record('l', task->process, path, "d", place->origin);
      *strrchr(path, '/') = 0;
      continue;
    }
    if (!strcmp(path, "/proc/self") || !strcmp(path, "/proc/thread-self")) sprintf(path, "/proc/%d", task->id);
    read_state(place);
    int is_last = !part[strspn(part, "/")];
    if (*place->state == 'd' && !is_last) continue;
    if (*place->state != '>' || !(follows || *part) || ++links > MAX_LINKS) return is_last;
    // A descriptor's link may name a pipe, which has no path.
    if (starts(path, "/proc/") && place->state[1] != '/') return is_last;
    record_place('l', task, place);
    if (snprintf(joined, sizeof joined, "%s%s", place->state + 1, part) >= (int)sizeof rest) let_go("it uses a very long path");
    part = strcpy(rest, joined);
    if (*rest == '/') *path = *place->origin = 0;
    else path[end] = 0;
  }
  if (!*path) strcpy(path, "/");
  read_state(place);
  return 1;
}

// Returns whether the call names a path of its own, and not only a descriptor.
static int name_of(const struct task *task, const unsigned long *args, int position, char *name) {
  *name = 0;
  if (position == NONE || !args[position] || peek_path(task->id, args[position], name)) return *name;
  // The call fails too if the address is bad.
  if (errno != EFAULT && errno != ESRCH) let_go("its memory cannot be read");
  return *name = 0;
}

static void record_listing(const struct task *task, const struct place *place) {
  DIR *listed = opendir(place->path);
  if (!listed) let_go("a folder cannot be listed");
  field("d"); number(task->process); field(place->path);
  for (struct dirent *entry; (entry = readdir(listed));) {
    struct stat s;
    if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
    int type = entry->d_type;
    if (type == DT_UNKNOWN && !fstatat(dirfd(listed), entry->d_name, &s, AT_SYMLINK_NOFOLLOW)) type = IFTODT(s.st_mode);
    fprintf(report, "/%c%s", type == DT_DIR ? 'd' : type == DT_LNK ? 'l' : 'f', entry->d_name);
  }
  closedir(listed);
  field(""); field(place->origin);
}

// The kernel opens a script's interpreter itself, and ignores the privileges of a program that is traced.
static void record_program(const struct task *task, struct place *program) {
  for (int depth = 0; depth < 5; depth++) {
    char line[256] = "";
    struct stat s;
    record_place('r', task, program);
    if (stat(program->path, &s) || !S_ISREG(s.st_mode)) return;
    if (geteuid() && (s.st_mode & (S_ISUID | S_ISGID) || getxattr(program->path, "security.capability", NULL, 0) > 0))
      let_go("it runs a privileged program");
    int file = open(program->path, O_RDONLY);
    ssize_t length = read(file, line, sizeof line - 1);
    close(file);
    char *interpreter = length > 2 && starts(line, "#!") ? strtok(line + 2, " \t\n") : NULL;
    if (!interpreter) return;
    resolve(task, AT_FDCWD, interpreter, 1, program);
  }
}

static void on_open(struct task *task, int base, const char *name, unsigned long flags) {
  int exclusive = (flags & O_CREAT) && (flags & O_EXCL), follows = !exclusive && !(flags & O_NOFOLLOW);
  int reached = resolve(task, base, name, follows, &task->target), writes = flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC);
  if (!reached || flags & O_DIRECTORY) record_place('a', task, &task->target);
  else if (flags & O_PATH) record_place(follows ? 's' : 'n', task, &task->target);
  else if (exclusive) task->kind = 'c';
  else if (flags & O_TRUNC) task->kind = 'w';
  else {
    if (!(flags & O_WRONLY)) record_place('r', task, &task->target);
    if (writes) task->kind = 'e';
  }
  // Without O_CREAT the call also asks whether the file exists.
  if (task->kind && !(flags & O_CREAT)) record_place('a', task, &task->target);
}

static void on_path_call(struct task *task, const struct path_call *call, const unsigned long *args) {
  char name[PATH_MAX];
  enum action action = call->action;
  struct place *target = &task->target;
  int base = call->folder == NONE ? AT_FDCWD : (int)args[call->folder], was_listing = task->is_listing;
  unsigned long flags = call->flags == NONE ? 0 : args[call->flags];
  if (!name_of(task, args, call->path, name) && action != LIST && action != EDIT && action != EXEC) return;
  if (action == OPEN_HOW) peek(task->id, flags, &flags, sizeof flags);
  task->is_listing = action == LIST;
  if (action == OPEN || action == OPEN_HOW || action == CREAT) {
    on_open(task, base, name, action == CREAT ? O_WRONLY | O_CREAT | O_TRUNC : flags);
    return;
  }
  if (action == LINK || action == RENAME) {
    char from[PATH_MAX];
    if (action == RENAME && flags & RENAME_EXCHANGE) let_go("it exchanges two files");
    if (!name_of(task, args, call->folder == NONE ? 0 : 1, from) && action == RENAME) return;
    resolve(task, call->folder == NONE ? AT_FDCWD : (int)args[0], from, action == LINK && flags & AT_SYMLINK_FOLLOW, &task->source);
    if (action == LINK) { record_place('r', task, &task->source); *task->source.path = 0; }
  }
  int follows = (action == STAT || action == ACCESS || action == EXEC || action == EDIT) && !(flags & AT_SYMLINK_NOFOLLOW);
  // A traced process asks for the report's size to learn how far the report has come.
  if (!strcmp(name, report_path)) { flush_report(); return; }
  int reached = resolve(task, base, name, follows, target);
  if (action == STAT || action == LSTAT) record_place(follows ? 's' : 'n', task, target);
  else if (action == EXEC) record_program(task, target);
  else if (action == LIST) {
    if (*target->state == 'd' && !(was_listing && !strcmp(task->listed, target->path))) record_listing(task, target);
    strcpy(task->listed, target->path);
  } else if (action == ACCESS || action == READLINK) record_place('a', task, target);
  else if (!reached) { if (action != MKDIR) record_place('a', task, target); }
  else if (action == MKDIR) task->kind = (flags & 0777) == 0700 ? 'M' : 'm';
  else if (action == RENAME) task->kind = flags & RENAME_NOREPLACE ? 'c' : 'w';
  else task->kind = action == REMOVE ? 'u' : action == EDIT ? 'e' : 'c';
}

static void on_socket_call(struct task *task, char kind, unsigned long address, size_t size) {
  struct { struct sockaddr_un un; char end; } peer = {0};
  char *name = peer.un.sun_path;
  if (peek(task->id, address, &peer, size < sizeof peer.un ? size : sizeof peer.un) < 3 || peer.un.sun_family != AF_UNIX) return;
  if (*name) resolve(task, AT_FDCWD, name, 1, &task->target);
  else { sprintf(task->target.path, "@%s", name + 1); *task->target.state = *task->target.origin = 0; }
  task->kind = kind;
  // The server may append to the report as soon as it has a request.
  flush_report();
}

static int is_node(pid_t id) {
  char link[64], program[PATH_MAX] = "";
  sprintf(link, "/proc/%d/exe", id);
  return readlink(link, program, sizeof program - 1) > 0 && starts(strrchr(program, '/'), "/node");
}

static void on_entry(struct task *task, long call, const unsigned long *args) {
  unsigned long flags = args[0];
  *task->source.path = 0;
  if (call == CLONE3) peek(task->id, args[0], &flags, sizeof flags);
  // LeakSanitizer stops its own threads from an untraced one.
  if (call == SYS_ptrace || ((call == SYS_clone || call == CLONE3) && flags & CLONE_UNTRACED)) let_go("it uses ptrace itself");
  if (call == SYS_chroot || call == SYS_pivot_root || call == SYS_mount || call == SYS_setns) let_go("it changes its view of the files");
  // libuv makes one ring of this size, only to batch calls of epoll_ctl.
  if (call == IO_URING_SETUP && !(args[0] == 256 && is_node(task->id))) let_go("it uses io_uring");
  if (call == SYS_connect || call == SYS_bind) on_socket_call(task, call == SYS_bind ? 'c' : 'C', args[1], args[2]);
  for (size_t at = 0; at < sizeof PATH_CALLS / sizeof *PATH_CALLS; at++)
    if (PATH_CALLS[at].number == call) on_path_call(task, &PATH_CALLS[at], args);
}

static void on_result(struct task *task, long result) {
  char kind = task->kind;
  task->kind = 0;
  if (result < 0 && kind == 'C') return;
  if (*task->source.path) record_place(result < 0 ? 'a' : 'v', task, &task->source);
  if (result >= 0) record_place(kind, task, &task->target);
  else record_place((kind == 'm' || kind == 'M') && *task->target.state == 'd' ? 'm' : 'a', task, &task->target);
}

static void on_system_call(struct task *task) {
  struct user_regs_struct registers;
  struct iovec into = {&registers, sizeof registers};
  task->in_call = !task->in_call;
  if ((!task->in_call && !task->kind) || ptrace(PTRACE_GETREGSET, task->id, NT_PRSTATUS, &into)) return;
  if (into.iov_len != sizeof registers) let_go("it runs a 32-bit program");
  if (!task->in_call) { on_result(task, RESULT(registers)); return; }
  unsigned long args[] = ARGUMENTS(registers);
  on_entry(task, CALL_NUMBER(registers), args);
}

// Reports the task's program and arguments. Returns 0 for Kiln's server, which is left untraced.
static int record_start(struct task *task) {
  char file[64], *word = NULL;
  size_t capacity = 0;
  int is_kilns = 0;
  sprintf(file, "/proc/%d/exe", task->id);
  resolve(task, AT_FDCWD, file, 1, &task->target);
  record_place('X', task, &task->target);
  sprintf(file, "/proc/%d/cmdline", task->id);
  FILE *words = fopen(file, "r");
  for (int at = 0; words && getdelim(&word, &capacity, 0, words) > 0; at++) {
    record('A', task->process, word, "", "");
    if (at <= 2 && starts(word, dist)) is_kilns |= !strcmp(word + strlen(dist), "/server.js");
  }
  if (words) fclose(words);
  free(word);
  return !is_kilns;
}

static int seize(pid_t id) {
  long options = PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACESYSGOOD;
  if (ptrace(PTRACE_SEIZE, id, 0, options)) return 0;
  ptrace(PTRACE_INTERRUPT, id, 0, 0);
  task_of(id);
  return 1;
}

// Seizes each thread of a process, and the processes that it has started.
static void seize_family(pid_t process) {
  char path[64];
  for (size_t known = -1; known != task_count;) {
    known = task_count;
    sprintf(path, "/proc/%d/task", process);
    DIR *threads = opendir(path);
    for (struct dirent *entry; threads && (entry = readdir(threads));) {
      pid_t id = atoi(entry->d_name), child;
      if (!id || find_task(id)) continue;
      // A task that has ended has no memory, and one that a seized task has just made is traced already.
      if (!seize(id) && status_field(id, "\nVmSize:") && status_field(id, "\nTracerPid:") != getpid()) let_go("ptrace is not allowed");
      if (id == process && find_task(id)) record_start(find_task(id));
      sprintf(path, "/proc/%d/task/%d/children", process, id);
      FILE *children = fopen(path, "r");
      while (children && fscanf(children, "%d", &child) == 1) if (child != getpid()) seize_family(child);
      if (children) fclose(children);
    }
    if (threads) closedir(threads);
  }
}

static volatile sig_atomic_t has_lingered;

// The alarm repeats, in case it came just before a wait.
static void on_alarm(int signal) { (void)signal; has_lingered = 1; alarm(1); }

static _Noreturn void trace_until_done(pid_t first) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
  for (;;) {
    int status, signal = 0;
    unsigned long other;
    if (has_lingered) let_go("it leaves a process running");
    pid_t id = waitpid(-1, &status, __WALL);
    if (id < 0 && errno == EINTR) continue;
    if (id < 0) let_go(NULL);
    if (!WIFSTOPPED(status)) {
      // A helper of the program, such as `tee`, may end a little later.
      forget_task(id);
      if (id == first) alarm(LINGER_SECONDS);
      continue;
    }
    struct task *task = task_of(id);
    int event = status >> 16;
    if (WSTOPSIG(status) == (SIGTRAP | 0x80)) on_system_call(task);
    else if (event == 0) signal = WSTOPSIG(status);
    else if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP) { ptrace(PTRACE_LISTEN, id, 0, 0); continue; }
    else if (event == PTRACE_EVENT_EXEC) {
      // A thread that starts a program takes over its process's id.
      if (!ptrace(PTRACE_GETEVENTMSG, id, 0, &other) && (pid_t)other != id) forget_task(other);
      task->in_call = 1;
      task->kind = 0;
      if (!record_start(task)) { ptrace(PTRACE_DETACH, id, 0, 0); forget_task(id); continue; }
    } else if (event != PTRACE_EVENT_STOP && !ptrace(PTRACE_GETEVENTMSG, id, 0, &other) && !kill(other, 0)) task_of(other);
    if (ftell(report) > 1 << 18) flush_report();
    ptrace(PTRACE_SYSCALL, id, 0, signal);
  }
}

// The server finds the report through the name and the descriptor (src/inputs/watch-report.ts).
static void become_tracer(const char *file) {
  int opened = open(file, O_WRONLY | O_APPEND);
  if (opened < 0 || dup2(opened, REPORT_FD) < 0) _exit(125);
  sprintf(report_path, "/proc/%d/fd/%d", getpid(), REPORT_FD);
  if (!(report = open_memstream(&unwritten, &unwritten_size))) _exit(125);
  prctl(PR_SET_NAME, "kiln-watch");
  // Signals from the terminal are for the work.
  setsid();
}

static _Noreturn void attach(const char *file, pid_t process) {
  char nothing;
  become_tracer(file);
  while (read(STDIN_FILENO, &nothing, 1) > 0) {}
  seize_family(process);
  close(STDOUT_FILENO);
  trace_until_done(process);
}

// The tracer is no child of the program, which may wait for all of its children.
static int run(const char *file, char **argv) {
  int ends[2];
  pid_t program = getpid(), tracer, between = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
  if (between == 0) {
    if (fork()) _exit(0);
    close(ends[0]);
    int line = fcntl(ends[1], F_DUPFD, REPORT_FD + 1);
    close(ends[1]);
    become_tracer(file);
    tracer = getpid();
    if (write(line, &tracer, sizeof tracer) < 0 || read(line, &tracer, 1) != 1) _exit(125);
    if (!seize(program)) let_go("ptrace is not allowed");
    close(line);
    trace_until_done(program);
  }
  if (between > 0) {
    close(ends[1]);
    waitpid(between, NULL, 0);
    if (read(ends[0], &tracer, sizeof tracer) == sizeof tracer) {
      // Yama lets only an ancestor trace a process, unless the process names another.
      prctl(PR_SET_PTRACER, tracer);
      if (send(ends[0], "", 1, MSG_NOSIGNAL) == 1) while (read(ends[0], &tracer, 1) < 0 && errno == EINTR) {}
    }
  }
  execvp(argv[0], argv);
  int absent = errno == ENOENT;
  fprintf(stderr, "kiln: cannot run %s (%s); check its name and that it may be run\n", argv[0], strerror(errno));
  return absent ? 127 : 126;
}

int main(int argc, char **argv) {
  if (argc < 5) return 125;
  dist = argv[2];
  if (!strcmp(argv[3], "attach")) attach(argv[1], atoi(argv[4]));
  return run(argv[1], argv + 4);
}
