// Run by bin/kiln.sh before a compile, while the store has no compiled client. It builds one if it can.
// Any status but READY, a crash included, sends the compile to the plain compiler.
import { nativeFinder, requireSupportedNode } from '../base/install.ts';
import { canBeServed } from '../server/address.ts';

const READY = 100;

requireSupportedNode();
if (canBeServed()) {
  nativeFinder(process.env, process.cwd())('client');
  process.exitCode = READY;
}
