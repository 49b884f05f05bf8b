// kiln check: each rule, on binaries that keep it and binaries that break it.
import fs from 'node:fs';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { checkBinaries } from '../../src/binary/check.ts';
import { bundle } from '../binary/containers.ts';
import { gencode, imagesOf, KERNELS, Workshop } from '../binary/workshop.ts';

const shop = new Workshop();
const kernel = (name: string) => `__global__ void ${name}(int* p) { *p = 1; }`;
const runpath = (value: string) => `-Wl,--enable-new-dtags,-rpath,${value}`;

/** Each violation on one line. */
function broken(...args: string[]): string[] {
  const { violations, errors } = shop.check(...args);
  expect(errors).toEqual([]);
  return violations.map(({ file, unit, message }) => `${file}${unit ? ` #${unit}` : ''}: ${message}`);
}
const like = (...patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));

beforeAll(() => {
  shop.hip('a.o', KERNELS, ['gfx90a:xnack+', 'gfx1201', 'gfx11-generic'], '-mcode-object-version=6');
  shop.hip('b.o', kernel('b'), ['gfx90a', 'gfx1100'], '--offload-compress');
  shop.library('amd.so', '', 'a.o', 'b.o');
  shop.library('host.so', 'const char* name = "gfx1201";');
  shop.nvcc('90.o', KERNELS, '-c', '-Xcompiler=-fPIC', '-maxrregcount=32', ...gencode('sm_90'));
});

describe('--arch', () => {
  test('holds each unit to each name', () => {
    expect(broken('amd.so', '--arch', 'gfx90a')).toEqual([]);
    expect(broken('amd.so', '--arch', 'gfx1201,gfx90a:xnack+', '--arch', 'gfx1100')).toEqual([
      'amd.so #1: no code for gfx1100; it has gfx11-generic, gfx90a:xnack+, gfx1201',
      'amd.so #2: no code for gfx1201, gfx90a:xnack+; it has gfx90a, gfx1100',
    ]);
  });

  test('a file with no device code fails, but a host-only member does not', () => {
    expect(broken('host.so', '--arch', 'gfx1201')).toEqual(['host.so: has no device code']);
    shop.run('zip', '-q', 'both.whl', 'host.so', 'a.o', '90.o');
    expect(broken('both.whl', '--arch', 'gfx1201,sm_90')).toEqual([]);
    expect(broken('both.whl', '--arch', 'gfx1201')).toEqual(like(/^both\.whl\(90\.o\) #1: no code for gfx1201/));
    expect(broken('a.o', '--arch', 'gfx1201,sm_90')).toEqual(['a.o: has no device code for sm_90']);
  });

  test('a label is not taken on trust', () => {
    const code = shop.hip('code', kernel('k'), ['gfx900'], '--cuda-device-only', '--no-gpu-bundle-output');
    const file = shop.write('mislabelled', bundle([['gfx942', shop.read(code)]]));
    expect(broken(file, '--arch', 'gfx942', '--runs-on', 'gfx942')).toEqual(like(/really gfx900/, /really gfx900/));
  });

  test('code in .kpack files is elsewhere, not missing', () => {
    const file = shop.library('split.so', '__attribute__((section(".rocm_kpack_ref"))) char reference = 1;');
    expect(broken(file, '--arch', 'gfx942')).toEqual(like(/held elsewhere/));
  });
});

describe('--runs-on', () => {
  test('generic targets and xnack', () => {
    expect(broken('amd.so', '--runs-on', 'gfx1100,gfx90a:xnack+')).toEqual([]);
    expect(broken('amd.so', '--runs-on', 'gfx1151,gfx90a')).toEqual(
      like(/#1: cannot load on gfx90a.*xnack is off by default/, /#2: cannot load on gfx1151/),
    );
  });

  // test/binary/gpu-agreement.mjs runs programs like the following on a real GPU.
  test('PTX needs a compile, and the empty unit from the link is ignored', () => {
    shop.nvcc('80.o', kernel('old'), '-c', '-Xcompiler=-fPIC', '-arch=sm_80');
    shop.run('nvcc', '-shared', '90.o', '80.o', '-o', 'cuda.so');
    expect(shop.inspectOne('cuda.so').units).toHaveLength(3);
    expect(shop.check('cuda.so', '--runs-on', 'sm_90')).toMatchObject({
      violations: [],
      notes: [{ unit: 3, message: expect.stringMatching(/compile at load time, from compute_80/) }],
    });
    expect(broken('cuda.so', '--runs-on', 'sm_86')).toEqual(['cuda.so #2: cannot load on sm_86; it has sm_90']);
  });

  test('a unit counts if it has a variable, and not if it has nothing', () => {
    const flags = ['-fatbin', '-arch=sm_90'];
    expect(broken(shop.nvcc('variable', '__device__ int v;', ...flags), '--runs-on', 'sm_80')).toEqual(
      like(/#1: cannot/),
    );
    expect(broken(shop.nvcc('nothing', '', ...flags), '--runs-on', 'sm_90')).toEqual(['nothing: has no device code']);
  });

  test('relocatable code loads once it is device-linked, and the driver can link it again', () => {
    const flags = ['-Xcompiler=-fPIC', '-arch=sm_80'];
    shop.nvcc('rdc.o', kernel('separate'), '-dc', ...flags);
    shop.run('nvcc', '-dlink', ...flags, 'rdc.o', '-o', 'link.o');
    expect(broken('rdc.o', '--arch', 'sm_80', '--runs-on', 'sm_80')).toEqual(like(/after a device link/));
    expect(broken(shop.library('unlinked.so', '', 'rdc.o'), '--runs-on', 'sm_80')).toEqual(like(/after a device link/));
    for (const linker of ['bfd', 'lld']) {
      shop.run('clang-19', '-shared', `-fuse-ld=${linker}`, '90.o', 'rdc.o', 'link.o', '-o', 'rdc.so');
      expect(shop.check('rdc.so', '--runs-on', 'sm_90,sm_100')).toMatchObject({
        violations: [{ unit: expect.any(Number), message: 'cannot load on sm_100; it has sm_90' }],
        notes: like(/sm_90 .*compile.*device link/, /sm_100 .*compile.*device link/).map((message) => ({ message })),
      });
    }
  });
});

describe('linking', () => {
  beforeAll(() => {
    shop.library('app/lib/libdeep.so', '');
    shop.library('app/lib/librccl.so', '', 'app/lib/libdeep.so');
    shop.library('libcuda.so.1', '');
  });

  test('--forbid-lib and --forbid-symbol see what is imported, not what is mentioned or defined', () => {
    const calls = 'void hipMemcpy3DPeer(), _ZN2ns3badEi(); void f() { hipMemcpy3DPeer(); _ZN2ns3badEi(); }';
    shop.library('bad.so', calls, 'app/lib/librccl.so');
    shop.library('good.so', 'const char* name = "librccl.so"; void hipMemcpyPeer() {}');
    const rules = ['--forbid-lib', 'rccl', '--forbid-symbol', 'hipMemcpy(3D)?Peer', '--forbid-symbol', '^ns::bad'];
    expect(broken('good.so', 'bad.so', ...rules).sort()).toEqual(
      like(/^bad\.so: imports hipMemcpy3DPeer/, /^bad\.so: imports ns::bad\(int\)/, /^bad\.so: needs librccl\.so/),
    );
    expect(broken('a.o', '--forbid-symbol', '^hipLaunchKernel$')).toHaveLength(1);
  });

  test('--forbid-symbol does not pass C++ imports that it cannot demangle', async () => {
    shop.library('mangled.so', 'void _ZN2ns3badEi(); void f() { _ZN2ns3badEi(); }');
    vi.stubEnv('PATH', '/nowhere');
    const rules = { forbidSymbol: [/^ns::bad/] };
    const { violations } = await checkBinaries([shop.path('mangled.so')], rules).finally(() => vi.unstubAllEnvs());
    expect(violations).toMatchObject([{ message: expect.stringContaining('install binutils') }]);
  });

  test('--runpath', () => {
    shop.library('new.so', '', runpath('$ORIGIN'));
    shop.library('more.so', '', runpath('$ORIGIN:/opt/rocm/lib'));
    shop.library('old.so', '', '-Wl,--disable-new-dtags,-rpath,$ORIGIN');
    expect(broken('new.so', 'more.so', 'old.so', 'host.so', 'a.o', '--runpath', '$ORIGIN')).toEqual(
      like(/^more\.so: has RUNPATH/, /^old\.so: has the older RPATH/, /^host\.so: has no RUNPATH/, /^a\.o: has no RUN/),
    );
    expect(broken('new.so', 'host.so', '--runpath', '')).toEqual(like(/^new\.so: .*expected none/));
  });

  test('--self-contained finds what the loader finds', () => {
    const needs = ['app/lib/librccl.so', 'libcuda.so.1', '-lm'];
    shop.library('app/rpath.so', '', ...needs, '-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib');
    shop.library('app/runpath.so', '', ...needs, runpath('$ORIGIN/lib'));
    shop.library('app/lib/plain.so', '', ...needs);
    for (const file of ['app/rpath.so', 'app/runpath.so', 'app/lib/plain.so']) {
      const lost = [...shop.run('ldd', file).matchAll(/(lib(?!cuda)\S+) => not found/g)].map((match) => match[1]);
      expect(broken(file, '--self-contained').map((line) => /needs ([\w.]+)/.exec(line)?.[1])).toEqual(lost);
    }
    shop.run('zip', '-qr', 'app.whl', 'app');
    expect(broken('app', '--self-contained')).toHaveLength(3);
    expect(broken('app.whl', '--self-contained')).toHaveLength(3);
    expect(broken('app.whl', '--self-contained', '--allow-lib', 'deep')).toEqual(
      like(/plain\.so.*does not name \$ORIGIN/),
    );
  });

  test('--self-contained does not count what would stay behind', () => {
    shop.library('ship/absolute.so', '', 'app/lib/libdeep.so', runpath(shop.path('app/lib')));
    shop.library('ship/climbs.so', '', 'app/lib/libdeep.so', runpath('$ORIGIN/../app/lib'));
    shop.library('ship/linked.so', '', 'app/lib/libdeep.so', runpath('$ORIGIN'));
    fs.symlinkSync('../app/lib/libdeep.so', shop.path('ship/libdeep.so'));
    expect(broken('ship', '--self-contained')).toEqual(like(/absolute/, /climbs/, /linked/));
  });

  test('--no-exec-stack', () => {
    shop.run('ld', '-r', '-b', 'binary', shop.write('constants.bin', 'data'), '-o', 'constants.o');
    shop.library('stack.so', '', '-Wl,-z,execstack');
    expect(broken('amd.so', 'a.o', 'constants.o', 'stack.so', '--no-exec-stack')).toEqual(like(/^constants/, /^stack/));
  });
});

describe('limits', () => {
  test('--max-size', () => {
    const size = shop.read('amd.so').length;
    expect(broken('amd.so', '--max-size', `${size}`)).toEqual([]);
    expect(broken('amd.so', '--max-size', '1KiB')).toEqual([`amd.so: has ${size} bytes, over the limit of 1024`]);
  });

  test.each(['a.o', '90.o'])('--max-registers and --max-spills in %s', (file) => {
    const kernels = imagesOf(shop.inspectOne(file, '--kernels')).flatMap((image) => image.kernels ?? []);
    const most = Math.max(...kernels.map((it) => it.registers ?? 0));
    expect(broken(file, '--max-registers', `${most}`)).toEqual([]);
    expect(broken(file, '--max-registers', `${most - 1}`)[0]).toMatch(`has ${most} registers on`);
    expect(broken(file, '--max-spills', '0')[0]).toMatch(/#1: spill\(float volatile\*\) has \d+ spills/);
  });

  test('a limit that cannot be checked is said to be', () => {
    const ptx = shop.write('k.ptx', '.version 8.0\n.target sm_90\n.visible .entry k() { ret; }\n');
    expect(shop.check(ptx, '--max-spills', '0').notes).toMatchObject([
      { message: expect.stringMatching(/not checked/) },
    ]);
  });
});

describe('the report', () => {
  test('names the file, the unit and the rule, and an unreadable file outranks a broken rule', () => {
    const cut = shop.write('cut.so', shop.read('amd.so').subarray(0, 5000));
    const { status, stdout, stderr } = shop.kiln('check', cut, 'amd.so', '--arch', 'gfx1201');
    expect(stdout).toBe('amd.so: unit 2: no code for gfx1201; it has gfx90a, gfx1100 [arch]\n1 violation.\n');
    expect(stderr).toMatch(/^kiln: cut\.so: /);
    expect(status).toBe(2);
  });

  test.each([
    [[], /no rule/],
    [['--arch', ''], /at least one/],
    [['--arch', '90'], /not an architecture/],
    [['--runs-on', 'gfx11-generic'], /not a GPU/],
    [['--runs-on', 'gfx1100:xnack+'], /has no xnack/],
    [['--forbid-lib', '('], /Invalid regular expression/],
    [['--max-size', 'big'], /300MB/],
    [['--max-spills', '1.5'], /whole number/],
    [['--allow-lib', 'x'], /--self-contained/],
  ])('refuses %j', (flags, message) => {
    expect(shop.kiln('check', 'amd.so', ...flags)).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
  });
});
