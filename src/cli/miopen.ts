import type { Command } from 'commander';
import { registerBuild } from './miopen-build.ts';
import { registerContents } from './miopen-contents.ts';

export function register(program: Command): void {
  const miopen = program
    .command('miopen')
    .description("pre-build and examine MIOpen's kernel database")
    .addHelpText(
      'after',
      '\nExample:\n  kiln miopen build kernels.csv --kernels MIOpen/src/kernels --arch gfx801 --cus 4',
    );
  registerBuild(miopen);
  registerContents(miopen);
}
