// Every device attribute, qualifier, hint and pragma of the CUDA C++ Programming Guide, as a value
// for one slot of a small program. With each, cicc split at its bitcode must give plain nvcc's cubin.
import { NVCC } from './drivers.mjs';

const MUTATIONS = {
  kernel: [
    '__launch_bounds__(64)',
    '__launch_bounds__(1024)',
    '__launch_bounds__(1024, 2)',
    '__launch_bounds__(64, 1, 2)',
    '__maxnreg__(24)',
    '__maxnreg__(40)',
    '__cluster_dims__(2, 1, 1)',
    '__cluster_dims__(1, 2, 1)',
    '__block_size__((64, 1, 1))',
    '__attribute__((used))',
    '__attribute__((visibility("default")))',
    '__attribute__((weak))',
  ],
  parameter: ['const', 'const __grid_constant__'],
  pointer: ['__restrict__', 'const', 'volatile'],
  pointee: ['volatile'],
  callee: [
    '__noinline__',
    '__forceinline__',
    '__inline_hint__',
    'inline',
    'static',
    '__host__',
    'constexpr',
    '__nv_pure__',
    '__attribute__((pure))',
    '__attribute__((const))',
    '__attribute__((noinline))',
    '__attribute__((always_inline)) inline',
    '__attribute__((weak))',
    '__attribute__((used))',
    '__attribute__((cold))',
    '__attribute__((hot))',
    '__attribute__((nothrow))',
  ],
  outlined: [
    '__nv_pure__',
    '__attribute__((pure))',
    '__attribute__((const))',
    '__attribute__((noreturn))',
    '__attribute__((nonnull))',
  ],
  returned: ['__attribute__((malloc))', '__attribute__((returns_nonnull))', '__attribute__((assume_aligned(16)))'],
  calleePointer: ['__restrict__'],
  variable: [
    '__constant__',
    '__managed__',
    'const',
    'volatile',
    'static',
    '__align__(16)',
    'alignas(64)',
    'inline static',
    '__attribute__((used))',
  ],
  shared: ['volatile', '__align__(16)', 'static', 'alignas(128)'],
  record: ['__align__(8)', '__align__(16)', '__attribute__((packed))', '__attribute__((may_alias))'],
  member: ['volatile', 'alignas(8)', 'mutable'],
  memberPointer: ['__restrict__'],
  local: ['volatile', 'static', 'alignas(16)', '__shared__'],
  loop: [
    '#pragma unroll',
    '#pragma unroll 1',
    '#pragma unroll 2',
    '#pragma unroll 7',
    '#pragma nounroll',
    '#pragma unroll (1 + 2)',
  ],
  call: [
    '#pragma nv_abi preserve_n_data(8)',
    '#pragma nv_abi preserve_n_data(16)',
    '#pragma nv_abi preserve_n_control(2)',
  ],
  packing: ['#pragma pack(1)', '#pragma pack(2)'],
  branch: ['[[likely]]', '[[unlikely]]'],
  condition: ['__builtin_expect(n > 3, 0)', '__builtin_expect(n > 3, 1)', '__builtin_expect(n, 4) > 3'],
  hint: [
    '__builtin_assume(n > 8);',
    '__builtin_assume(n == 2);',
    'if (n < 8) __builtin_unreachable();',
    'in = (const float *)__builtin_assume_aligned(in, 16);',
    'in = (const float *)__builtin_assume_aligned(in, 32, 8);',
    '__builtin_assume(__isGlobal(in));',
    '__builtin_assume(__isShared(in));',
    'asm volatile("" ::: "memory");',
    'asm("");',
    'asm volatile(".pragma \\"enable_smem_spilling\\";");',
    '__syncthreads();',
    '__threadfence();',
    '__nv_atomic_thread_fence(__NV_ATOMIC_ACQUIRE, __NV_THREAD_SCOPE_BLOCK);',
    '__nv_atomic_thread_fence(__NV_ATOMIC_SEQ_CST, __NV_THREAD_SCOPE_DEVICE);',
  ],
  clock: ['volatile'],
  load: ['__ldg(in)', '__ldcs(in)', '__ldcg(in)', '__fdividef(in[0], 3)', '__fmul_rn(in[0], 1)'],
};

function mutant(slots) {
  const s = new Proxy(slots, { get: (given, name) => given[name] ?? '' });
  return `int host_code() { return 0; }
${s.packing}
struct ${s.record} Record { char tag; ${s.member} float a, b; float *${s.memberPointer} spare; };
#pragma pack()
__device__ ${s.variable} int variable[4] = {1, 2, 3, 4};
${s.callee} __device__ float callee(const float *${s.calleePointer} p, float x) { return x * x + p[1] / (x + 3); }
${s.outlined} __noinline__ __device__ float outlined(const float *p) { return p[0] * p[5]; }
${s.returned} __noinline__ __device__ float *returned(float *p) { return p + 4; }
__global__ void ${s.kernel} kernel(${s.pointee} float *${s.pointer} out, const float *in, ${s.parameter} Record record, Record *records,
                                   float (*indirect)(float), int n) {
  __shared__ ${s.shared} float tile[64];
  ${s.local} float local[4];
  ${s.hint}
  unsigned time;
  asm ${s.clock}("mov.u32 %0, %%clock;" : "=r"(time));
  tile[threadIdx.x] = ${s.load || 'in[0]'};
${s.loop}
  for (int i = 0; i < n; i++) { local[i & 3] = in[i]; out[i] = callee(in, in[i]) + tile[i & 63] + in[0]; }
  if (${s.condition || 'n > 3'}) ${s.branch} { out[1] = outlined(in) + outlined(in) + outlined((const float *)&record + n); } else { out[2] = 5; }
  records[1] = records[0];
  *records[2].spare = in[2];
  float *more = returned((float *)in);
  if (more) out[3] = more[0] + more[1] + local[n & 3] + variable[n & 3] + record.b + in[2];
${s.call}
  out[4] = indirect(in[3]);
}
`;
}

/** Each mutation as an edit (harness.mjs). `part` of `parts` shares them out between processes. */
export function everyMutation(part = 0, parts = 1) {
  return Object.entries(MUTATIONS)
    .flatMap(([slot, values]) => values.map((value) => ({ [slot]: value })))
    .filter((_, at) => at % parts === part)
    .map((slots) => ({
      label: JSON.stringify(slots),
      files: { 'k.cu': mutant(slots) },
      argv: [NVCC, '-std=c++20', '-arch=sm_90', '-w', '-cubin', 'k.cu', '-o', 'k.cubin'],
      pipeline: 'nvcc',
      calm: true,
      reuse: 'splitAtBitcode',
    }));
}
