// Seeded properties of the parsers and keys.
import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { asBytes, Roots } from '../../src/base/roots.ts';
import { formatSize, parseDuration, parseSize } from '../../src/base/units.ts';
import { includeFoldersIn, includeRootsOf } from '../../src/command/include-roots.ts';
import { parseJobs } from '../../src/command/jobs.ts';
import { quotedWords, shellWords } from '../../src/command/words.ts';
import { scanText } from '../../src/cxx/scan.ts';
import { parseNvccPlan } from '../../src/drivers/nvcc/plan.ts';
import { Bypass } from '../../src/engine/bypass.ts';
import { keyedVariables } from '../../src/inputs/environment.ts';
import { parseReport } from '../../src/inputs/trace.ts';
import { formatDepfile, parseDepfile } from '../../src/optimise/parked-clang/depfile.ts';
import { leadingIncludes, withRest } from '../../src/optimise/parked-clang/source.ts';
import { decodeReply, decodeRequest, encodeRequest, frame } from '../../src/server/protocol.ts';

const from = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 14 }).map((list) => list.join(''));
const word = from('a', 'é', ' ', '"', "'", '\\', '$', '-', '=', '頭', '/');
const check = (...args) => fc.assert(fc.property(...args), { numRuns: 300 });
const quoted = (text) => `"${text.replace(/["\\$]/g, '\\$&')}"`;

test('a line is split as sh splits it, or refused', () => {
  const env = { A: 'x', B: 'two words' };
  let accepted = 0;
  check(from('a', ' ', ' ', '"', "'", '\\', '$A', '$B', '$C', '"q r"', "'s t'", '=', '*', '#', '~', '\\"'), (line) => {
    let words = [];
    try {
      words = shellWords(line, env);
    } catch (error) {
      expect(error).toBeInstanceOf(Bypass);
      return;
    }
    accepted += 1;
    const printed = execFileSync('/bin/sh', ['-c', `printf '%s\\0' first ${line}`], { env, encoding: 'utf8' });
    expect(words).toEqual(printed.split('\0').slice(1, -1));
  });
  expect(accepted).toBeGreaterThan(50);
});

test("a driver's quoted job comes back word for word", () => {
  check(fc.array(word, { minLength: 1 }), (words) => {
    expect(quotedWords(words.map(quoted).join(' '))).toEqual(words);
    expect(parseJobs(`clang version 1\n ${words.map(quoted).join(' ')}\n`)).toMatchObject({
      jobs: [words],
      familiar: true,
    });
  });
});

test("nvcc's steps are the same whatever its process id, numbering and extra options", () => {
  const plan = (pid, n, extra) => {
    const file = (k, ending) => `"/t/tmpxft_${pid.toString(16)}_00000000-${n + k}_k${ending}"`;
    const text = `#$ TOP=/c\n#$ gcc -E k.cu -o ${file(0, '.ii')}\n#$ "$TOP/cicc" ${file(0, '.ii')} ${extra} -o ${file(1, '.compute_80.ptx')}\n#$ ptxas -o "k.cubin" ${file(1, '.compute_80.ptx')}\n`;
    return parseNvccPlan(text, {}, '/t').commands.map(({ role, reads, makes, finals }) => [
      role,
      [...reads.values()],
      [...makes.values()],
      finals,
    ]);
  };
  check(fc.nat(), fc.nat(99), from(' --new', ' 1', ' "a b"'), (pid, n, extra) => {
    expect(plan(pid, n, extra)).toEqual(plan(1, 1, ''));
  });
});

test('masking roots loses nothing, and makes two checkouts alike', () => {
  const text = from('ROOT', '/build', '/x.h', ' ', ' -I', '=', '"', '/usr', 'é', '2');
  const roots = (root) => new Roots({ B: root, W: `${root}/build` });
  check(text, fc.constantFrom('/a', '/with space', '/頭/b+c'), (template, root) => {
    const spelled = template.replaceAll('ROOT', root);
    expect(roots(root).text.expand(roots(root).text.mask(spelled))).toBe(spelled);
    expect(roots(root).bytes.expand(roots(root).bytes.mask(asBytes(spelled)))).toBe(asBytes(spelled));
    expect(roots(root).text.mask(`-I${root}/inc ${root}/build/x`)).toBe('-I\0B/inc \0W/x');
    expect(roots(root).text.mask(`/usr${root} ${root}2`)).not.toContain('\0');
  });
});

test('include roots nest in no other root, and masking a command by them loses nothing', () => {
  const folder = fc.array(fc.constantFrom('/a', '/ab', '/p', '/usr', '/include', '/..'), {
    minLength: 1,
    maxLength: 3,
  });
  const option = fc.tuple(fc.constantFrom('-I', '-isystem', '-iquote'), folder, fc.constantFrom('', '/'));
  check(fc.array(option, { maxLength: 40, size: 'max' }), (options) => {
    const args = options.map(([name, parts, end]) => name + parts.join('') + end);
    const roots = new Roots({ B: '/a/p', ...includeRootsOf(includeFoldersIn(args), ['/a/p']) });
    const folders = [...roots.list.map(([, root]) => `${root}/`), '/usr/include/'];
    for (const one of folders) expect(folders.filter((other) => other.startsWith(one))).toEqual([one]);
    expect(args.map((arg) => roots.text.expand(roots.text.mask(arg)))).toEqual(args);
  });
});

const code = fc.array(fc.constantFrom('int a;', 'int b;', '  f(1);', '#pragma unroll', 's = R"x(\n\n# 4\n)x";'), {
  minLength: 1,
});
const tokensOf = (text, roots) => scanText(roots, Buffer.from(text, 'latin1')).tokens;
const digest = (text) => tokensOf(`# 1 "k.cu"\n${text}`, new Roots({})).digest;

test('tokens ignore blank lines and line numbers, and nothing else', () => {
  // Lines must still rise: which tokens share a line is part of the key.
  const gap = fc.array(fc.constantFrom('\n', '  \n', '# LINE\n', '# LINE "k.cu"\n')).map((list) => list.join(''));
  check(code, code, gap, (lines, others, between) => {
    const text = lines.map((line) => `${line}\n`).join('');
    expect(digest(lines.map((line, at) => `${between.replaceAll('LINE', 100 * (at + 1))}${line}\n`).join(''))).toBe(
      digest(text),
    );
    expect(digest(others.map((line) => `${line}\n`).join('')) === digest(text)).toBe(lines.join() === others.join());
    expect(digest(`${text}R"(${between}\n)"\n`)).not.toBe(digest(`${text}R"(${between}\n\n)"\n`));
    expect(digest(`# 1 "k.cu" 3\n${text}`)).not.toBe(digest(text));
    expect(digest(`int c;\n# 1\nint d;\n${text}`)).not.toBe(digest(`int c;\nint d;\n${text}`));
  });
});

test("a recent glibc's assert counts as its own line and file, and no more", () => {
  const call = '__assert_fail ("x", __builtin_FILE (), __builtin_LINE (), __extension__ __PRETTY_FUNCTION__);\n';
  const of = (text) => tokensOf(text, new Roots({ B: '/project' }));
  const base = of(`# 1 "/lib/a.h"\n\n${call}int a;\n`);
  expect(base).toMatchObject({ positional: undefined, roots: [] });
  expect(of(`# 1 "/lib/a.h"\n# 2\n${call}\n\nint a;\n`).digest).toBe(base.digest);
  expect(of(`# 1 "/lib/a.h"\n\n\n${call}int a;\n`).digest).not.toBe(base.digest);
  expect(of(`# 1 "/project/a.h"\n${call}`).roots).toEqual(['B']);
  expect(of(`# 1 "/lib/a.h"\n${call}void f(int = __builtin_LINE());\n`).positional).toBe('__builtin_LINE in /lib/a.h');
});

test('leading includes are blanked in place, and never taken from a comment or a condition', () => {
  const source = from(
    '#include <a>\n',
    '#include "b"\r\n',
    '\n',
    '// c\n',
    '// d \\\n#include <no>\n',
    '/*\n#include <no>\n*/',
    '#if 0\n#include <no>\n#endif\n',
    'int x;\n',
  );
  check(source, (text) => {
    const includes = leadingIncludes(text);
    const lines = text.split('\n');
    for (const { name, line } of includes) expect(lines[line - 1]).toContain(`#include ${name}`);
    expect(includes.map(({ name }) => name)).not.toContain('<no>');
    const whole = withRest('', { text, includes, path: 'k.hip' }, includes.length);
    const rest = whole.slice(whole.length - text.length);
    expect(whole).toHaveLength(65537);
    expect([...rest].every((letter, at) => letter === text[at] || (letter === ' ' && text[at] !== '\n'))).toBe(true);
    expect(rest.split('#include').length + includes.length).toBe(text.split('#include').length);
  });
});

test("clang's dependency file reads back as it was written", () => {
  const name = from('a', 'long-name/', ' ', '#', '$', ':').map((text) => `f${text}`);
  check(fc.array(name, { minLength: 2 }), fc.constantFrom(undefined, '', '\n'), (files, beforePhony) => {
    const rule = { targets: ['t'], files, beforePhony };
    expect(parseDepfile(formatDepfile(rule), 't')).toEqual(rule);
  });
});

test('the variables in a key do not depend on their order or on unrelated ones', () => {
  const roots = new Roots({});
  check(word, word, (a, b) => {
    const keyed = keyedVariables({ CPATH: a, NVCC_APPEND_FLAGS: b }, roots, true);
    expect(keyedVariables({ EDITOR: a, NVCC_APPEND_FLAGS: b, HIP_VISIBLE_DEVICES: b, CPATH: a }, roots, true)).toEqual(
      keyed,
    );
    expect(keyedVariables({ CPATH: `${a}x`, NVCC_APPEND_FLAGS: b }, roots, true)).not.toEqual(keyed);
  });
});

test('requests and replies survive the socket, and a cut reply or report is never taken for a whole one', () => {
  check(fc.array(word), word, fc.nat(), (argv, value, cut) => {
    const message = {
      command: 'compile',
      pid: 1,
      umask: 18,
      columns: undefined,
      cwd: '/',
      argv,
      env: { A: value },
    };
    expect(decodeRequest(encodeRequest(message).subarray(4))).toEqual(message);
    const typed = {
      ...message,
      command: 'exec',
      question: { topic: 'ran', bytes: Buffer.from(`\0\xff${value}`, 'latin1') },
    };
    expect(decodeRequest(encodeRequest(typed).subarray(4))).toEqual(typed);
    const reply = Buffer.concat([frame('e', asBytes(value)), frame('x', '\x03')]);
    expect(decodeReply(reply)).toMatchObject({ last: Buffer.from([3]), stderr: Buffer.from(value) });
    expect(decodeReply(reply.subarray(0, cut % reply.length))).toBeUndefined();
    const report = Buffer.from(
      `${['r', value, '-', 'E', 7, '/', '/bin/sh', argv.length, ...argv, 0, 'Z', 256, 1, 1].join('\0')}\0`,
    );
    expect(parseReport(report)).toMatchObject({ status: 1, accesses: [{ path: value }], programs: [{ argv }] });
    expect(parseReport(report.subarray(0, cut % report.length))).toBeUndefined();
  });
});

test('sizes and times', () => {
  expect(['20GiB', '20G', '20 GB', '5', '1.5k', 'GB', '-1'].map(parseSize)).toEqual([
    20 * 2 ** 30,
    20 * 2 ** 30,
    20e9,
    5,
    1536,
    undefined,
    undefined,
  ]);
  expect(['30d', '90s', '5'].map(parseDuration)).toEqual([2_592_000_000, 90_000, undefined]);
  check(fc.integer({ min: 1, max: 2 ** 44 }), (bytes) => Math.abs(parseSize(formatSize(bytes)) / bytes - 1) < 0.06);
});
