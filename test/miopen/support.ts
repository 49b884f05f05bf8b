import { Project } from '../support/project.ts';

export const KERNELS = {
  'kernels/Scale.cl':
    '#include "factor.h"\n__kernel void scale(__global float* x) { x[get_global_id(0)] = exp(x[0]) * FACTOR * N; }\n',
  'kernels/include/factor.h': '#define FACTOR 2\n',
  'kernels/hip/fill.cpp':
    '#include "factor.h"\nextern "C" __attribute__((global)) void fill(int* x) { *x = FACTOR; }\n',
  'kernels/nop.s': '.include "body.inc"\n.text\n.globl nop\nnop:\n  body\n',
  'kernels/asm/body.inc': '.macro body\n  s_nop COUNT\n  s_endpgm\n.endm\n',
};

/** Python's own sqlite3, bz2 and hashlib, checking what MIOpen checks. */
const READER = `
import bz2, hashlib, json, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
rows = []
for name, args, blob, md5, size in db.execute(
    "SELECT kernel_name, kernel_args, kernel_blob, kernel_hash, uncompressed_size FROM kern_db ORDER BY 1, 2"):
    code = bz2.decompress(blob) if size else blob
    assert hashlib.md5(code).hexdigest() == md5 and type(size) is int
    assert size == 0 or (len(code) == size and bz2.compress(code, 9) == blob)
    rows.append({"name": name, "args": args, "md5": md5, "size": size, "head": code[:52].hex()})
print(json.dumps(rows))
`;

export class MiopenProject extends Project {
  constructor(files = {}) {
    super({ ...KERNELS, ...files });
    this.startQuickly();
    const env = Object.entries(this.env).filter(([name]) => !/^(MIOPEN_|ROCM_PATH$)/.test(name));
    this.env = { ...Object.fromEntries(env), HOME: `${this.base}/home` };
  }

  build(flags, options = {}) {
    return this.kiln(`miopen build list --kernels kernels ${flags}`, options);
  }

  async rows(file) {
    const { status, stdout, stderr } = await this.run(['python3', '-c', READER, file]);
    if (status !== 0) throw new Error(stderr);
    return JSON.parse(stdout);
  }

  async sql(file, statement) {
    const { status, stdout, stderr } = await this.run(['sqlite3', file, statement]);
    if (status !== 0) throw new Error(stderr);
    return stdout.trim();
  }
}

export function versionHeader(major, minor, patch, tweak) {
  const fields = Object.entries({ MAJOR: major, MINOR: minor, PATCH: patch, TWEAK: tweak });
  return fields.map(([field, value]) => `#define MIOPEN_VERSION_${field} ${value}\n`).join('');
}
