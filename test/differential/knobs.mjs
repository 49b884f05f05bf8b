// What an edit can change. A state gives each knob a value, and program.mjs turns a state into a compile.
//
// `calm` values leave every shortcut available; the first is the initial value. `exact` values make the compile print
// messages, fail, or see positions or its own command line, so Kiln may take the exact path. A function stands for a
// value that was never used before: it is given the number of the edit. `reuse` is a row of expectations.mjs.

import { DIAGNOSED, LOOK_ALIKES, UNUSED } from './declarations.mjs';

const serial = (n) => n;
/** The first moves the lines below it each time. */
const comments = [(n) => `// note ${n}\n`.repeat(n), (n) => `\n\n/* note\n   ${n} */\n`, (n) => '\n'.repeat(n)];

const COMMON = {
  // Edits with an expected reuse
  topComment: { reuse: 'comment', calm: comments },
  middleComment: { reuse: 'comment', calm: comments },
  headerComment: { reuse: 'headerComment', calm: comments },
  leadingComment: { reuse: 'headerComment', calm: comments },
  unusedDefine: { reuse: 'unusedDefine', calm: [serial] },
  unusedDeclaration: { reuse: 'unusedDeclaration', calm: UNUSED },
  unrelatedVariable: { reuse: 'unrelatedVariable', calm: [serial] },
  hostConstant: { reuse: 'hostEdit', calm: [serial] },
  hostFunction: {
    reuse: 'hostEdit',
    calm: [
      (n) => `int extra(int a) { return a * ${n}; }`,
      (n) => `struct Extra { int f() const; };\nint Extra::f() const { return ${n}; }`,
    ],
  },
  kernelConstant: { reuse: 'kernelEdit', calm: [serial] },
  // Host code
  hostLambda: { calm: ['a', '[=] { return a + 1; }()', '[](auto b) { return b * 2; }(a)'] },
  hostPassOnly: { calm: [0, 1, 2] },
  launched: { calm: ['int', 'float', 'short'] },
  assertion: {
    calm: [''],
    exact: ['if (a < 0) fail(__builtin_FILE(), __builtin_LINE(), __extension__ __PRETTY_FUNCTION__);'],
  },
  hostStatement: { calm: [''], exact: ['int spare;', 'a == 2;', 'undeclared();'] },
  raw: { calm: ['R"(a)"', 'R"(a\n)"', 'R"(a\n\n)"'], exact: ['R"(a\n# 3 "x"\n)"'] },
  // Device code
  position: {
    calm: ['7'],
    exact: ['__LINE__', '__builtin_LINE()', 'sizeof(__FILE__)', '__COUNTER__', 'name_sum([] {})'],
  },
  table: { calm: ['1, 2, 3, 4', '4, 3, 2, 1'] },
  unroll: { calm: ['', '#pragma unroll', '#pragma unroll 2', '#pragma unroll 1'] },
  bounds: { calm: ['', '__launch_bounds__(64)', '__launch_bounds__(256)'] },
  inlining: { calm: ['', '__noinline__', '__forceinline__', 'static'] },
  restrict: { calm: ['', '__restrict__'] },
  depth: { calm: [1, 2, 5] },
  deviceLambda: { calm: ['x', '[=] { return x + 3; }()', '[](int y) { return y * y; }(x)'] },
  namespace: { calm: ['', 'namespace', 'inline namespace named'] },
  deviceStatement: { calm: [''], exact: ['int idle;'] },
  directive: { calm: [''], exact: ['#warning look here', '#pragma GCC diagnostic ignored "-Wunused-variable"'] },
  // Headers
  macro: { calm: ['((x) + 1)', '((x) * 2)', '((x) ^ 5)'] },
  alignment: { calm: ['', 'alignas(16)'] },
  lookAlike: { calm: ['none', ...Object.keys(LOOK_ALIKES)], exact: Object.keys(DIAGNOSED) },
  lastTypeName: { calm: ['Last'], exact: [''] },
  configValue: { calm: [serial] },
  leading: { calm: ['none', 'counter', 'visibility', 'deviceVariable'] },
  folder: { calm: ['data', 'locale', 'gconv', 'zoneinfo', 'proc', 'two words', '.hidden', 'größe'] },
  folderValue: { calm: [serial] },
  copies: { calm: ['none', 'equal times', 'different times'] },
  // Which file an #include finds
  sdk: { calm: ['sdk-1', 'sdk-2'] },
  override: { calm: ['none', 'version.h', 'optional.h'] },
  forced: { calm: ['', '-include forced.h'] },
  forcedValue: { calm: [serial] },
  // Macros that only a pragma uses
  pragmaMacro: { calm: ['none', 'unroll', 'pack'] },
  pragmaMacroFrom: { calm: ['#define', '-D'] },
  pragmaMacroValue: { calm: [1, 2, 4] },
  // Spellings of the same tokens, which only a warning tells apart
  comparison: { calm: ['SAME(a)'], exact: ['(a == a)'] },
  indent: { calm: [' '], exact: ['\t'] },
  outdentedComment: { calm: ['', '// gcc reads this indentation.\n'] },
  documented: { calm: ['a'], exact: ['missing'] },
  caseComment: { calm: ['fall through'], exact: ['and so on'] },
  // The command line and the environment
  level: { calm: [1, 2, 3] },
  depfile: { calm: ['', '-MD', '-MMD -MP'] },
  wrapper: { calm: ['none', 'script', 'program'] },
  wrapperValue: { calm: [serial] },
};

const USUAL_WARNINGS = ['', '-Wall', '-Wall -Werror'];
const GCC_WARNINGS = { calm: USUAL_WARNINGS, exact: ['-Wimplicit-fallthrough', '-Werror=implicit-fallthrough'] };

export const KNOBS = {
  nvcc: {
    ...COMMON,
    flags: {
      calm: ['-O2', '-O1', '-O2 --use_fast_math', '-maxrregcount 32'],
      exact: ['-lineinfo', '-g', '-rdc=true', '-Xptxas -v', '-Xcompiler -frecord-gcc-switches'],
    },
    warnings: GCC_WARNINGS,
    // The host compiler gets text whose macros are expanded already, so it warns about `SAME(a)` too.
    comparison: { calm: ['a != 0'], exact: ['SAME(a)', '(a == a)'] },
    wrapper: { calm: [...COMMON.wrapper.calm, 'script as -ccbin', 'program as -ccbin'] },
  },
  hip: {
    ...COMMON,
    flags: {
      calm: ['-O2', '-O1', '-O3', '-O2 -fPIC'],
      exact: [
        '-O0',
        // Its passes are not split, so an edit to either side runs both.
        '-O3 -ffast-math',
        '-O2 -g',
        '-O2 -fgpu-rdc',
        '-O2 -Rpass=inline',
        '-O2 -frecord-command-line',
        '-O2 -g -grecord-command-line',
      ],
    },
    warnings: { calm: USUAL_WARNINGS, exact: ['-Wdocumentation', '-Werror=documentation'] },
    leading: { calm: [...COMMON.leading.calm, 'externalName', 'section', 'mainName'], exact: ['warning'] },
    // What a stand-in for the source must keep.
    position: { ...COMMON.position, exact: [...COMMON.position.exact, 'sizeof(__BASE_FILE__)', '__INCLUDE_LEVEL__'] },
    directive: { calm: [''], exact: [...COMMON.directive.exact, '#pragma once', 'static inline void idle() {}'] },
    moreIncludes: { calm: ['', '#include <stddef.h> // Why.\r\n', '/* First. */\n#include "more.h"\n\n'] },
  },
  gcc: {
    ...COMMON,
    flags: {
      calm: ['-O2', '-O0', '-O3 -ffast-math', '-O2 -fPIC'],
      exact: ['-O2 -g', '-O2 -g3', '-O2 -frecord-gcc-switches'],
    },
    warnings: GCC_WARNINGS,
    leading: { calm: [...COMMON.leading.calm, 'externalName'] },
    // gcc has no `#pragma unroll`.
    unroll: { calm: ['', '#pragma GCC unroll 2'] },
    pragmaMacro: { calm: ['none', 'pack'] },
  },
};
