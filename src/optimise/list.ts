// Every optimisation, in the order in which they meet a node (drivers/nodes.ts). docs/reuse.md has the argument for each.
import type { SettingName } from '../base/settings.ts';
import type { Optimisation } from '../drivers/nodes.ts';
import { cutOff } from './cut-off/index.ts';
import { detachedHost } from './detached-host.ts';
import { deviceLink } from './device-link/index.ts';
import { parkedClang } from './parked-clang/index.ts';
import { parkedFrontEnds } from './parked-front-ends.ts';
import { perArchitecture } from './per-architecture/index.ts';
import { relocate } from './relocate/index.ts';
import { sharedModuleId } from './shared-module-id.ts';
import { sideBySide } from './side-by-side/index.ts';
import { tokenKeys } from './token-keys.ts';
import { unusedDeclarations } from './unused-declarations/index.ts';
import { unusedFolders } from './unused-folders.ts';

export const OPTIMISATIONS: readonly Optimisation[] = [
  relocate,
  detachedHost,
  cutOff,
  sideBySide,
  tokenKeys,
  sharedModuleId,
  unusedDeclarations,
  perArchitecture,
  unusedFolders,
  parkedFrontEnds,
  parkedClang,
  deviceLink,
];

/** These are in the keys of calls and of steps, so that whoever turns an optimisation off gets no output that it made. */
export const KEYED_SETTINGS: readonly SettingName[] = [
  ...new Set(OPTIMISATIONS.flatMap(({ setting, alsoReads = [] }) => [setting, ...alsoReads])),
].sort();
