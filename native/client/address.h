// Which server may serve this process. A server listens at
//
//   PRIVATE_FOLDER/STORE-USER_NAMESPACE-BUILD_ID-CALLER
//
// Each installed version of Kiln has servers of its own. CALLER is a hash of all that a step inherits from the server
// and an unprivileged tracer cannot change: namespaces, root folder, credentials, cgroup, hard limits and priority.
#pragma once
#include <limits.h>
#include <stdint.h>

// Socket calls fail with EAGAIN after SOCKET_TIMEOUT_MS, so that the client can check whether the server hangs.
enum { ADDRESS_SIZE = PATH_MAX + 128, SOCKET_TIMEOUT_MS = 100 };

// `own` is the address of a server started by this process. If this process has a lowered priority, `normal` is that
// of a server with the normal one, which can lower a step's.
extern char store[2 * PATH_MAX], own[ADDRESS_SIZE], normal[ADDRESS_SIZE];
// The address of the latest connection.
extern const char *reached;
// The CALLER of `own`.
extern uint64_t own_hash;

// NULL if the variable is unset or empty.
const char *variable(const char *name);
// Returns why no server can serve this process, or NULL.
const char *find_addresses(const char *build_id, const char *cwd);
// Returns a connection, or -1.
int connect_to_server(void);
