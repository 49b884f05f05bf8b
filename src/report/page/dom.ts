// The only way in which the page makes elements: strings always become text.
import { printable } from '../phrases.ts';

export type Child = Node | string | false | undefined;

/** `selector` is a tag, then perhaps classes, each after a dot. */
export function el(selector: string, ...children: Child[]): HTMLElement {
  const [tag = 'div', ...classes] = selector.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const keepsLines = (text: string): string => text.replaceAll('\t', ' ').split('\n').map(printable).join('\n');
  for (const child of children) {
    if (child) element.append(typeof child !== 'string' ? child : tag === 'pre' ? keepsLines(child) : printable(child));
  }
  return element;
}

export function button(label: string, action: () => void, name = label): HTMLElement {
  const element = el('button', label);
  element.setAttribute('aria-label', name);
  element.addEventListener('click', action);
  return element;
}

/** A patch of one of the colours of colours.ts. */
export function swatch(colour: string, width = ''): HTMLElement {
  const element = el('i');
  Object.assign(element.style, { background: `var(--${colour})`, width });
  return element;
}

/** For Kiln's own sentences, in which backticks mark code. */
export function prose(selector: string, text: string): HTMLElement {
  return el(selector, ...text.split('`').map((part, at) => (at % 2 ? el('code', part) : part)));
}
