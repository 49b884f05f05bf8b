import { expect, test } from 'vitest';
import { numberedClangs } from '../../src/toolchain/system-llvm.ts';
import { Project } from '../support/project.ts';

test("a clang that is too new for ROCm's bitcode is the last choice", () => {
  const project = new Project(Object.fromEntries([15, 19, 20, 22].map((major) => [`bin/clang-${major}`, ''])));
  const order = (stamp) => {
    project.write({ 'bitcode/oclc_wavefrontsize64_on.bc': stamp });
    return numberedClangs({ PATH: project.path('bin') }, project.path('bitcode')).join(' ');
  };
  expect(order('Debian clang version 15.0.5')).toBe('clang-19 clang-15 clang-20 clang-22');
  expect(order('AMD clang version 20.0.0git')).toBe('clang-20 clang-19 clang-15 clang-22');
  expect(order('')).toBe('clang-22 clang-20 clang-19 clang-15');
});
