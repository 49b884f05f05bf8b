// kiln inspect: kinds of input, tables, extraction, differences and bad input.
import fs from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { ar, bundle, compressedBundle, fatbin, offloadBinaryV2, pack } from '../binary/containers.ts';
import { imagesOf, KERNELS, targetsOf, Workshop } from '../binary/workshop.ts';

const shop = new Workshop();
const LIBRARY = 'pkg/ядро 核.so';
const LONG_NAME = 'a member with a long name.o';
const BARE = ['--cuda-device-only', '--no-gpu-bundle-output'];
let code: Buffer;

beforeAll(() => {
  shop.hip('a.o', KERNELS, ['gfx900', 'gfx942']);
  shop.hip(LONG_NAME, '__global__ void other(int* p) { *p = 1; }', ['gfx942'], '--offload-compress');
  shop.library(LIBRARY, '', 'a.o', LONG_NAME, '-lm', '-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib');
  shop.write('pkg/__init__.py', 'print("gfx1201")');
  shop.run('ar', 'rc', 'pkg/lib.a', 'a.o', LONG_NAME);
  shop.run('zip', '-qr', 'pkg.whl', 'pkg');
  code = shop.read(shop.hip('code.hsaco', KERNELS, ['gfx900'], ...BARE));
});

describe('listing', () => {
  test('the table', () => {
    const { stdout } = shop.kiln('inspect', '--kernels', LIBRARY);
    expect(stdout).toMatch(/^pkg\/ядро 核\.so: shared library, .* 2 units\n/);
    expect(stdout).toMatch(/gfx900 +1\/2 .*KiB.*\n +gfx942 +2\/2 /);
    expect(stdout).toContain('unit 1: gfx900, gfx942\n  unit 2: gfx942\n');
    expect(stdout).toMatch(/needs +libm\.so\.6.*\n +RUNPATH +\$ORIGIN\/lib\n/);
    expect(stdout).toMatch(/gfx900 +\d+ +\d+ +0 +256 +0 +demo::tile<64>\(float\*, int\)/);
  });

  test('names of architectures are not device code', () => {
    const library = shop.library('names.so', 'const char* names = "gfx1201 __CLANG_OFFLOAD_BUNDLE__ sm_90";');
    expect(shop.kiln('inspect', library).stdout).toContain('no device code');
  });

  test.each([
    ['gnu.a', 'rc', []],
    ['bsd.a', 'rc', ['--format=bsd']],
    ['thin.a', 'rcT', []],
  ])('the archive %s', (name, mode, flags) => {
    shop.run('llvm-ar-19', ...flags, mode, name, 'a.o', LONG_NAME);
    expect(shop.inspect(name).files.map((file) => [file.path, file.type, targetsOf(file)])).toEqual([
      [`${name}(a.o)`, 'object', [['gfx900', 'gfx942']]],
      [`${name}(${LONG_NAME})`, 'object', [['gfx942']]],
    ]);
  });

  test('a wheel holds what its folder holds, and links are not listed twice', () => {
    fs.symlinkSync('ядро 核.so', shop.path('pkg/alias.so'));
    fs.symlinkSync('.', shop.path('pkg/loop'));
    const content = (input: string) =>
      Object.fromEntries(
        shop
          .inspect(input, '--kernels')
          .files.map(({ path, ...rest }) => [path.replace(/pkg\.whl\((.*?)\)/, '$1'), rest]),
      );
    const folder = content('pkg');
    expect(Object.keys(folder)).toEqual(['pkg/lib.a(a.o)', `pkg/lib.a(${LONG_NAME})`, LIBRARY]);
    expect(content('pkg.whl')).toEqual(folder);
  });

  test('compressed bundles of every version and method, end to end', () => {
    const plain = bundle([['gfx900', code]]);
    const all = [1, 2, 3].flatMap((version) =>
      (['zlib', 'zstd'] as const).map((it) => compressedBundle(plain, version, it)),
    );
    for (const packed of all.slice(0, 4)) {
      const listing = shop.run(
        'clang-offload-bundler-19',
        '--list',
        '--type=o',
        `--input=${shop.write('one', packed)}`,
      );
      expect(listing).toContain('gfx900');
    }
    const file = shop.inspectOne(shop.write('all.bin', Buffer.concat(all)));
    expect(imagesOf(file).map((image) => [image.size, image.unpackedSize])).toEqual(
      all.map((packed) => [packed.length, code.length]),
    );
  });

  test('offload binary version 2', () => {
    expect(targetsOf(shop.inspectOne(shop.write('v2.bin', offloadBinaryV2('gfx900', code))))).toEqual([['gfx900']]);
  });

  test('unknown targets are listed', () => {
    const future = Buffer.from(code);
    future[48] = 0xee;
    const { files } = shop.inspect(
      '--kernels',
      shop.write('future.hsaco', future),
      shop.write('future.co', bundle([['gfx99-9-generic', future]])),
      shop.write('future.fatbin', fatbin([{ kind: 64, arch: 990, payload: code }])),
    );
    expect(files.flatMap(targetsOf).flat()).toEqual(['amdgcn-0xee', 'gfx99-9-generic', 'unknown_990']);
  });

  test('a name cannot drive the terminal', () => {
    const { stdout } = shop.kiln('inspect', shop.write('escape.a', ar([['\x1b[2Jx\ny', code]])));
    expect(stdout).toContain('escape.a(\\x1b[2Jx\\x0ay)');
  });
});

describe('--extract', () => {
  test('stays inside the folder whatever the names, and loses nothing to a clash', () => {
    const evil = bundle([['gfx900/../../../escaped', code]]);
    const names = ['../../up', shop.path('absolute'), '..', 'x/same', 'y/same', '核'.repeat(300)];
    const archive = shop.write('jail/evil.a', ar(names.map((name) => [name, evil])));
    shop.inspect(archive, '--extract', 'jail/in/here');
    const written = fs.readdirSync(shop.path('jail/in/here'));
    expect(written.map((name) => shop.read(`jail/in/here/${name}`).equals(code))).toEqual(names.map(() => true));
    expect(fs.readdirSync(shop.path('jail'), { recursive: true })).toHaveLength(3 + names.length);
  });

  test('replaces a link instead of following it', () => {
    const [file] = shop.inspect('code.hsaco', '--extract', 'linked').extracted ?? [];
    fs.rmSync(shop.path(file));
    fs.symlinkSync(shop.path(shop.write('precious', 'keep')), shop.path(file));
    shop.inspect('code.hsaco', '--extract', 'linked');
    expect(shop.read('precious').toString()).toBe('keep');
    expect(shop.read(file).equals(code)).toBe(true);
  });
});

describe('--diff', () => {
  test('shows architectures, kernels and resources that changed', () => {
    const changed = KERNELS.replace('s[N]', 's[2 * N]').replace('void stack', 'void renamed');
    shop.hip('b.o', changed, ['gfx900', 'gfx1030']);
    const { architectures, kernels } = JSON.parse(shop.kiln('inspect', '--json', '--diff', 'a.o', 'b.o').stdout);
    expect(architectures.slice(-2)).toMatchObject([
      { target: 'gfx942', change: 'removed' },
      { target: 'gfx1030', change: 'added' },
    ]);
    expect(kernels).toMatchObject([
      { target: 'gfx900', change: 'changed', old: { sharedBytes: 256 }, new: { sharedBytes: 512 } },
      { name: 'renamed(float*, int)', change: 'added' },
      { name: 'stack(float*, int)', change: 'removed' },
    ]);
    expect(shop.kiln('inspect', '--diff', 'a.o', 'b.o').stdout).toContain('(float*, int): shared 256 -> 512\n');
  });

  test('the same code in other packaging has not changed', () => {
    expect(shop.kiln('inspect', '--diff', LIBRARY, 'pkg/lib.a').stdout).toMatch(/^No change/);
  });

  test('needs two files', () => {
    expect(shop.kiln('inspect', '--diff', 'a.o')).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/OLD NEW/),
    });
  });
});

describe('bad input', () => {
  const plain = () => bundle([['gfx900', code]]);
  const patched = (bytes: Buffer, at: number, field: Buffer) => Buffer.from(bytes).fill(field, at, at + field.length);
  const directory = (zip: Buffer) => zip.lastIndexOf('PK\x01\x02');
  const wheel = () => {
    shop.run('zip', '-q', 'one.whl', 'a.o');
    return shop.read('one.whl');
  };
  const nested = (depth: number): Buffer => (depth === 0 ? code : ar([['inner', nested(depth - 1)]]));

  test.each<[string, () => Buffer, RegExp]>([
    ['empty', () => Buffer.alloc(0), /is empty/],
    ['text', () => Buffer.from('gfx900'), /not a kind of file/],
    ['cut library', () => shop.read(LIBRARY).subarray(0, 9000), /section table needs \d+ bytes at offset/],
    ['cut bundle', () => plain().subarray(0, 200), /entry 1 needs/],
    ['cut wheel', () => wheel().subarray(0, 500), /zip directory/],
    ['cut archive', () => shop.read('pkg/lib.a').subarray(0, -99), /member a member/],
    ['absurd count', () => patched(plain(), 24, pack([8, 2 ** 60])), /entries, past the limit of 1000000/],
    ['bundle bomb', () => compressedBundle(plain(), 3, 'zstd', 2 ** 40), /expands to .* past the limit/],
    ['understated zstd', () => compressedBundle(plain(), 2, 'zstd', 100), /cannot be unpacked/],
    ['understated zlib', () => compressedBundle(plain(), 2, 'zlib', 100), /cannot be unpacked/],
    ['wrong hash', () => patched(compressedBundle(plain(), 2, 'zstd'), 16, pack([8, 0])), /hash/],
    ['future version', () => compressedBundle(plain(), 9, 'zstd'), /version 9 is not supported/],
    ['wheel bomb', () => patched(wheel(), directory(wheel()) + 24, pack([4, 2 ** 31])), /expands to .* past the limit/],
    ['understated member', () => patched(wheel(), directory(wheel()) + 24, pack([4, 2000])), /member a\.o/],
    ['wrong checksum', () => patched(wheel(), directory(wheel()) + 16, pack([4, 1])), /checksum/],
    ['deep nesting', () => nested(5), /nest 5 deep/],
  ])('%s', (name, make, problem) => {
    const { status, stderr } = shop.kiln('inspect', shop.write(name, make()));
    expect(status).toBe(2);
    expect(stderr).toMatch(new RegExp(`^kiln: ${name}[:(].*\\. [A-Z].*\\.\\n$`));
    expect(stderr).toMatch(problem);
  });

  test('a missing file and a pipe do not hide a good one', () => {
    shop.run('mkfifo', 'pipe');
    const { status, stdout } = shop.kiln('inspect', '--json', 'missing', 'pipe', 'a.o');
    expect(status).toBe(2);
    expect(JSON.parse(stdout)).toMatchObject({
      files: [{ path: 'a.o' }],
      errors: [{ file: 'missing' }, { file: 'pipe' }],
    });
  });
});
