import type { Environment } from '../../base/files.ts';
import type { Backend } from './backend.ts';
import type { Location } from './location.ts';

/** A back end and its libraries are loaded only when a cache of its kind is used. */
export async function openBackend(location: Location, env: Environment): Promise<Backend> {
  switch (location.kind) {
    case 'redis':
      return new (await import('./redis.ts')).RedisBackend(location);
    case 's3':
      return (await import('./s3.ts')).S3Backend.open(location, env);
    case 'http':
      return new (await import('./http.ts')).HttpBackend(location);
    case 'reapi':
      return new (await import('./reapi/backend.ts')).ReapiBackend(location);
    case 'folder':
      return new (await import('./folder.ts')).FolderBackend(location);
  }
}
