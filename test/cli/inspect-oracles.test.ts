// kiln inspect against cuobjdump and LLVM's tools, on third-party libraries and on what the compilers make.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import type { FileReport } from '../../src/binary/model.ts';
import { CUOBJDUMP, gencode, imagesOf, KERNELS, TOOLS, targetsOf, Workshop } from '../binary/workshop.ts';
import { SHARED } from '../support/paths.ts';

const shop = new Workshop();
const BUNDLER = 'clang-offload-bundler-19';
const digest = (file: string) => createHash('sha256').update(shop.read(file)).digest('hex');
const newFolder = () => fs.mkdtempSync(shop.path('out-'));
const matches = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map((match) => match.slice(1).join(' '));

function agreesWithCuobjdump(input: string): FileReport {
  const { files, extracted = [] } = shop.inspect(input, '--kernels', '--extract', newFolder());
  const images = files.flatMap(imagesOf).filter(({ kind }) => kind !== 'lto-ir');
  const listing = shop.run(CUOBJDUMP, '-all', '-res-usage', input);
  const ours = images.map(({ kind, target }) => `${kind === 'ptx' ? 'ptx' : 'elf'} ${target.split('_')[1]}`);
  expect(ours.length).toBeGreaterThan(0);
  expect(ours.sort()).toEqual(matches(listing, /Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)/g).sort());

  const kernels = images.flatMap((image) => (image.kind === 'cubin' ? (image.kernels ?? []) : []));
  const usage = listing.matchAll(/Function (\S+):\n\s+REG:(\d+) STACK:(\d+) SHARED:(\d+) LOCAL:(\d+) .*CONSTANT\[0\]/g);
  expect(kernels.map((it) => `${it.symbol} ${it.registers} ${it.scratchBytes} ${it.sharedBytes}`).sort()).toEqual(
    [...usage].map(([, name, regs, stack, shared, local]) => `${name} ${regs} ${+stack + +local} ${shared}`).sort(),
  );

  const theirs = newFolder();
  shop.run('env', '-C', theirs, CUOBJDUMP, '-all', '-xelf', 'all', shop.path(input));
  const cubins = extracted.filter((file) => file.endsWith('.cubin'));
  const reference = fs.readdirSync(theirs).map((name) => digest(path.join(theirs, name)));
  expect(new Set(cubins.map(digest))).toEqual(new Set(reference));
  return files[0] as FileReport;
}

/** `plain` is a bundle with the same content that the bundler can read. */
function agreesWithLlvm(input: string, plain: string): FileReport {
  const { files, extracted = [] } = shop.inspect(input, '--kernels', '--extract', newFolder());
  const images = files.flatMap(imagesOf);
  const ids = matches(shop.run(BUNDLER, '--list', '--type=o', `--input=${plain}`), /^(hip.*)$/gm);
  expect(images.map(({ target }) => `hipv4-amdgcn-amd-amdhsa--${target}`).sort()).toEqual(ids.sort());
  for (const [index, { target, kernels = [] }] of images.entries()) {
    const id = `--targets=hipv4-amdgcn-amd-amdhsa--${target}`;
    shop.run(BUNDLER, '--unbundle', '--type=o', `--input=${plain}`, id, '--output=entry');
    expect(digest(extracted[index] as string)).toBe(digest('entry'));
    const notes = shop.run('llvm-readelf-19', '--notes', 'entry');
    const column = (key: string) => matches(notes, new RegExp(`^  [ -] \\.${key}: +(\\S+)$`, 'gm'));
    const figures = (key: string) => column(key).map(Number);
    const scalarSpills = figures('sgpr_spill_count');
    expect(kernels.length).toBeGreaterThan(0);
    expect(kernels.map((it) => it.symbol)).toEqual(column('name'));
    expect(kernels.map((it) => it.registers)).toEqual(figures('vgpr_count'));
    expect(kernels.map((it) => it.scalarRegisters)).toEqual(figures('sgpr_count'));
    expect(kernels.map((it) => it.spills)).toEqual(figures('vgpr_spill_count').map((n, i) => n + scalarSpills[i]));
    expect(kernels.map((it) => it.sharedBytes)).toEqual(figures('group_segment_fixed_size'));
    expect(kernels.map((it) => it.scratchBytes)).toEqual(figures('private_segment_fixed_size'));
  }
  return files[0] as FileReport;
}

function hipSection(file: string): string {
  shop.run('llvm-objcopy-19', '--dump-section=.hip_fatbin=section', file, 'discarded');
  return 'section';
}

describe('NVIDIA', () => {
  test.each(['12.8/lib/libnvjpeg.so.12', '12.9/lib/libnvjpeg.so.12', '13.2/lib/libnvjpeg.so.13'])(
    'nvjpeg-%s',
    (name) => {
      const library = path.join(TOOLS, `nvjpeg-${name}`);
      const file = agreesWithCuobjdump(library);
      expect(file.units).toHaveLength(11);
      expect(file.needed).toEqual(matches(shop.run('llvm-readelf-19', '-d', library), /NEEDED.*\[(.*)\]/g));
    },
  );

  test("a cubin's own header names its target, in both layouts", () => {
    const library = path.join(TOOLS, 'nvjpeg-12.9/lib/libnvjpeg.so.12');
    const folder = newFolder();
    const packed = imagesOf(shop.inspect(library, '--extract', folder).files[0]);
    const { files } = shop.inspect(folder);
    expect(files).toHaveLength(packed.length);
    for (const file of files) expect(file.path).toContain(`.${targetsOf(file)}.`);
    const cubins = files.filter((file) => file.path.endsWith('.cubin'));
    expect(new Set(cubins.map((file) => shop.read(file.path)[8]))).toEqual(new Set([7, 8]));
  });

  test.each([
    ['speed', 'lz4', ['sm_90a', 'compute_90a']],
    ['size', 'zstd', ['sm_100f', 'compute_100f']],
  ])('suffixes, compressed for %s', (mode, compression, targets) => {
    const flags = ['-fatbin', '-Xfatbin=-compress-all', `--compress-mode=${mode}`, ...gencode(...targets)];
    const images = imagesOf(agreesWithCuobjdump(shop.nvcc(`${mode}.fatbin`, KERNELS, ...flags)));
    expect(images.map((it) => `${it.target} ${it.compression}`).sort()).toEqual(
      targets.map((target) => `${target} ${compression}`).sort(),
    );
    const names = ['demo::tile<64>(float*, int)', 'spill(float volatile*)', 'stack(float*, int)'];
    for (const { kernels = [] } of images) expect(kernels.map((it) => it.name).sort()).toEqual(names);
  });

  test('spills in a bare cubin', () => {
    const cubin = shop.nvcc('spill.cubin', KERNELS, '-cubin', '-arch=sm_90a', '-maxrregcount=32');
    const marks = matches(shop.run(CUOBJDUMP, '-elf', cubin), /(SpillRefill)/g).length;
    const [image] = imagesOf(shop.inspectOne(cubin, '--kernels'));
    expect(marks).toBeGreaterThan(0);
    expect(image.target).toBe('sm_90a');
    expect(Object.fromEntries(image.kernels?.map((it) => [it.name.slice(0, 5), it.spills]) ?? [])).toEqual({
      'demo:': 0,
      spill: marks,
      stack: 0,
    });
  });

  test('a relocatable object with LTO IR', () => {
    const source = 'static __global__ void hidden(int* p) { *p = 1; } void go() { hidden<<<1, 1>>>(0); }';
    const images = imagesOf(agreesWithCuobjdump(shop.nvcc('lto.o', source, '-dc', ...gencode('sm_90', 'lto_90'))));
    expect(images.sort((a, b) => b.target.localeCompare(a.target))).toMatchObject([
      { target: 'sm_90', relocatable: true, kernels: [{ name: 'hidden(int*)' }] },
      { target: 'lto_90', kind: 'lto-ir', relocatable: true },
    ]);
  });
});

describe('AMD', () => {
  test("Debian's librocrand", () => {
    const library = '/usr/lib/x86_64-linux-gnu/librocrand.so.1';
    expect(agreesWithLlvm(library, hipSection(library)).architectures).toHaveLength(7);
  });

  test('an object from hipcc', () => {
    const source = shop.write('real.hip', `#include <hip/hip_runtime.h>\n${KERNELS}`);
    shop.run('hipcc', '--offload-arch=gfx90a:xnack+', '-c', source, '-o', 'real.o');
    expect(targetsOf(agreesWithLlvm('real.o', hipSection('real.o')))).toEqual([['gfx90a:xnack+']]);
  });

  test('a compressed bundle with features, a generic target and spills', () => {
    const targets = ['gfx11-generic', 'gfx1201', 'gfx942:sramecc+:xnack-'];
    const flags = ['--cuda-device-only', '--offload-compress', '-mcode-object-version=6'];
    const packed = shop.hip('packed.co', KERNELS, targets, ...flags);
    const images = imagesOf(agreesWithLlvm(packed, packed));
    expect(shop.read(packed).toString('latin1', 0, 4)).toBe('CCOB');
    expect(images.some((image) => image.kernels?.some((kernel) => kernel.spills))).toBe(true);
    const folder = newFolder();
    shop.inspect(packed, '--extract', folder);
    expect(shop.inspect(folder).files.flatMap(targetsOf).flat()).toEqual(targets);
  });

  test.each([
    ['bundle', []],
    ['offload-binary', ['--offload-new-driver']],
  ])('relocatable code in a %s', (format, flags) => {
    const object = shop.hip(`${format}.o`, KERNELS, ['gfx900', 'gfx90a:xnack+'], '-fgpu-rdc', ...flags);
    const { files, extracted = [] } = shop.inspect(object, '--extract', newFolder());
    const image = { kind: 'bitcode', relocatable: true };
    expect(files[0].units).toMatchObject([{ format, images: [image, image] }]);
    const processors = extracted.map(
      (file) => /"target-cpu"="(\w+)"/.exec(shop.run('llvm-dis-19', file, '-o', '-'))?.[1],
    );
    expect(imagesOf(files[0]).map(({ target }) => target.split(':')[0])).toEqual(processors);
  });

  test.each([2, 3])('code object V%i', (version) => {
    const source = shop.write('old.cl', 'kernel void k(global int* p) { volatile local int s[8]; s[*p] = 1; }');
    const flags = [
      '--target=amdgcn-amd-amdhsa',
      '-mcpu=gfx900:xnack-',
      '-nogpulib',
      `-mcode-object-version=${version}`,
    ];
    shop.run('clang-15', ...flags, '-c', source, '-o', 'old.o');
    const registers = Number(/(?:NumVGPRs|\.vgpr_count): +(\d+)/.exec(shop.run('llvm-readelf-19', '-n', 'old.o'))?.[1]);
    expect(imagesOf(shop.inspectOne('old.o', '--kernels'))).toMatchObject([
      { target: 'gfx900:xnack-', kernels: [{ name: 'k', registers, sharedBytes: 32 }] },
    ]);
  });
});

describe.skipIf(!SHARED)('containers from KILN_SHARED_DIR', () => {
  const sample = (name: string) => path.resolve(SHARED, 'data/containers', name);

  test.each([
    'cuda12.9-suffixes.fatbin',
    'cuda13.0-lz4.fatbin',
    'cuda13.0-rdc-lto.o',
    'cuda13.0-suffixes.fatbin',
    'cuda13.0-zstd.fatbin',
  ])('%s', (name) => {
    expect(agreesWithCuobjdump(sample(name)).units).toHaveLength(1);
  });

  test.each(['plain', 'ccob-v2', 'ccob-v3'])('bundle-%s', (name) => {
    const file = agreesWithLlvm(sample(`bundle-${name}.bin`), sample('bundle-plain.bin'));
    expect(targetsOf(file)).toEqual([['gfx11-generic', 'gfx900', 'gfx90a:xnack+']]);
  });

  test.each([
    ['hip-two-bundles.so', [['gfx900'], ['gfx1030']]],
    ['hip-rdc.o', [['gfx900', 'gfx90a:xnack+']]],
    ['offload-binary-llvm19.bin', [['gfx900', 'gfx90a:xnack+']]],
    ['offload-binary-llvm22.bin', [['gfx900', 'gfx90a:xnack+']]],
  ])('%s', (name, targets) => {
    expect(targetsOf(shop.inspectOne(sample(name), '--kernels'))).toEqual(targets);
  });
});
