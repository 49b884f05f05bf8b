// AMD processors and target IDs, after LLVM's AMDGPU usage guide.

/** By the low byte of `e_flags`. */
// biome-ignore format: a table
export const PROCESSORS: Record<number, string> = {
  32: 'gfx600', 33: 'gfx601', 34: 'gfx700', 35: 'gfx701', 36: 'gfx702', 37: 'gfx703', 38: 'gfx704',
  40: 'gfx801', 41: 'gfx802', 42: 'gfx803', 43: 'gfx810', 44: 'gfx900', 45: 'gfx902', 46: 'gfx904',
  47: 'gfx906', 48: 'gfx908', 49: 'gfx909', 50: 'gfx90c', 51: 'gfx1010', 52: 'gfx1011', 53: 'gfx1012',
  54: 'gfx1030', 55: 'gfx1031', 56: 'gfx1032', 57: 'gfx1033', 58: 'gfx602', 59: 'gfx705', 60: 'gfx805',
  61: 'gfx1035', 62: 'gfx1034', 63: 'gfx90a', 64: 'gfx940', 65: 'gfx1100', 66: 'gfx1013', 67: 'gfx1150',
  68: 'gfx1103', 69: 'gfx1036', 70: 'gfx1101', 71: 'gfx1102', 72: 'gfx1200', 73: 'gfx1250',
  74: 'gfx1151', 75: 'gfx941', 76: 'gfx942', 78: 'gfx1201', 79: 'gfx950', 80: 'gfx1310', 81: 'gfx9-generic',
  82: 'gfx10-1-generic', 83: 'gfx10-3-generic', 84: 'gfx11-generic', 85: 'gfx1152', 87: 'gfx1154', 88: 'gfx1153',
  89: 'gfx12-generic', 90: 'gfx1251', 91: 'gfx12-5-generic', 92: 'gfx1172', 93: 'gfx1170', 94: 'gfx1171',
  95: 'gfx9-4-generic', 98: 'gfx11-7-generic', 99: 'gfx13-generic',
};

/** The processors that each generic target runs on. All of them date from generic version 1. */
export const GENERIC_TARGETS = new Map([
  ['gfx9-generic', /^gfx90[02469c]$/],
  ['gfx9-4-generic', /^gfx9(42|50)$/],
  ['gfx10-1-generic', /^gfx101[0-3]$/],
  ['gfx10-3-generic', /^gfx103[0-6]$/],
  ['gfx11-generic', /^gfx11(0[0-3]|5[0-4])$/],
  ['gfx11-7-generic', /^gfx117[0-2]$/],
  ['gfx12-generic', /^gfx120[01]$/],
  ['gfx12-5-generic', /^gfx125[01]$/],
  ['gfx13-generic', /^gfx1310$/],
]);

/** In the order of a target ID. */
export const FEATURES = ['sramecc', 'xnack'] as const;
type Feature = (typeof FEATURES)[number];

/** The features that clang 23 accepts in a target ID. It takes no xnack for gfx125x, whose `e_flags` say "any". */
const HAS_FEATURE = {
  sramecc: /^gfx(90[68a]|94\d|950|9-4-generic|125[01])$/,
  xnack: /^gfx(801|810|9.*|101[0-3]|10-1-generic)$/,
};

export function hasFeature(processor: string, feature: Feature): boolean {
  return HAS_FEATURE[feature].test(processor);
}

/** An absent feature means "either". */
export type AmdTarget = { processor: string } & { [F in Feature]?: '+' | '-' };

export function parseAmdTarget(id: string): AmdTarget {
  const target: AmdTarget = { processor: id.split(/[:+]/, 1)[0] ?? id };
  for (const feature of FEATURES) {
    // `gfx906+xnack` is the spelling of code objects V2 and V3.
    if (id.includes(`:${feature}+`) || id.includes(`+${feature}`)) target[feature] = '+';
    else if (id.includes(`:${feature}-`)) target[feature] = '-';
  }
  return target;
}

export function formatAmdTarget(target: AmdTarget): string {
  return (
    target.processor + FEATURES.map((feature) => (target[feature] ? `:${feature}${target[feature]}` : '')).join('')
  );
}
