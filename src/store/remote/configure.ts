// Which shared caches a request uses. The server answers many environments, so each request's own decides.
import type { Environment } from '../../base/files.ts';
import type { Settings } from '../../base/settings.ts';
import { inheritedLocations } from './inherited.ts';
import { type Location, parseLocations } from './location.ts';
import { maySetRemote } from './variables.ts';

/** The separate credentials go only where the URL has none, and to a cache of the kind that takes them. */
function withCredentials(location: Location, { remote_password, remote_token }: Settings): Location {
  const { kind, user, password, options } = location;
  if (password || options.token) return location;
  if (remote_password && (kind === 'redis' || (kind === 'http' && user)))
    return { ...location, password: remote_password };
  const takesToken = kind === 'http' || kind === 'reapi';
  return remote_token && takesToken ? { ...location, options: { ...options, token: remote_token } } : location;
}

/** Nearest first. */
export function locationsOf(settings: Settings, env: Environment): Location[] {
  const { remote } = settings;
  if (!maySetRemote(settings, env)) return [];
  const place = env.KILN_REMOTE ? 'KILN_REMOTE' : '~/.config/kiln/config.toml: remote';
  const locations = remote === undefined ? inheritedLocations(env) : parseLocations(remote, place);
  return locations.map((location) => withCredentials(location, settings));
}

/** Servers and libraries sometimes repeat what they were sent. */
export function withoutSecrets(text: string, { password, options }: Location): string {
  const secrets = [
    password,
    options.token,
    ...(options.header ?? []).map((header) => header.replace(/^[\w-]+. */, '')),
  ];
  return secrets.reduce<string>((safe, secret) => (secret ? safe.replaceAll(secret, '***') : safe), text);
}
