// The groups of tests, and the tools that each needs beyond COMPILERS. A test file belongs to the first group that
// matches it, and the last group matches every file. Patterns are relative to this folder, without `.test.ts`.
import * as tools from '../scripts/tools.mjs';

export const GROUPS = {
  // `npm test` runs this group alone, so it must stay under five minutes on two cores, and must not need root.
  quick: {
    files: [
      'layout',
      'base/*',
      'binary/{compatibility,properties}',
      'build/{caching,properties,system-llvm,variables}',
      'cli/help',
      'differential/reuse',
      'drivers/{declarations,header-edits,option-table,refusals,scans}',
      'engine/{publish,scheduler}',
      'exec/{globs,key,library,watch-report}',
      'fixtures/format-1',
      'inputs/*',
      'miopen/{device,list}',
      'remote/parsing',
      'report/{cures,journal,report}',
      'store/store',
    ],
    needs: [],
  },
  binaries: {
    files: ['binary/*', 'cli/{inspect*,check,amd-targets}'],
    needs: [tools.HIPCC, tools.BINARY_READERS],
  },
  builds: {
    files: ['{build,exec,miopen}/*'],
    needs: [tools.HIPCC, tools.BUILD_TOOLS, tools.KERNEL_LIBRARIES, tools.REDIS],
  },
  commands: {
    files: ['{bench,cli,doctor}/*', 'manual'],
    needs: [tools.HIPCC, tools.BUILD_TOOLS, tools.INTEGRATIONS, tools.CUDA_13_2, tools.REDIS],
  },
  server: { files: ['{engine,faults,server,store}/*'], needs: [tools.STRACE] },
  remote: { files: ['remote/*'], needs: [tools.HIPCC, tools.CACHE_SERVERS, tools.FARM_WORKER] },
  farm: { files: ['farm/*'], needs: [tools.HIPCC, tools.FARM_WORKER, tools.STRACE] },
  browser: { files: ['report/page'], needs: [tools.BROWSER] },
  packages: { files: ['install', 'packages'], needs: [tools.PACKAGING, tools.PIP, tools.CUDA_13_2] },
  compilers: {
    files: ['**/*'],
    needs: [
      tools.HIPCC,
      tools.CLANG_22,
      tools.CUDA_12_9,
      tools.CUDA_13_2,
      tools.BUILD_TOOLS,
      tools.HEADERS,
      tools.DEBUG_READERS,
    ],
  },
};
