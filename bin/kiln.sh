#!/bin/sh
# The `kiln` command. A compile goes to the compiled client without starting any other process;
# everything else goes to Node. The build fills in the @NAMES@.
case ${0##*/} in
kiln) ;;
*) set -- "${0##*/}" "$@" ;;
esac
# Build tools stack launchers: `kiln kiln g++`, `kiln ccache g++`, or `kiln` before a link to it.
kiln_as=
while :; do
  case ${1-} in
  kiln | */kiln) shift ;;
  ccache | */ccache | sccache | */sccache) kiln_as=${1##*/} && shift ;;
  # ccache takes settings before the compiler.
  base_dir=*) [ -n "$kiln_as" ] && export CCACHE_BASEDIR="${1#*=}" && shift || break ;;
  disable=true) [ -n "$kiln_as" ] && export CCACHE_DISABLE=1 && shift || break ;;
  recache=true) [ -n "$kiln_as" ] && export CCACHE_RECACHE=1 && shift || break ;;
  read_only*=true) [ -n "$kiln_as" ] && export CCACHE_READONLY=1 && shift || break ;;
  [a-z]*=*) [ -n "$kiln_as" ] && shift || break ;;
  */*) if [ "$1" -ef "$0" ]; then kiln_name=${1##*/} && shift && set -- "$kiln_name" "$@"; else break; fi ;;
  *) break ;;
  esac
done
# src/base/other-caches.ts says which of their variables then count.
if [ -n "$kiln_as" ]; then export KILN_CALLED_AS="$kiln_as"; else unset KILN_CALLED_AS; fi

# Finds Kiln's code and its Node. A wheel has a copy of this script in bin/, and the packages bring their own Node.
kiln_locate() {
  kiln_dist=$(PATH=${PATH-}:/usr/bin:/bin && readlink -f -- "$0") && kiln_dist=${kiln_dist%/*} || return
  [ -e "$kiln_dist/server.js" ] || kiln_dist=${kiln_dist%/*}/libexec/kernelkiln/dist
  kiln_node=$kiln_dist/../runtime/node
  # `kiln run` keeps a link to its Node beside its link to this script, since a build may set a PATH of its own.
  [ -x "$kiln_node" ] || kiln_node=${0%/*}/kiln-node
  [ -x "$kiln_node" ] || kiln_node=node
}

# Whether the arguments are Kiln's own, and not a compiler's. src/cli/commands.ts tells them apart in the same way.
kiln_is_command() {
  case ${1-} in '' | -*) return 0 ;; esac
  [ -z "$kiln_as" ] || return 1
  case $1 in
  env) case ${2---json} in --json | --format | --format=* | -h | --help) return 0 ;; esac ;;
  @COMMANDS@) return 0 ;;
  esac
  return 1
}

if kiln_is_command "$@"; then
  # Node takes longer to read these certificates than a build takes to find nothing to do, and only the
  # server needs them. src/cli/build-action.ts puts the variable back.
  if [ "${1-}" = build ] && [ -n "${NODE_EXTRA_CA_CERTS-}" ]; then
    export KILN_DEFERRED_CA_CERTS="$NODE_EXTRA_CA_CERTS"
    unset NODE_EXTRA_CA_CERTS
  fi
  kiln_locate
  exec "$kiln_node" "$kiln_dist/cli.js" "$@"
fi

# Runs the compiler itself, searching PATH as execvp does but passing over links to any copy of Kiln. It forks nothing.
kiln_plain() {
  trap - EXIT
  case $1 in */*) exec "$@" ;; esac
  kiln_rest=${PATH-/usr/bin:/bin}: kiln_passed=
  while [ -n "$kiln_rest" ]; do
    kiln_file=${kiln_rest%%:*} kiln_rest=${kiln_rest#*:}
    kiln_file=${kiln_file:-.}/$1
    [ -f "$kiln_file" ] && [ -x "$kiln_file" ] || continue
    if [ -r "$kiln_file" ] && { read -r kiln_line && [ "$kiln_line" = '#!/bin/sh' ] && read -r kiln_line; } <"$kiln_file"; then
      case $kiln_line in '# The `kiln` command.'*) kiln_passed=1 && continue ;; esac
    fi
    # gcc finds its parts by searching for its own name, which must not lead it to the link.
    if [ -n "$kiln_passed" ]; then shift && set -- "$kiln_file" "$@"; fi
    exec "$@"
  done
  echo "kiln: $1 is neither a command nor a program on PATH; see kiln --help" >&2
  exit 127
}

# cargo puts sccache in front of these.
case ${1##*/} in rustc | clippy-driver) kiln_plain "$@" ;; esac

if [ -e /lib/ld-linux-aarch64.so.1 ] && [ ! -e /lib64/ld-linux-x86-64.so.2 ]; then kiln_cpu=arm64; else kiln_cpu=x64; fi
kiln_client=${KILN_DIR:-${XDG_CACHE_HOME:-${HOME-}/.cache}/kiln}/native/@BUILD_ID@-$kiln_cpu-${LOGNAME-}/client
# It must be the user's own, since a store may be shared, and undamaged: an empty file would "succeed".
# Its time is set far back (src/base/install.ts), so any write makes it newer than this script.
kiln_has_client() {
  [ -O "$kiln_client" ] && [ -x "$kiln_client" ] && [ -s "$kiln_client" ] &&
    ! [ "$kiln_client" -nt "$0" ] && [ "$kiln_client" -ot "$kiln_client.sha256" ]
}
kiln_try_client() {
  kiln_has_client && exec "$kiln_client" "$0" "$@"
}
# An exec fails if the store is removed at that moment, and a fork under `ulimit -u`. bash then goes on
# if asked to, and dash runs the trap.
if [ -n "${BASH_VERSINFO-}" ]; then shopt -s execfail; else trap 'kiln_plain "$@"' EXIT; fi
kiln_try_client "$@"

# The rest runs only while the store has no compiled client.
case ${KILN_DISABLE-} in 1 | true | on | yes) case ${KILN_RELATIVE_PATHS:-0} in 0) kiln_plain "$@" ;; esac ;; esac

# Adds a process and its descendants to $family, and sets $runnable if one of their threads runs or waits for a core or a disk.
kiln_inspect() {
  family="$family $1"
  for thread in /proc/"$1"/task/*; do
    stat= children=
    read -r stat <"$thread/stat"
    read -r children <"$thread/children"
    case ${stat##*) } in [RD]*) runnable=1 ;; esac
    for child in $children; do kiln_inspect "$child"; done
  done
}

# Kills a Node that hangs, by the rule of native/start.h: 0.6 s asleep, 1.5 s of CPU time, or a minute in all.
kiln_watch() {
  PATH=$PATH:/usr/bin:/bin node=$1 asleep=0 waited=0 patience=6
  # Where the kernel does not list children, a Node that waits for the C compiler looks asleep.
  [ -e "/proc/$node/task/$node/children" ] || patience=100
  while sleep 0.1 && read -r stat <"/proc/$node/stat"; do
    set -- ${stat##*) }
    family= runnable=0
    kiln_inspect "$node"
    asleep=$((asleep + 1 - runnable)) waited=$((waited + 1))
    if [ $asleep -ge $patience ] || [ $((${12} + ${13})) -gt 150 ] || [ $waited -gt 600 ]; then kill -9 $family; fi
  done
}

# Has Node compile the client. Prints a word if Node works: no broken one exits with 100 (src/cli/prepare.ts).
kiln_prepare() {
  unset NODE_OPTIONS NODE_EXTRA_CA_CERTS
  ulimit -c 0
  # Of the calls that a build starts at once, one compiles the client and the others wait for it.
  exec 9<"$0"
  flock -n 9 || flock -s -w 3 9
  kiln_has_client && return
  "$kiln_node" "$kiln_dist/prepare.js" >/dev/null &
  node=$!
  kiln_watch $node >/dev/null &
  wait $node
  [ $? = 100 ] && echo ready
  # The client must not take the watcher's `sleep` for another user of its sandbox.
  kill -STOP $! && family= && kiln_inspect $! && kill -9 $family
}

kiln_ready=
{ kiln_locate && kiln_ready=$(kiln_prepare); } </dev/null 2>/dev/null
kiln_try_client "$@"
[ -n "$kiln_ready" ] || kiln_plain "$@"
# The Node client serves. The build's NODE_OPTIONS are not meant for it; src/cli/launch.ts puts them back.
if [ -n "${NODE_OPTIONS-}" ]; then
  export KILN_DEFERRED_NODE_OPTIONS="$NODE_OPTIONS"
  unset NODE_OPTIONS
fi
exec "$kiln_node" "$kiln_dist/cli.js" "$@"
kiln_plain "$@"
