// Which shared caches a request uses. This is decided per request, since each has its own environment.
import { InputError } from '../../base/errors.ts';
import type { Environment } from '../../base/files.ts';
import type { Settings } from '../../base/settings.ts';
import { ccacheCaches } from './ccache.ts';
import { type Unused, withCredentials } from './credentials.ts';
import { type Location, parseLocations } from './location.ts';
import { sccacheCaches } from './sccache.ts';

export interface Remotes {
  /** Nearest first. */
  locations: Location[];
  /** Caches and credentials that are set but left out, for `kiln doctor`. */
  unused: Unused[];
}

/**
 * Reads sccache's or ccache's caches. They were set up for that program, so an unusable one is skipped, not an error.
 */
function inherited(readers: (() => Location)[]): Remotes {
  const remotes: Remotes = { locations: [], unused: [] };
  for (const read of readers) {
    try {
      remotes.locations.push(read());
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      const cure =
        'set KILN_REMOTE to a Redis, S3, HTTP, gRPC or folder cache, or to none; the local store still works';
      remotes.unused.push({ problem: error.message, cure });
    }
  }
  return remotes;
}

export function remotesOf(settings: Settings, env: Environment): Remotes {
  const { remote } = settings;
  if (remote?.trim() === 'none') return { locations: [], unused: [] };
  const place = env.KILN_REMOTE ? 'KILN_REMOTE' : '~/.config/kiln/config.toml: remote';
  const own = withCredentials(parseLocations(remote ?? '', place), settings, env);
  if (remote !== undefined) return own;
  const sccache = inherited(sccacheCaches(env));
  const ccache = inherited(ccacheCaches(env));
  const { locations } = sccache.locations.length > 0 ? sccache : ccache;
  return { locations, unused: [...sccache.unused, ...ccache.unused, ...own.unused] };
}

/** Nearest first. */
export function locationsOf(settings: Settings, env: Environment): Location[] {
  return remotesOf(settings, env).locations;
}

/** Redacts a location's credentials from an error message: servers and libraries sometimes echo them. */
export function withoutSecrets(text: string, { password, options }: Location): string {
  const secrets = [
    password,
    options.token,
    ...(options.header ?? []).map((header) => header.replace(/^[\w-]+. */, '')),
  ];
  return secrets.reduce<string>((safe, secret) => (secret ? safe.replaceAll(secret, '***') : safe), text);
}
