// The limits in docs/limits.md: what is just within them works, and what is past them is refused.
import net from 'node:net';
import { PassThrough } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseToml } from '../../src/base/config.ts';
import { refuseDeepJson } from '../../src/base/limits.ts';
import { loadManifest } from '../../src/build/manifest.ts';
import { expandResponseFiles } from '../../src/command/words.ts';
import { allSockets } from '../../src/server/address.ts';
import { decodeReply, encodeRequest, FRAME, MAX_REQUEST_BYTES, readRequest } from '../../src/server/protocol.ts';
import { Launcher } from '../support/launcher.ts';

const SOURCE = { 'a.c': 'int x = X;\n' };
const DEEP = 'tables and lists nest more than 32 deep; flatten them';
const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
const chain = (length) =>
  Object.fromEntries(Array.from({ length }, (_, at) => [`${at}.rsp`, at + 1 < length ? `@${at + 1}.rsp` : '-DX=1']));

test('a manifest that is too large or too deep is refused, with the place', async () => {
  const p = new Launcher();
  for (const [name, text, message] of [
    ['large.toml', '#'.repeat((4 << 20) + 1), 'large.toml is larger than 4 MiB'],
    ['lists.toml', `\na = ${'['.repeat(1e6)}`, `lists.toml:2: ${DEEP}`],
    ['keys.toml', `${'a.'.repeat(1e4)}a = 1`, `keys.toml: a.a.a: ${DEEP}`],
    ['lists.json', `{\n"targets": ${'['.repeat(1e6)}`, `lists.json:2: ${DEEP}`],
    ['wrong.toml', `[targets.t]\nkind = "object"\nsources = [${'1,'.repeat(2e5)}]`, 'targets.t.sources: expected text'],
  ]) {
    p.write({ [name]: text });
    expect(await p.kiln(['build', '-f', name])).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  }
  const circle = { targets: {} };
  Object.assign(circle.targets, { circle });
  await expect(loadManifest(circle, p.root)).rejects.toThrow(DEEP);
});

test('links may chain 256 deep, in whatever order the targets come', async () => {
  const load = (links, order) => {
    const target = (at) => ({ kind: 'static', sources: ['a.c'], output: 'a', link: at < links ? [`t${at + 1}`] : [] });
    const targets = Array.from({ length: links + 1 }, (_, at) => [`t${at}`, target(at)]);
    return loadManifest({ targets: Object.fromEntries(order(targets)) }, '/');
  };
  for (const order of [(all) => all, (all) => all.toReversed()]) {
    expect(Object.keys((await load(256, order)).targets)).toHaveLength(257);
    await expect(load(257, order)).rejects.toThrow('a chain of more than 256 links');
  }
});

test('nesting is counted exactly, and not inside text', () => {
  expect(parseToml('f', `a = ${nested(31)}`)).toHaveProperty('a');
  expect(() => parseToml('f', `a = ${nested(32)}`)).toThrow(DEEP);
  const text = fc.string({ unit: fc.constantFrom(...'[]{}"\\a'), maxLength: 100, size: 'max' });
  fc.assert(
    fc.property(text, fc.integer({ min: 29, max: 35 }), (inside, depth) => {
      const json = `{${JSON.stringify(inside)}: ${nested(depth - 1)}}`;
      if (depth > 32) expect(() => refuseDeepJson('f', json)).toThrow(DEEP);
      else expect(refuseDeepJson('f', json)).toBeUndefined();
    }),
  );
});

test('a settings file past the limits is reported, and the compile passes', async () => {
  const p = new Launcher(SOURCE);
  for (const [file, text, message] of [
    ['kiln.toml', `extra_files = ${nested(5000)}`, DEEP],
    ['../config/kiln/config.toml', '#'.repeat((4 << 20) + 1), 'config.toml is larger than 4 MiB'],
  ]) {
    p.write({ [file]: text });
    expect(await p.kiln('gcc -DX=1 -c a.c')).toMatchObject({ status: 0, stderr: expect.stringContaining(message) });
    p.write({ [file]: '' });
  }
});

test('response files past the limits go to the plain compiler, with a counted reason', async () => {
  const p = new Launcher({ ...SOURCE, ...chain(17), 'large.rsp': `-DX=1${' '.repeat(8 << 20)}` });
  expect((await p.same('gcc -c a.c @1.rsp')).how).toBe('miss');
  for (const file of ['0.rsp', 'large.rsp'])
    expect((await p.same(`gcc -c a.c @${file}`)).how).toBe('response files past 16 levels or 8 MiB');
  p.write({ 'most.rsp': '-w '.repeat(100_000), 'one.rsp': '-w', 'self.rsp': '@self.rsp @self.rsp' });
  expect(expandResponseFiles(['@most.rsp'], p.root)).toHaveLength(100_000);
  expect(() => expandResponseFiles(['@most.rsp', '@one.rsp'], p.root)).toThrow('past 100,000 arguments');
  expect(() => expandResponseFiles(['@self.rsp'], p.root)).toThrow('past 16 levels');
});

test('options are seen in a response file that Windows saved', () => {
  const p = new Launcher({ 'bom.rsp': '\uFEFF-v\r\n"a b.c"\r\n' });
  p.write({ 'wide.rsp': Buffer.from(p.read('bom.rsp'), 'utf16le') });
  for (const file of ['@bom.rsp', '@wide.rsp']) expect(expandResponseFiles([file], p.root)).toEqual(['-v', 'a b.c']);
});

test('a request is read the same however it is cut up', () =>
  fc.assert(
    fc.asyncProperty(fc.uint8Array(), fc.integer({ min: 1, max: 9 }), async (body, size) => {
      const bytes = Buffer.concat([Buffer.from([body.length, 0, 0, 0]), body, Buffer.from('more')]);
      const stream = new PassThrough();
      const read = readRequest(stream);
      for (let at = 0; at < bytes.length; at += size) stream.write(bytes.subarray(at, at + size));
      expect(await read).toEqual(Buffer.from(body));
    }),
  ));

test('a request that is too large, malformed or unknown is declined, and the server goes on', async () => {
  const p = new Launcher();
  const { pid } = await p.json('server start');
  const send = async (bytes) => {
    const socket = net.connect(allSockets(p.env, p.root).at(-1));
    socket.write(bytes);
    return decodeReply(Buffer.concat(await socket.toArray()))?.ending;
  };
  const head = Buffer.alloc(4);
  head.writeUInt32LE(MAX_REQUEST_BYTES + 1);
  const unknown = encodeRequest({ command: 'constructor', pid: 1, umask: 0, cwd: '/', argv: [], env: {} });
  // The first is answered before any of its body has been sent.
  for (const bytes of [head, Buffer.from('\x03\0\0\0abc'), unknown]) expect(await send(bytes)).toBe(FRAME.plain);
  expect((await p.json('stats')).bypasses).toEqual({
    'a request past 16 MiB': 1,
    'a request that is malformed or not UTF-8': 1,
    'an unknown request': 1,
  });
  expect(await p.json('server status')).toMatchObject({ pid });
});
