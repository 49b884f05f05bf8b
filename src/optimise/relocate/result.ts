// Says of a whole result that its paths may be written anew on restore (engine/whole-result.ts). That takes a path
// in an output for one that follows its root, so an input that would give the same path anywhere ties the result.
import { statOf } from '../../base/files.ts';
import { isInstalled, type MaskedPath, type Roots } from '../../base/roots.ts';
import type { Rule, WholeResultNode } from '../../drivers/nodes.ts';
import type { Built } from '../../engine/whole-result.ts';
import { maskableText } from '../../inputs/content-id.ts';
import { filesIn, type InputResolver } from '../../inputs/facts.ts';

/** A longer path moves the columns of what follows it. In a directive or a comment that ends its line, nothing does. */
const HAS_NO_CODE = /^\s*(#|\/[/*])(?!.*\*\/\s*\S)/;
const OF_THE_SYSTEM = /^(\0T|\/usr\/|\/lib)/;
/** inputs/observe.ts has searched each smaller file that is not the checkout's. */
const SEARCHED_BYTES = 1 << 20;

/** `masked` are the roots that a project's text file holds, and `fixed` those of them with code beside them. */
function rootsInSource(text: string, roots: Roots): { masked: string; fixed: string } {
  // A digest also leaves out a root whose spaces are escaped.
  const plain = text.replaceAll('\\ ', ' ');
  const lines = roots.within(plain).length > 0 ? plain.split('\n') : [];
  const namesIn = (some: string[]): string => roots.within(some.join('\n')).join('');
  return { masked: namesIn(lines), fixed: namesIn(lines.filter((line) => !HAS_NO_CODE.test(line))) };
}

function rootsInFile(resolver: InputResolver, subject: MaskedPath): ReturnType<typeof rootsInSource> {
  const { files, roots } = resolver;
  const file = resolver.locate(subject);
  const size = statOf(file)?.size ?? 0;
  const isOutside = isInstalled(subject);
  const ofText = (): string => {
    const text = maskableText(file, size);
    return text === undefined ? '' : JSON.stringify(rootsInSource(text, roots));
  };
  const known = isOutside ? '' : files.derive(file, `roots in lines ${roots.id}`, ofText);
  if (known) return JSON.parse(known);
  const held = isOutside && size <= SEARCHED_BYTES ? [] : roots.list.filter(([, folder]) => files.holds(file, folder));
  return { masked: '', fixed: held.map(([name]) => name).join('') };
}

export const movableResult: Rule<WholeResultNode, Built> = {
  run(node, next) {
    const { resolver, facts: ofSteps, uncacheableReason } = node.call.session;
    if (uncacheableReason) return next(node);
    const facts = new Map(node.built.facts);
    const sources = filesIn(ofSteps).filter((subject) => {
      if (OF_THE_SYSTEM.test(subject)) return false;
      const { masked, fixed } = rootsInFile(resolver, subject);
      for (const name of fixed) resolver.note(facts, 'root', name);
      return masked !== '';
    });
    return next({ ...node, built: { ...node.built, facts, movable: { sources } } });
  },
};
