// C++ names, by the Rust demangler that the Firefox profiler publishes as WebAssembly.
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

const MODULE = 'gecko-profiler-demangle/index_bg';
/** 16 MiB. Substitutions let a 300-byte symbol stand for gigabytes, and the demangler has no limit of its own. */
const MAX_PAGES = [0x80, 0x02];
const MAX_GROWTH = 200;
/** After this many outsized names, or one that fills the memory, the remaining names stay as they are. */
const MAX_FAILURES = 8;

interface Glue {
  __wbg_set_wasm(exports: unknown): void;
  demangle_any(name: string): string;
}

export type Demangler = (symbol: string) => string;

let loading: Promise<Glue> | undefined;
let instances = 0;

/** A name that cannot be demangled is returned as it is. */
export async function loadDemangler(): Promise<Demangler> {
  loading ??= start();
  const glue = await loading;
  const names = new Map<string, string>();
  let failures = 0;
  const demangle = (symbol: string): string => {
    const mangled = withoutModuleId(symbol);
    if (!mangled.startsWith('_Z') || failures >= MAX_FAILURES) return mangled;
    try {
      const name = glue.demangle_any(mangled);
      if (name.length <= MAX_GROWTH * mangled.length) return name;
    } catch {
      // A trap leaves the instance's heap full, so the next user starts another.
      loading = undefined;
      failures = MAX_FAILURES;
    }
    failures++;
    return symbol;
  };
  return (symbol) => {
    const name = names.get(symbol) ?? demangle(symbol);
    names.set(symbol, name);
    return name;
  };
}

/** Under -rdc, nvcc names a static kernel `__nv_static_LENGTH_ID_SYMBOL`, with an id that changes between builds. */
function withoutModuleId(symbol: string): string {
  const prefix = /^__nv_static_(\d+)_/.exec(symbol);
  return (prefix && symbol.slice(prefix[0].length + Number(prefix[1]) + 1)) || symbol;
}

/** The package's entry point imports the module as only bundlers can, so it is instantiated here. */
async function start(): Promise<Glue> {
  const { resolve } = createRequire(import.meta.url);
  // The glue caches a view of its instance's memory, so each instance needs a copy of its own.
  const glue: Glue = await import(`${pathToFileURL(resolve(`${MODULE}.js`))}?${++instances}`);
  const code = withMemoryLimit(fs.readFileSync(resolve(`${MODULE}.wasm`)));
  const { instance } = await WebAssembly.instantiate(code, { './index_bg.js': { ...glue } as never });
  glue.__wbg_set_wasm(instance.exports);
  (instance.exports.__wbindgen_start as () => void)();
  return glue;
}

/** Gives the module's one memory a maximum. Sections are an id, a LEB128 size and the content; memory is id 5. */
function withMemoryLimit(code: Buffer): Uint8Array<ArrayBuffer> {
  for (let start = 8, at = start; ; start = at) {
    const id = code.readUInt8(at++);
    let size = 0;
    for (let shift = 0, byte = 0x80; byte & 0x80; shift += 7) {
      byte = code.readUInt8(at++);
      size |= (byte & 0x7f) << shift;
    }
    if (id === 5) {
      const initialPages = code.subarray(at + 2, at + size);
      const section = Buffer.from([id, size + MAX_PAGES.length, 1, 1, ...initialPages, ...MAX_PAGES]);
      return new Uint8Array(Buffer.concat([code.subarray(0, start), section, code.subarray(at + size)]));
    }
    at += size;
  }
}
