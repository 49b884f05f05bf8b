// One member of a team: a checkout, a store and a server of its own.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { expect, onTestFinished } from 'vitest';
import { Launcher } from '../support/launcher.ts';
import { words } from '../support/project.ts';
import { Servers } from './servers.mjs';

export const COMPILE = 'gcc -c k.c -o k.o';

/** No two calls give the same source, so tests can share a server. */
export function sources() {
  return {
    'k.c': `#include "k.h"\nconst char *k = "${randomBytes(8).toString('hex')}";\nint f(void) { return N; }\n`,
    'k.h': '#define N 1\n',
  };
}

/** Its object does not compress. */
export function largeSources(bytes) {
  return { 'k.c': '__asm__(".data\\n.incbin \\"data.bin\\"");\n', 'data.bin': randomBytes(bytes) };
}

export function serversForThisTest() {
  const servers = new Servers();
  onTestFinished(() => servers.stop());
  return servers;
}

export class Machine extends Launcher {
  /** The timeout is long because a busy test machine must not look like a fault. */
  constructor(files, env = {}) {
    super(files);
    for (const name of Object.keys(this.env)) if (/^(AWS_|S?CCACHE_)/.test(name)) delete this.env[name];
    Object.assign(this.env, { HOME: this.base, AWS_EC2_METADATA_DISABLED: 'true', KILN_REMOTE_TIMEOUT: '20s' }, env);
  }

  /** Requires the plain compiler's files, messages and status. */
  async compiles(command = COMPILE, options = {}) {
    const cached = await this.outcome(() => this.kiln(command, options));
    expect(cached).toEqual(await this.outcome(() => this.run(words(command), options)));
    expect(cached.status, cached.stderr).toBe(0);
  }

  /** Stops the server, which finishes the uploads, and gives the statistics. */
  async finish() {
    expect((await this.kiln('server stop')).status).toBe(0);
    return this.json('stats');
  }

  async builds(command = COMPILE, options = {}) {
    await this.compiles(command, options);
    return this.finish();
  }

  /** Everything that Kiln has written down, and its server's command line. */
  async traces() {
    const { pid } = await this.json('server status');
    const files = filesUnder(this.store);
    return [...files, `/proc/${pid}/cmdline`].map((file) => file + fs.readFileSync(file, 'latin1')).join('\n');
  }
}

export function filesUnder(folder) {
  return fs
    .readdirSync(folder, { recursive: true })
    .map((name) => `${folder}/${name}`)
    .filter((file) => fs.lstatSync(file).isFile());
}

export const largestIn = (folder) => filesUnder(folder).sort((a, b) => fs.statSync(b).size - fs.statSync(a).size)[0];
