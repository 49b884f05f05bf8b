import fs from 'node:fs';
import { errorCode } from '../../base/errors.ts';
import { Fault } from './backend.ts';
import type { Options } from './location.ts';

function readPem(file: string | undefined): Buffer | undefined {
  try {
    return file === undefined ? undefined : fs.readFileSync(file);
  } catch (error) {
    throw new Fault('failed', `${file} cannot be read (${errorCode(error)})`);
  }
}

/** The certificate authority to trust in place of the usual ones, and the client's certificate and key. */
export function tlsOptions({ ca, cert, key }: Options): Record<'ca' | 'cert' | 'key', Buffer | undefined> {
  return { ca: readPem(ca), cert: readPem(cert), key: readPem(key ?? cert) };
}
