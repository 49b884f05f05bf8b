#!/bin/sh
# The `kiln` command. A compile goes to the compiled client without starting any other process;
# everything else, and the first compile, goes to Node. The build fills in the @NAMES@.
kiln_in_node() {
  kiln_self=$(readlink -f -- "$0")
  exec node "${kiln_self%/*}/cli.js" "$@"
}
case ${0##*/} in
kiln) ;;
*) set -- "${0##*/}" "$@" ;;
esac
case ${1-} in
'' | -* | @COMMANDS@) ;;
*)
  if [ -e /lib/ld-linux-aarch64.so.1 ] && [ ! -e /lib64/ld-linux-x86-64.so.2 ]; then kiln_cpu=arm64; else kiln_cpu=x64; fi
  kiln_client=${KILN_DIR:-${XDG_CACHE_HOME:-${HOME-}/.cache}/kiln}/native/@BUILD_ID@-$kiln_cpu-${LOGNAME-}/client
  # It must be the user's own, since a store may be shared, and undamaged: an empty file would "succeed".
  # Its time is set far back (src/base/install.ts), so any write makes it newer than this script.
  if [ -O "$kiln_client" ] && [ -x "$kiln_client" ] && [ -s "$kiln_client" ] &&
    ! [ "$kiln_client" -nt "$0" ] && [ "$kiln_client" -ot "$kiln_client.sha256" ]; then
    # The store may be removed at this very moment. When exec fails, bash goes on if asked to, and dash runs the trap.
    if [ -n "${BASH_VERSINFO-}" ]; then shopt -s execfail; fi
    trap 'trap - EXIT; kiln_in_node "$@"' EXIT
    exec "$kiln_client" "$0" "$@"
  fi
  ;;
esac
# Node takes longer to read these certificates than a build takes to find nothing to do, and only the
# server needs them. src/cli/build-action.ts puts the variable back.
if [ "${1-}" = build ] && [ -n "${NODE_EXTRA_CA_CERTS-}" ]; then
  export KILN_DEFERRED_CA_CERTS="$NODE_EXTRA_CA_CERTS"
  unset NODE_EXTRA_CA_CERTS
fi
kiln_in_node "$@"
