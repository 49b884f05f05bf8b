// Every reader of outside text is linear in it, and what the keys leave out is only what they claim to.

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Roots } from '../../src/base/roots.ts';
import { exposureOf } from '../../src/command/harmless-options.ts';
import { parseJobs } from '../../src/command/jobs.ts';
import { quotedWords, shellWords } from '../../src/command/words.ts';
import { hasEmptyBody } from '../../src/cxx/empty-bodies.ts';
import { scanText } from '../../src/cxx/scan.ts';
import { withoutComments } from '../../src/cxx/sources.ts';
import { computesWithNames } from '../../src/cxx/unnamed-types.ts';
import { parseNvccPlan } from '../../src/drivers/nvcc/plan.ts';
import { Bypass } from '../../src/engine/bypass.ts';
import { parseReport } from '../../src/inputs/trace.ts';
import { delegationOf } from '../../src/inputs/wrappers.ts';
import { splitOptions } from '../../src/optimise/cut-off/cicc-options.ts';
import { parseDepfile } from '../../src/optimise/parked-clang/depfile.ts';
import { leadingIncludes } from '../../src/optimise/parked-clang/source.ts';

const CODE = [
  ...[
    '\n',
    ' ',
    '\t',
    '"',
    "'",
    '\\',
    '(',
    ')',
    'x',
    '/*',
    '*/',
    '//',
    ':12:34',
    '/project',
    '#',
    '# 1 "',
    '" 1',
    ' 3',
  ],
  ...['"XOR",(', 'R"(', 'R"a(', ')"', '# 7\n', '# 1 "a.h" 1\n', '#if 0\n', '#endif\n', '#pragma ', '#include <a>\n'],
  ...['__attribute__((', 'gnu::', '__builtin_', '__PRETTY_FUNCTION__', '__assert_fail("", 1, '],
  ...['{', '}', ';', '<', 'int f();', 'struct a{a*b;};', 'typedef a a;', 'namespace a{', 'using namespace a;', 'enum{'],
  ...['\n# 1 "/s.h" 1 3\n', '\n# 2 "k.h" 2\n', '\n#pragma pack(push)\n'],
  '__builtin_FILE (), __builtin_LINE (), __extension__ __PRETTY_FUNCTION__',
  ...['\nint a(int l = __builtin_LINE());', 'a(', '='],
];
const PLAN = [
  ...['\n', ' ', '"', "'", '\\', '$', '${', 'x', '=', ',', '-o ', '#$ ', '#$ A=$A', '#$ gcc -E ', '#$ ptxas '],
  ...[
    '"/t/tmpxft_1_0-2_k.ii" ',
    '/t/',
    'clang version ',
    'warning: ',
    'Configuration file: ',
    '# HIP Object Generator',
  ],
];
const REPORT = [
  ...['r\0a\0-\0', 'E\x001\0/\0/bin/sh\x001\0sh\x000\0', 'E\x002\0/\0/bin/gcc\x001\0gcc\x000\0', 'E\0', '99999999\0'],
  ...['F\x001\x002\0', 'F\x002\x001\0', 'Q\x001\x000\0', 'Q\x002\x000\0', 'U\0x\0', '\0'],
];
const roots = new Roots({ B: '/project' });

const READERS = {
  'preprocessed text': [
    CODE,
    (text) => {
      const options = {
        startedAt: 0,
        dropSwitchedOff: true,
        readsThisText: true,
        omitsUnused: true,
        sourceOf: () => '',
        contentOf: () => '',
      };
      const inHeader = `# 1 "k.cu"\n# 1 "k.h" 1\n${text}`;
      return [scanText(roots, Buffer.from(inHeader, 'latin1'), options), computesWithNames(text)];
    },
  ],
  'source text': [CODE, (text) => [withoutComments(text, { forGcc: true }), leadingIncludes(text), hasEmptyBody(text)]],
  "nvcc's plan": [PLAN, (text) => parseNvccPlan(text, {}, '/t')],
  "clang's dependency file": [CODE, (text) => parseDepfile(`t: ${text}\n`, 't')],
  "clang's plan": [PLAN, parseJobs],
  'a command line': [PLAN, (text) => [exposureOf(quotedWords(text), 'nvcc'), shellWords(text, {})]],
  'a trace': [
    REPORT,
    (text) => {
      const trace = parseReport(Buffer.from(`${text}Z\x000\x000\x000\0`));
      return trace && delegationOf(trace);
    },
  ],
};

function cpuMs(read, text) {
  const before = process.cpuUsage();
  try {
    read(text);
  } catch (error) {
    if (!(error instanceof Bypass)) throw error;
  }
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

// This checks growth, not speed: 16 times the text takes a quadratic scan 256 times as long.
test.each(Object.keys(READERS))('%s is read in linear time, without a crash', (name) => {
  const [pieces, read] = READERS[name];
  const some = (least) => fc.array(fc.constantFrom(...pieces), { minLength: least, maxLength: 3 });
  const grows = (...parts) => {
    const [start, repeated, end] = parts.map((part) => part.join(''));
    const time = (bytes) => cpuMs(read, start + repeated.repeat(bytes / repeated.length) + end);
    const linear = () => time(1 << 17) < 64 * time(1 << 13) + 100;
    return linear() || linear();
  };
  const numRuns = Number(process.env.KILN_TEST_FUZZ_RUNS ?? 60);
  fc.assert(fc.property(some(0), some(1), some(0), grows), { numRuns, endOnFailure: true });
});

const LINES = [
  'int a;',
  '\tf(1);',
  's = "/* no";',
  "c = '\"';",
  'r = R"(// x)";',
  '#define M \\\n  1',
  'a /* in */ b;',
  "n = 1'000;",
  'ERROR"(" x;',
  '#line 1 "a" /* "\n// */ int c;',
];

test('a source is the same without the comments that end its lines, and otherwise differs', () => {
  const lines = fc.array(fc.constantFrom(...LINES), { minLength: 1 });
  const ending = fc.constantFrom('\n', '\r\n', '\n\n', ' // "c\n', ' /* c\n d */\n', '\n// e \\\n f\n');
  fc.assert(
    fc.property(lines, lines, ending, (some, others, end) => {
      const bare = withoutComments(some.join('\n'));
      expect(withoutComments(some.map((line) => line + end).join(''))).toBe(bare);
      expect(withoutComments(others.join('\n')) === bare).toBe(some.join() === others.join());
    }),
  );
  expect(withoutComments('#define M \\\n\n1')).not.toBe(withoutComments('#define M \\\n1'));
});

test.each([
  ['-O3 -std=c++17 -Wall -fPIC -DX=1 -I inc -MD -MF k.d --offload-arch=gfx942', 'none'],
  ['-O2 -g', 'debug'],
  ['-g -fsanitize=address', 'unknown'],
  ['-fan-option-of-next-year', 'unknown'],
  ['-Xclang -an-option-of-next-year', 'unknown'],
  ['-Wa,-g', 'unknown'],
])('what %s lets the output see: %s', (args, exposure) => {
  expect(Object.keys(exposureOf(args.split(' '))).join() || 'none').toBe(exposure);
});

test.each([
  ['int a = __builtin_popcount(1); __attribute__((aligned(8), __unused__)) int b;\n#pragma unroll 4\n', undefined],
  ['__attribute__((\n# 1 "a.h"\n__attribute__((noinline)))) void f();', undefined],
  ['__attribute__((aligned(sizeof(int __attribute__((next_year)))))) int a;', 'attribute next_year in k.cu'],
  ['[[clang::annotate("a")]] int a;', 'attribute annotate in k.cu'],
  ['[[using gnu: cold]] void f();', 'attribute gnu: in k.cu'],
  ['int a = __builtin_next_year();', '__builtin_next_year in k.cu'],
  ['# 1 "/project/a.h" 1\n# 7\nint a = __builtin_next_year();\n# 2 "k.cu" 2\n', '__builtin_next_year in \0B/a.h'],
  ['# 1 "/\\303\\251.h" 1 3\n#pragma 頭\n', '#pragma 頭 in /é.h'],
  [`# 1 "${'d'.repeat(300)}"\n#pragma ${'p'.repeat(300)}\n`, `#pragma ${'p'.repeat(72)}… in …${'d'.repeat(200)}`],
  ['#pragma omp parallel for num_threads(f(n)) reduction(+ : sum)\nthrust::omp::tag t;', undefined],
  ['#pragma omp parallel for next_year(2)\n', '#pragma omp parallel for next_year(2) in k.cu'],
  ['[[\nomp::directive(target)]];', 'attribute directive in k.cu'],
  ['#pragma clang diagnostic error "-Wdocumentation"\n', '#pragma clang diagnostic error "-Wdocumentation" in k.cu'],
])('the extension that is not listed in %j is %j', (text, unlisted) => {
  expect(scanText(roots, Buffer.from(`# 1 "k.cu"\n${text}`)).tokens.unlisted).toBe(unlisted);
});

test("pragmas that hide macros from the preprocessor are named, but for those of gcc's own intrinsics", () => {
  const scan = (text) => scanText(roots, Buffer.from(`# 1 "k.c"\n${text}`), { sourceOf: () => '' }).tokens;
  const target = '#pragma GCC target("avx2")\n';
  expect(scan(`# 1 "/gcc/include/avx2intrin.h" 1 3\n${target}`).unlisted).toBeUndefined();
  expect(scan(`# 1 "/gcc/include/avx2intrin.h" 1 3\n# 2 "k.c" 2\n${target}`).unlisted).toBe(
    '#pragma GCC target in k.c',
  );
  expect(scan('#pragma unroll N\n').namesInPragmas).toBe('#pragma unroll N in k.c');
});

test('cicc is split only under options that were compared', () => {
  expect(splitOptions(['-arch', 'compute_80', '-ftz=1', '-prec_div=0']).back).toEqual([
    '-libnvvm',
    '-arch=compute_80',
    '-ftz=1',
    '-prec-div=0',
  ]);
  expect(splitOptions(['-arch', 'compute_80', '-kernel-params-are-restrict']).unlisted).toEqual([
    '-kernel-params-are-restrict',
  ]);
  const { front, back, unlisted } = splitOptions(['--new', '-both'], {
    '--new': ['front'],
    '-both': ['front', 'back'],
  });
  expect([front.slice(3), back.slice(1), unlisted]).toEqual([['--new', '-both'], ['-both'], []]);
});
