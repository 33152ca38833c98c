/** How states look. Each has a mark and a word, so that colour is never the only sign. */

import { element } from './dom';
import type { Counts, State } from './model';

const MARKS: Record<State, string> = {
  completed: '✓',
  failed: '✗',
  removed: '–',
  unknown: '?',
  held: '‖',
  running: '▶',
  transferring: '⇅',
  suspended: '◌',
  idle: '○',
};
export const STATES = Object.keys(MARKS) as State[];

export function stateLabel(state: State, text: string = state): HTMLElement {
  const mark = element('span', 'jc-mark', MARKS[state]);
  mark.ariaHidden = 'true';
  return element('span', `jc-state jc-${state}`, mark, text);
}

function present(counts: Counts): [State, number][] {
  return STATES.map((state): [State, number] => [state, counts[state] ?? 0]).filter(
    ([, n]) => n > 0,
  );
}

export function legend(counts: Counts): HTMLElement {
  const labels = present(counts).map(([state, n]) =>
    stateLabel(state, `${n.toLocaleString()} ${state}`),
  );
  return element('div', 'jc-legend', ...labels);
}

/** It only repeats the legend, so screen readers skip it. */
export function bar(counts: Counts): HTMLElement {
  const node = element('div', 'jc-bar');
  node.ariaHidden = 'true';
  for (const [state, count] of present(counts)) {
    node.appendChild(element('span', `jc-${state}`)).style.flexGrow = String(count);
  }
  return node;
}
