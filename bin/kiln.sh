#!/bin/sh
# The `kiln` command. A compile goes to the C client without starting any other process;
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

# Finds the real path of Kiln's code. A wheel has a copy of this script in bin/.
kiln_find_dist() {
  kiln_dist=$(PATH=${PATH-}:/usr/bin:/bin && readlink -f -- "$0") && kiln_dist=${kiln_dist%/*} || return
  [ -e "$kiln_dist/server.js" ] || kiln_dist=${kiln_dist%/*}/libexec/kernelkiln/dist
}

# Finds the same folder without starting a process, where the wheel, the tarball, npm or `kiln run` has put it.
kiln_guess_dist() {
  kiln_dist=${0%/*}/../libexec/kernelkiln/dist
  [ ! -L "$0" ] && [ -e "$kiln_dist/server.js" ] && return
  for kiln_dist in . ../dist ../lib/node_modules/kernelkiln/dist ../kernelkiln/dist kiln-dist; do
    kiln_dist=${0%/*}/$kiln_dist
    [ -e "$kiln_dist/server.js" ] && [ "$kiln_dist/kiln" -ef "$0" ] && return
  done
  return 1
}

# The wheel and the tarball bring their own Node.
kiln_find_node() {
  kiln_node=$kiln_dist/../runtime/node
  # `kiln run` keeps a link to its Node beside its link to this script, since a build may set a PATH of its own.
  [ -x "$kiln_node" ] || kiln_node=${0%/*}/kiln-node
  [ -x "$kiln_node" ] || kiln_node=node
}

# Whether the arguments are Kiln's own, and not a compiler's. Followed by anything but its own options, `env` is the
# program of that name.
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
  kiln_find_dist
  kiln_find_node
  set -- "$kiln_dist/cli.js" "$@"
  # scripts/package/node.mjs makes this for the Node of the wheel and the tarball.
  [ ! -e "$kiln_dist/../runtime/snapshot" ] || set -- --snapshot-blob "$kiln_dist/../runtime/snapshot" "$@"
  exec "$kiln_node" "$@"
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

# An exec fails if Kiln is removed at that moment, and a fork under `ulimit -u`. bash then goes on
# if asked to, and dash runs the trap.
if [ -n "${BASH_VERSINFO-}" ]; then shopt -s execfail; else trap 'kiln_plain "$@"' EXIT; fi
kiln_guess_dist || kiln_find_dist 2>/dev/null
kiln_find_node
kiln_client=$kiln_dist/native/client
# An empty file would "succeed".
[ -x "$kiln_client" ] && [ -s "$kiln_client" ] && exec "$kiln_client" @BUILD_ID@ "$kiln_node" "$kiln_dist" compile "$@"
kiln_plain "$@"
