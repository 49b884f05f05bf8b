// Which shared caches a request uses. This is decided per request, since each has its own environment.
import { InputError } from '../../base/errors.ts';
import type { Environment } from '../../base/files.ts';
import type { Settings } from '../../base/settings.ts';
import { asFault, Fault } from './backend.ts';
import { ccacheCaches } from './ccache.ts';
import { type Remotes, withCredentials } from './credentials.ts';
import { type Location, parseLocations } from './location.ts';
import { sccacheCaches } from './sccache.ts';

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

/** The fault as one line, without the location's credentials: servers and libraries sometimes echo them. */
export function redactedFault(error: unknown, { password, options }: Location, maxLength: number): Fault {
  const { kind, message } = asFault(error);
  const headers = (options.header ?? []).map((header) => header.replace(/^[\w-]+. */, ''));
  let safe = message;
  for (const secret of [password, options.token, ...headers]) if (secret) safe = safe.replaceAll(secret, '***');
  return new Fault(kind, safe.replace(/\s+/g, ' ').slice(0, maxLength));
}
