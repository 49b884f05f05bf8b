#include "tracer.h"

#include <ctype.h>
#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <search.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "lookups.h"

static const struct call CALLS[] = {
  {SYS_openat, 'o', 0, 1}, {SYS_readlinkat, 'l', 0, 1}, {SYS_newfstatat, 's', 0, 1},
  {STATX, 's', 0, 1}, {SYS_faccessat, 's', 0, 1}, {FACCESSAT2, 's', 0, 1}, {OPENAT2, 'O', 0, 1},
  {SYS_execve, 'x', NONE, 0}, {SYS_execveat, 'x', 0, 1}, {SYS_getdents64, 'd', 0, NONE},
  {SYS_renameat, 'w', 2, 3}, {SYS_renameat2, 'w', 2, 3}, {SYS_linkat, 'w', 2, 3},
  {SYS_symlinkat, 'w', 1, 2}, {SYS_chdir, 'c', NONE, 0}, {SYS_fchdir, 'c', 0, NONE},
  {SYS_connect, 'n', NONE, NONE}, {IO_URING_SETUP, 'u', NONE, NONE},
  {SYS_write, 'W', NONE, NONE}, {SYS_writev, 'W', NONE, NONE}, {SYS_pwrite64, 'W', NONE, NONE},
#ifdef SYS_open
  {SYS_readlink, 'l', NONE, 0}, {SYS_open, 'o', NONE, 0}, {SYS_stat, 's', NONE, 0},
  {SYS_lstat, 's', NONE, 0}, {SYS_access, 's', NONE, 0}, {SYS_creat, 'w', NONE, 0},
  {SYS_rename, 'w', NONE, 1}, {SYS_link, 'w', NONE, 1}, {SYS_symlink, 'w', NONE, 1},
  {SYS_getdents, 'd', 0, NONE},
  // Only relocate.c, which is for x86-64, acts on these.
  {SYS_getcwd, 0, NONE, NONE}, {SYS_unlink, 0, NONE, 0}, {SYS_unlinkat, 0, 0, 1}, {SYS_mkdir, 0, NONE, 0},
  {SYS_mkdirat, 0, 0, 1}, {SYS_rmdir, 0, NONE, 0}, {SYS_chmod, 0, NONE, 0}, {SYS_fchmodat, 0, 0, 1},
  {SYS_chown, 0, NONE, 0}, {SYS_lchown, 0, NONE, 0}, {SYS_fchownat, 0, 0, 1}, {SYS_truncate, 0, NONE, 0},
  {SYS_utime, 0, NONE, 0}, {SYS_utimes, 0, NONE, 0}, {SYS_utimensat, 0, 0, 1}, {SYS_statfs, 0, NONE, 0},
  {SYS_mknod, 0, NONE, 0}, {SYS_mknodat, 0, 0, 1},
#endif
};
enum { CALL_COUNT = sizeof CALLS / sizeof *CALLS, FOREIGN_ABI = 0xffff };

const char *folder;
int (*before_call)(pid_t, const struct call *, struct user_regs_struct *);
void (*after_call)(pid_t);
void (*on_private_path)(const char *);
pid_t (*adopt)(int);
pid_t program_pid, copier;
static char start_cwd[PATH_MAX];
static int cwd_may_differ;
static void *seen;

// Preprocessors and cudafe++ make many small writes and do report a failed one, so their writes are not traced.
static int checks_its_writes(char **argv) {
  for (char **word = argv; *word; word++) if (!strcmp(*word, "-E")) return 1;
  return strstr(argv[0], "cudafe++") != NULL;
}

static void install_filter(int watch_writes) {
  struct sock_filter code[5 * CALL_COUNT + 5] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ABI, 1, 0),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE | FOREIGN_ABI),
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
  };
  unsigned short length = 4;
  for (unsigned i = 0; i < CALL_COUNT; i++) {
    int is_write = CALLS[i].kind == 'W';
    if ((is_write && !watch_writes) || (!CALLS[i].kind && !before_call)) continue;
    int number = CALLS[i].number, may_be_listed = number == SYS_openat || number == SYS_readlinkat || number == SYS_newfstatat;
    // Standard error is no file, and clang writes its plan there a byte at a time.
    int passed = is_write ? STDERR_FILENO : may_be_listed && !before_call ? LISTED_FD : 0;
    code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, passed ? 4 : 1);
    if (passed) {
      code[length++] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args));
      code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, passed, 0, 1);
      code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    }
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE | i);
  }
  code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  struct sock_fprog program = {length, code};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) give_up("no_new_privs");
  // Without SPEC_ALLOW (4), kernels before 5.16 slow every filtered program with Spectre mitigations.
  if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 4, &program) &&
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) give_up("seccomp");
}

static void print_link(FILE *out, const char *path) {
  char target[PATH_MAX];
  ssize_t length = readlink(path, target, sizeof target - 1);
  target[length < 0 ? 0 : length] = 0;
  as_seen(target);
  fprintf(out, "%s%s", length < 0 ? "-" : ">", target);
}

static void print_listing(FILE *out, const char *path) {
  DIR *listed = opendir(path);
  if (!listed) { fputc('-', out); return; }
  for (struct dirent *entry; (entry = readdir(listed));)
    if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..")) fprintf(out, "/%s", entry->d_name);
  closedir(listed);
}

// Orders records by kind, path and state, which follow each other as NUL-terminated fields.
static int compare_records(const void *first, const void *second) {
  const char *a = first, *b = second;
  for (int fields = 3, order; fields--; a += strlen(a) + 1, b += strlen(b) + 1)
    if ((order = strcmp(a, b))) return order;
  return 0;
}

static int is_private(const char *path) { return starts(path, "/proc/self/fd/200/") || starts(path, folder); }

static void name_reader(pid_t pid) {
  static pid_t reader;
  if (pid != reader) { field("R"); number(reader = pid); }
}

// `record` is from malloc, and is not the caller's any more.
static void add_record(char *record, size_t size, int is_counted) {
  char **known = tsearch(record, &seen, compare_records);
  int is_repeat = known && *known != record;
  if (!is_repeat || is_counted) fwrite(record, 1, size, report);
  if (is_repeat) free(record);
}

// Kind 'a' is a write that keeps the content. Returns whether the path may be a special file.
static int note(char kind, const char *path) {
  if (is_private(path)) {
    if (on_private_path) on_private_path(path);
    return 0;
  }
  char moved[3 * PATH_MAX], state[96] = "-", *record;
  if (kind == 'a') kind = 'w', *state = '+';
  size_t size;
  FILE *out = open_memstream(&record, &size);
  if (!out) give_up("memory");
  fprintf(out, "%c%c%s%c", kind, 0, path, 0);
  if (kind == 'l') print_link(out, on_disk(path, moved));
  else if (kind == 'd') print_listing(out, on_disk(path, moved));
  else {
    if (kind != 'w') stat_settled(on_disk(path, moved), state);
    fputs(state, out);
  }
  if (fclose(out)) give_up("memory");
  add_record(record, size + 1, kind == 'r' ? isdigit(*state) : kind == 's' && *state == 'd');
  return kind == 'w' || *state == '?';
}

void forget_reported_paths(void) {
  tdestroy(seen, free);
  seen = NULL;
}

// A name stays as it is if it is absolute, or relative to the first working folder. Gives NULL if `base` is not open.
static const char *reported_path(pid_t pid, int base, const char *name, char into[2 * PATH_MAX]) {
  if (*name == '/' || (base == AT_FDCWD && !cwd_may_differ)) return name;
  if (!descriptor_path(pid, base, into)) return NULL;
  if (*name && !strcmp(into, start_cwd)) return name;
  return *name ? strcat(strcat(into, "/"), name) : into;
}

// A process that lists its own look-ups (lookups.h), and how much of its list is in the report.
static struct lister { pid_t pid; unsigned long address; size_t taken; struct lister *next; } *listers;

static struct lister *lister_of(pid_t pid) {
  struct lister *lister = listers;
  while (lister && lister->pid != pid) lister = lister->next;
  return lister;
}

static void set_list(pid_t pid, unsigned long address) {
  struct lister *lister = lister_of(pid);
  if (!lister) {
    if (!(lister = malloc(sizeof *lister))) give_up("memory");
    lister->next = listers;
    listers = lister;
  }
  *lister = (struct lister){pid, address, 0, lister->next};
}

// Call when the process has ended or has become another program.
static void lose_list(pid_t pid) {
  struct lister *lister = lister_of(pid);
  if (lister && lister->address) unknown("uses a path that cannot be read");
  if (lister) lister->address = 0;
}

static void take_lookups(pid_t pid) {
  static struct { struct lookups list; char stops[3]; } copy;
  struct lister *lister = lister_of(pid);
  if (!lister || !lister->address) return;
  size_t size = -1;
  peek(pid, lister->address, &size, sizeof size);
  if (size == lister->taken) return;
  ssize_t length = size - lister->taken;
  char *records = copy.list.records;
  unsigned long from = lister->address + offsetof(struct lookups, records) + lister->taken;
  if (size > sizeof copy.list.records || length < 0 || peek(pid, from, records, length) != length) { lose_list(pid); return; }
  lister->taken = size;
  for (char *kind = records, *end; kind < records + length; kind = end) {
    char *name = kind + 2, *state = name + strlen(name) + 1, *record, resolved[2 * PATH_MAX];
    end = state + strlen(state) + 1;
    // A change of folder stops, so the process is still in the one that it was in.
    const char *path = reported_path(pid, AT_FDCWD, name, resolved);
    if (!path) { lose_list(pid); return; }
    if (is_private(path)) continue;
    if (*kind == 'r') name_reader(pid);
    int record_size = asprintf(&record, "%c%c%s%c%s", *kind, 0, path, 0, state) + 1;
    if (!record_size) give_up("memory");
    add_record(record, record_size, *kind == 'r' && isdigit(*state));
  }
}

static void on_connect(pid_t pid, unsigned long address) {
  struct { sa_family_t family; char path[16]; } target = {0};
  peek(pid, address, &target, sizeof target);
  // The C library asks the name service daemon about users and hosts.
  if (target.family != AF_UNIX || strncmp(target.path, "/var/run/nscd/", 14)) unknown("connects to a socket");
}

// A jobserver's pipe is opened for both reading and writing, which takes nothing from it and never blocks.
static void note_use(pid_t pid, char kind, int opens_one_end, const char *path) {
  char moved[3 * PATH_MAX];
  struct stat s;
  if (kind == 'r') name_reader(pid);
  if (!note(kind, path) || !opens_one_end) return;
  if (starts(path, "/dev/std") || starts(path, "/dev/fd/") || starts(path, "/proc/self/fd/")) return;
  if (stat(on_disk(path, moved), &s) || !S_ISFIFO(s.st_mode)) return;
  field("p"); field(path); field("-");
  kill(pid, SIGKILL);
}

static void report_call(pid_t pid, const struct call *call, const unsigned long *args) {
  char kind = call->kind, name[PATH_MAX] = "", resolved[2 * PATH_MAX];
  if (kind == 'u') { unknown("uses io_uring"); return; }
  if (kind == 'n') { on_connect(pid, args[1]); return; }
  if (kind == 'c') { cwd_may_differ = 1; kind = 's'; }
  if (call->path != NONE && args[call->path] && !peek_path(pid, args[call->path], name)) {
    unknown("uses a path that cannot be read");
    return;
  }
  if (!*name && kind != 'd') return; // fstat of a file that is already open
  if (starts(name, LIST_MESSAGE)) { set_list(pid, strtoul(name + strlen(LIST_MESSAGE), NULL, 16)); return; }
  int opens_one_end = 0;
  if (kind == 'o' || kind == 'O') {
    unsigned long flags = args[call->path + 1];
    if (kind == 'O') peek(pid, flags, &flags, sizeof flags);
    opens_one_end = !(flags & (O_RDWR | O_PATH | O_DIRECTORY));
    if (flags & (O_WRONLY | O_RDWR | O_CREAT)) kind = flags & (O_TRUNC | O_EXCL) ? 'w' : 'a';
    else kind = flags & O_PATH ? 's' : 'r';
  }
  int base = call->folder == NONE ? AT_FDCWD : (int)args[call->folder];
  const char *path = reported_path(pid, base, name, resolved);
  if (path) note_use(pid, kind, opens_one_end, path);
}

// Returns whether to stop again when the call returns.
static int on_call(pid_t pid) {
  unsigned long index = 0;
  struct user_regs_struct registers;
  struct iovec into = {&registers, sizeof registers};
  if (ptrace(PTRACE_GETEVENTMSG, pid, 0, &index) || ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &into)) return 0;
  if (index >= CALL_COUNT) { note('u', "is a 32-bit program"); return 0; }
  if (CALLS[index].kind == 'W') return 1;
  unsigned long args[] = ARGUMENTS(registers);
  take_lookups(pid);
  if (CALLS[index].kind) report_call(pid, &CALLS[index], args);
  return before_call && before_call(pid, &CALLS[index], &registers);
}

static void on_return(pid_t pid) {
  struct user_regs_struct registers;
  if (ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers})) return;
  long call = CALL_NUMBER(registers), error = -(long)RESULT(registers);
  if (call != SYS_write && call != SYS_writev && call != SYS_pwrite64) { if (after_call) after_call(pid); }
  else if (error == ENOSPC || error == EDQUOT || error == EFBIG || error == EIO) { field("N"); kill(pid, SIGKILL); }
}

// Reports a NUL-separated file of /proc/PID as a count and its fields.
static void list(pid_t pid, const char *name) {
  char path[64], *item = NULL;
  size_t capacity = 0;
  long count = 0;
  sprintf(path, "/proc/%d/%s", pid, name);
  FILE *file = fopen(path, "r");
  while (file && getdelim(&item, &capacity, 0, file) > 0) count++;
  number(count);
  if (file) rewind(file);
  while (count--) field(getdelim(&item, &capacity, 0, file) > 0 ? item : "");
  if (file) fclose(file);
  free(item);
}

static void on_exec(pid_t pid) {
  char link[64], executable[PATH_MAX] = "", cwd[PATH_MAX];
  lose_list(pid);
  sprintf(link, "/proc/%d/exe", pid);
  // The kernel opens a script's interpreter itself.
  if (readlink(link, executable, sizeof executable - 1) > 0) { as_seen(executable); note('x', executable); }
  descriptor_path(pid, AT_FDCWD, cwd);
  field("E"); number(pid); field(cwd); field(executable);
  list(pid, "cmdline");
  list(pid, "environ");
}

static void on_fork(pid_t pid) {
  unsigned long child;
  if (!ptrace(PTRACE_GETEVENTMSG, pid, 0, &child)) { field("F"); number(pid); number(child); }
}

// Opens a pseudo-terminal and returns its slave side. A child copies the master side to standard error.
static int open_terminal(int columns) {
  int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), number = 0;
  char name[32], buffer[4096];
  if (master < 0 || unlockpt(master) || ioctl(master, TIOCGPTN, &number)) give_up("terminal");
  sprintf(name, "/dev/pts/%d", number);
  int terminal = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
  struct termios mode;
  if (terminal < 0 || tcgetattr(terminal, &mode)) give_up(name);
  cfmakeraw(&mode);
  tcsetattr(terminal, TCSANOW, &mode);
  ioctl(terminal, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = columns});
  if ((copier = fork()) == 0) {
    close(terminal);
    for (ssize_t got; (got = read(master, buffer, sizeof buffer)) > 0 && write(2, buffer, got) == got;) {}
    _exit(0);
  }
  close(master);
  return terminal;
}

static pid_t start(char **argv, int terminal) {
  int gate[2];
  char go;
  if (pipe2(gate, O_CLOEXEC)) give_up("pipe");
  pid_t child = fork();
  if (child < 0) give_up("fork");
  if (child == 0) {
    close(gate[1]);
    if (read(gate[0], &go, 1) != 1) _exit(125);
    if (terminal >= 0) dup2(terminal, 2);
    install_filter(!checks_its_writes(argv));
    execvp(argv[0], argv);
    _exit(127);
  }
  if (ptrace(PTRACE_SEIZE, child, 0, TRACE_OPTIONS) || write(gate[1], "", 1) != 1) give_up("ptrace");
  return child;
}

int follow(char **argv, int columns, struct rusage *usage) {
  char moved[3 * PATH_MAX];
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The parent may have died before that took effect.
  if (poll(&(struct pollfd){.fd = fileno(report)}, 1, 0) > 0) _exit(125);
  int opened = open(on_disk(folder, moved), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (opened < 0 || dup2(opened, FOLDER_FD) < 0) give_up(folder);
  if (!getcwd(start_cwd, sizeof start_cwd)) give_up("getcwd");
  as_seen(start_cwd);
  int terminal = columns >= 0 ? open_terminal(columns) : -1;
  program_pid = adopt ? adopt(terminal) : start(argv, terminal);
  cwd_may_differ = adopt != NULL;
  if (terminal >= 0) close(terminal);

  for (;;) {
    int status, signal = 0, stop_again = 0;
    pid_t pid = wait4(-1, &status, __WALL, usage);
    if (pid < 0 && errno == EINTR) continue;
    if (pid < 0) give_up("wait");
    if (!WIFSTOPPED(status)) {
      lose_list(pid);
      field("Q"); number(pid); number(status);
      if (pid == program_pid) return status;
      continue;
    }
    int event = status >> 16;
    if (event == PTRACE_EVENT_SECCOMP) stop_again = on_call(pid);
    else if (event == PTRACE_EVENT_EXEC) on_exec(pid);
    else if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK || event == PTRACE_EVENT_CLONE) on_fork(pid);
    else if (WSTOPSIG(status) == (SIGTRAP | 0x80)) on_return(pid);
    else if (event == 0) signal = WSTOPSIG(status);
    ptrace(stop_again ? PTRACE_SYSCALL : PTRACE_CONT, pid, 0, signal);
  }
}
