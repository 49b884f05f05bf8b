// Variable names that are needed even without a shared cache. Kept apart so that the remote code loads lazily.
import type { Environment } from '../../base/files.ts';
import type { Settings } from '../../base/settings.ts';

/** Variables that hold credentials, or may. */
export const CREDENTIAL_VARIABLE =
  /^(KILN_(REMOTE|EXECUTOR|TEAM_KEY)|S?CCACHE_(REDIS|WEBDAV|REMOTE_STORAGE|SECONDARY_STORAGE)|AWS_\w*KEY)|_(TOKEN|SECRET|PASSWORD|(API|ACCESS|PRIVATE)_KEY)$/;

/** A broader pattern, for uses where a false positive costs nothing. */
export const SECRET_NAME =
  /(token|secret|passw(or)?d|passphrase|credentials?|(api|access|private|team|license)[-_]?key|[-_](key|auth|pass))$/i;

/** Each names a cache that Kiln can use (sccache.ts, ccache.ts). */
const INHERITED = [
  'SCCACHE_REDIS',
  'SCCACHE_REDIS_ENDPOINT',
  'SCCACHE_REDIS_CLUSTER_ENDPOINTS',
  'SCCACHE_BUCKET',
  'SCCACHE_WEBDAV_ENDPOINT',
  'CCACHE_REMOTE_STORAGE',
  'CCACHE_SECONDARY_STORAGE',
];

export function maySetRemote({ remote }: Settings, env: Environment): boolean {
  return remote === undefined ? INHERITED.some((name) => env[name]) : remote.trim() !== 'none';
}
