// Loads the server's code as one script, with the bytecode that the build made of it. Finding, linking and compiling
// its modules would take longer than Node takes to start.
import { createRequire } from 'node:module';
import type * as Bundle from './bundle.ts';

// An `import` of these would also load all that they load lazily.
const require = createRequire(import.meta.url);
const { setFlagsFromString }: typeof import('node:v8') = require('node:v8');
// The heap has taken its size from this flag, which native/client/start.c passes. While any flag differs from its
// default, V8 refuses the bytecode of Node's own modules, and Kiln's.
setFlagsFromString('--max-semi-space-size=0');
const { createHash }: typeof import('node:crypto') = require('node:crypto');
const fs: typeof import('node:fs') = require('node:fs');
const { Script }: typeof import('node:vm') = require('node:vm');

/** The bytecode holds the script's name, which therefore has no folder. */
const NAME = 'server-bundle.js';
const SCRIPT = require.resolve(`./${NAME}`);
const CACHE = SCRIPT.replace(/js$/, 'cache');
const SEAL_BYTES = 32;

/** V8 checks only its version, its flags and the source's length. It may crash on damaged bytecode, or on another build's. */
function sealOf(source: Buffer, bytecode: Buffer): Buffer {
  const node = JSON.stringify([process.versions, process.arch, fs.statSync(process.execPath).size]);
  return createHash('sha256').update(node).update(source).update(bytecode).digest();
}

function bytecodeOf(source: Buffer): Buffer | undefined {
  try {
    const cache = fs.readFileSync(CACHE);
    const bytecode = cache.subarray(SEAL_BYTES);
    return sealOf(source, bytecode).equals(cache.subarray(0, SEAL_BYTES)) ? bytecode : undefined;
  } catch {
    return undefined;
  }
}

/** Without bytecode that fits, V8 compiles the source. */
export function loadBundle(): typeof Bundle {
  const source = fs.readFileSync(SCRIPT);
  const script = new Script(source.toString(), { filename: NAME, cachedData: bytecodeOf(source) });
  return script.runInThisContext()(require, import.meta.url, {});
}

export function writeCodeCache(): void {
  const source = fs.readFileSync(SCRIPT);
  // V8 otherwise compiles a function when it is first called. The cache records the flags, so they are put back first.
  setFlagsFromString('--no-lazy');
  const script = new Script(source.toString(), { filename: NAME });
  setFlagsFromString('--lazy');
  const bytecode = script.createCachedData();
  fs.writeFileSync(CACHE, Buffer.concat([sealOf(source, bytecode), bytecode]));
}
