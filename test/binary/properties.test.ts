// What is written is read back, and the limits hold.
import { encode } from '@msgpack/msgpack';
import fc from 'fast-check';
import lz4 from 'lz4-napi';
import { beforeAll, expect, test } from 'vitest';
import { formatAmdTarget, PROCESSORS, parseAmdTarget } from '../../src/binary/amd-targets.ts';
import { readAr } from '../../src/binary/ar.ts';
import { entryTarget, readBundles } from '../../src/binary/bundle.ts';
import { decompress, loadDecoders } from '../../src/binary/decompress.ts';
import { Demangler } from '../../src/binary/demangle.ts';
import { readFatbins } from '../../src/binary/fatbin.ts';
import { readMessagePack } from '../../src/binary/message-pack.ts';
import { ptxKernels } from '../../src/binary/ptx.ts';
import { Source } from '../../src/binary/source.ts';
import { ar, bundle, compressedBundle, fatbin } from './containers.ts';

const source = (bytes: Uint8Array) => Source.ofBytes('input', Buffer.from(bytes));
const payload = fc.uint8Array({ minLength: 1, maxLength: 200 }).map((bytes) => Buffer.from(bytes));
const state = fc.constantFrom(undefined, '+' as const, '-' as const);
const targetId = fc
  .record({ processor: fc.constantFrom(...Object.values(PROCESSORS)), sramecc: state, xnack: state })
  .map(formatAmdTarget);

beforeAll(loadDecoders);

test('target IDs, under every spelling of the triple', () => {
  const prefix = fc.constantFrom(
    'hipv4-amdgcn-amd-amdhsa--',
    'hip-amdgcn-amd-amdhsa-',
    'hip-amdgcn-amd-amdhsa-unknown-',
  );
  fc.assert(
    fc.property(prefix, targetId, (start, id) => {
      expect(formatAmdTarget(parseAmdTarget(entryTarget(start + id) ?? ''))).toBe(id);
    }),
  );
});

test('runs of bundles', () => {
  const unit = fc.record({
    entries: fc.array(fc.tuple(targetId, payload), { maxLength: 4 }),
    version: fc.nat(3),
    method: fc.constantFrom('zlib' as const, 'zstd' as const),
    gap: fc.nat(5000),
  });
  fc.assert(
    fc.property(fc.array(unit, { maxLength: 4 }), (units) => {
      const parts = units.flatMap(({ entries, version, method, gap }) => [
        version ? compressedBundle(bundle(entries), version, method) : bundle(entries),
        Buffer.alloc(gap),
      ]);
      const read = [...readBundles(source(Buffer.concat(parts)))];
      expect(read.map(({ images }) => images.map((it) => [it.target, it.open().all()]))).toEqual(
        units.map(({ entries }) => entries),
      );
    }),
  );
});

test('runs of fat binaries', () => {
  const entry = fc.record({
    kind: fc.constant(2),
    arch: fc.nat(200),
    payload,
    flags: fc.constantFrom(0, 1 << 20, 1 << 21),
  });
  fc.assert(
    fc.property(fc.array(fc.array(entry, { maxLength: 4 }), { maxLength: 4 }), (units) => {
      const read = [...readFatbins(source(Buffer.concat(units.map(fatbin))), false)];
      expect(read.map(({ images }) => images.map((it) => it.target))).toEqual(
        units.map((entries) => entries.map(({ arch, flags }) => `sm_${arch}${['', 'a', 'f'][flags >> 20]}`)),
      );
    }),
  );
});

test('archives', () => {
  const name = fc.string({ unit: 'grapheme', minLength: 1 });
  fc.assert(
    fc.property(fc.array(fc.tuple(name, payload)), (members) => {
      expect([...readAr(source(ar(members)))].map((it) => [it.name, it.content?.all()])).toEqual(members);
    }),
  );
});

test('LZ4 blocks, and only at their true size', () => {
  fc.assert(
    fc.property(payload, fc.integer({ min: 40, max: 300 }), (piece, repeats) => {
      const plain = Buffer.concat(Array(repeats).fill(piece));
      const packed = source(lz4.compressSync(plain).subarray(4));
      expect(decompress(packed, 'lz4', plain.length).data.all().equals(plain)).toBe(true);
      for (const size of [plain.length - 1, plain.length + 1])
        expect(() => decompress(packed, 'lz4', size)).toThrow(/cannot be unpacked/);
    }),
  );
  // One literal, then a match that starts before it.
  expect(() => decompress(source(Buffer.from('1061020030616161', 'hex')), 'lz4', 8)).toThrow(/cannot be unpacked/);
});

test('MessagePack', () => {
  fc.assert(
    fc.property(fc.json({ maxDepth: 4 }), (json) => {
      fc.pre(!json.includes('__proto__'));
      expect(JSON.stringify(readMessagePack(source(encode(JSON.parse(json)))))).toBe(json);
    }),
  );
  expect(() => readMessagePack(source(Buffer.from('dd01ffffff'.repeat(20), 'hex')))).toThrow(/not valid/);
});

test('PTX kernels, and not comments about them', () => {
  fc.assert(
    fc.property(fc.uniqueArray(fc.stringMatching(/^[A-Za-z_$][\w$]{0,20}$/)), (names) => {
      const text = names.map((name) => `// .entry no${name}\n.visible .entry ${name}(\n) { ret; }\n`).join('');
      expect(ptxKernels(source(Buffer.from(text))).map((kernel) => kernel.symbol)).toEqual(names);
    }),
  );
});

test('many small bombs add up, and so do overlapping reads', () => {
  const file = source(Buffer.alloc(1000));
  const repeat = (action: () => void) => () => Array.from({ length: 100_000 }, action);
  expect(repeat(() => file.all())).toThrow(/overlapping parts/);
  expect(repeat(() => file.budget.expand(2 ** 20, 'input'))).toThrow(/expands to/);
});

test('a symbol that stands for terabytes stays mangled, and the demangler recovers', () => {
  const doublings = Array.from({ length: 35 }, (_, index) => `S${index.toString(36).toUpperCase()}_`);
  const bomb = `_Z1f1aIiiE${doublings.map((previous) => `S_I${previous}${previous}E`).join('')}`;
  expect(new Demangler().namesOf([bomb])).toEqual([bomb]);
  expect(new Demangler().namesOf(['_Z1fPi'])).toEqual(['f(int*)']);
});

test.each([
  ['_ZN2ns1kILj4ELln1ELi2EEEvPf', 'ns::k<(unsigned int)4, (long)-1, 2>(float*)'],
  ['_Z1fIiESt4pairIT_S1_EDn', 'f<int>(std::nullptr_t)'],
  ['_ZTVN2ns1AE', '{vtable(ns::A)}'],
  ['_Z5fp16uv', 'fp16u()'],
])('%s keeps its released spelling', (symbol, name) => {
  expect(new Demangler().namesOf([symbol])).toEqual([name]);
});

test('long, non-ASCII and very many symbols are demangled', () => {
  const names = ['x'.repeat(3000), 'ядро', ...Array.from({ length: 5000 }, (_, index) => `kernel${index}`)];
  const symbols = names.map((name) => `_Z${Buffer.byteLength(name)}${name}Ss`);
  expect(new Demangler().namesOf(['--help', ...symbols])).toEqual([
    '--help',
    ...names.map((it) => `${it}(std::string)`),
  ]);
});
