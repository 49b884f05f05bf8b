// Short sequences of edits that a cache with a given fault gets wrong: the first sets the scene, the last shows it.
// Each edit maps knobs to values (knobs.mjs). `during` is not a knob: it turns knobs while Kiln compiles.

import { DIAGNOSED, LOOK_ALIKES } from './declarations.mjs';

const fresh = (n) => n;
const ALL = ['nvcc', 'hip', 'gcc'];

const macroInPragma = (pragmaMacro, pragmaMacroFrom) => ({
  families: ['nvcc', 'hip'],
  edits: [{ pragmaMacro, pragmaMacroFrom, pragmaMacroValue: 1, kernelConstant: fresh }, { pragmaMacroValue: 4 }],
});

/** A header is precompiled the second time that it is seen, so both passes are made to compile twice. */
const leadingHeader = (leading, families) => ({
  families,
  edits: [
    { leading, kernelConstant: fresh },
    { kernelConstant: fresh, hostConstant: fresh },
  ],
});

const sameTokens = (warnings, knob, quiet, diagnosed, families) => ({
  families,
  edits: [{ warnings, [knob]: quiet, hostConstant: fresh }, { [knob]: diagnosed }],
});

const recordedCommand = (flags, families) => ({ families, edits: [{ flags }, { unusedDefine: fresh }] });

const oddFolder = (folder) => ({ families: ALL, edits: [{ folder, folderValue: fresh }, { folderValue: fresh }] });

const wrapperFlags = (wrapper, families) => ({
  families,
  edits: [{ wrapper, wrapperValue: fresh }, { wrapperValue: fresh }, { unrelatedVariable: fresh }],
});

/** A new command line has no stored results to check the header against, so the first reader is a preprocessor. */
const duringCompile = (watched, afterReads, values, next) => ({
  families: ALL,
  edits: [
    {
      configValue: fresh,
      unusedDefine: fresh,
      sdk: 'sdk-1',
      override: 'none',
      during: { watched, afterReads, values },
    },
    next === 'kept' ? values : {},
  ],
});
const save = (afterReads, next) => duringCompile('include/config.h', afterReads, { configValue: 0 }, next);
const retarget = (afterReads, next) => duringCompile('sdk-1/version.h', afterReads, { sdk: 'sdk-2' }, next);

/** The declaration is added, and then removed from another version of the program. */
const lookAlike = (name) => [
  name.replaceAll(' ', '-'),
  {
    families: ALL,
    edits: [
      { lookAlike: 'none', warnings: '-Wall', flags: '-O2', lastTypeName: name === 'unnamed type' ? '' : 'Last' },
      { lookAlike: name },
      { hostConstant: fresh },
      { lookAlike: 'none' },
    ],
  },
];

export const FAULTS = {
  ...Object.fromEntries(Object.keys({ ...LOOK_ALIKES, ...DIAGNOSED }).map(lookAlike)),
  'outdented-comment': {
    families: ['gcc'],
    edits: [
      { warnings: '-Wall', indent: '\t', outdentedComment: '// gcc reads this indentation.\n', hostConstant: fresh },
      { outdentedComment: '' },
    ],
  },
  'macro-debug-info': recordedCommand('-O2 -g3', ['gcc']),
  'unroll-define': macroInPragma('unroll', '#define'),
  'unroll-option': macroInPragma('unroll', '-D'),
  'pack-define': macroInPragma('pack', '#define'),
  'pack-option': macroInPragma('pack', '-D'),
  'device-variable': leadingHeader('deviceVariable', ['nvcc', 'hip']),
  counter: leadingHeader('counter', ALL),
  visibility: leadingHeader('visibility', ALL),
  'redefine-extname': leadingHeader('externalName', ['hip', 'gcc']),
  section: leadingHeader('section', ['hip']),
  'expanded-macro': sameTokens('-Wall', 'comparison', 'SAME(a)', '(a == a)', ['hip', 'gcc']),
  tab: sameTokens('-Wall -Werror', 'indent', ' ', '\t', ALL),
  'doc-comment': sameTokens('-Wdocumentation', 'documented', 'a', 'missing', ['hip']),
  'doc-comment-error': sameTokens('-Werror=documentation', 'documented', 'a', 'missing', ['hip']),
  'fall-through': sameTokens('-Wimplicit-fallthrough', 'caseComment', 'fall through', 'and so on', ['nvcc', 'gcc']),
  'record-command-line': recordedCommand('-O2 -frecord-command-line', ['hip']),
  'record-switches': recordedCommand('-O2 -frecord-gcc-switches', ['gcc']),
  'record-host-switches': recordedCommand('-Xcompiler -frecord-gcc-switches', ['nvcc']),
  'locale-folder': oddFolder('locale'),
  'zoneinfo-folder': oddFolder('zoneinfo'),
  'once-copies': {
    families: ALL,
    edits: [{ copies: 'equal times', hostConstant: fresh }, { copies: 'different times' }],
  },
  'wrapper-script': wrapperFlags('script', ALL),
  'wrapper-program': wrapperFlags('program', ALL),
  'ccbin-script': wrapperFlags('script as -ccbin', ['nvcc']),
  'ccbin-program': wrapperFlags('program as -ccbin', ['nvcc']),
  'shadowed-header': { families: ALL, edits: [{ override: 'none', hostConstant: fresh }, { override: 'version.h' }] },
  save: save(1, 'undone'),
  'late-save': save(2, 'undone'),
  'kept-save': save(1, 'kept'),
  retarget: retarget(1, 'undone'),
  'kept-retarget': retarget(1, 'kept'),
  'late-kept-retarget': retarget(2, 'kept'),
};

export const faultsOf = (family) => Object.keys(FAULTS).filter((name) => FAULTS[name].families.includes(family));
