/** The schedds' health and the free resources, for the sidebar and the pool widget. */

import { element } from './dom';
import { clock, size } from './format';
import type { Health, Slot } from './model';
import { stateLabel } from './states';

const CAUSES: Record<string, string> = {
  timeout: 'no answer',
  unreachable: 'down',
  not_authenticated: 'not signed in',
  no_ticket: 'no ticket',
  ticket_expired: 'ticket expired',
  not_allowed: 'access denied',
  no_pool: 'stopped',
  disconnected: 'not connected',
};

export function scheddLines(schedds: Health[]): HTMLElement[] {
  return schedds.map(({ name, problem, stale_since }) => {
    const cause = problem && (CAUSES[problem.code] ?? 'failing');
    const failing = problem?.pending
      ? stateLabel('idle', 'waiting…')
      : stateLabel('failed', cause ?? '');
    const label = cause ? failing : stateLabel('completed', 'fine');
    const line = element('div', 'jc-line', element('span', 'jc-name', name), label);
    line.title = [
      problem?.message,
      stale_since && `Its jobs have not been refreshed since ${clock(stale_since)}.`,
    ]
      .filter(Boolean)
      .join(' ');
    return line;
  });
}

export function freeLines(slots: Slot[]): HTMLElement[] {
  const sum = (key: keyof Slot): number => slots.reduce((total, slot) => total + slot[key], 0);
  const plain = (count: number): string => count.toLocaleString();
  const kinds = [
    ['CPUs', 'cpus', plain],
    ['Memory', 'memory', size],
    ['GPUs', 'gpus', plain],
  ] as const;
  const lines = kinds
    .filter(([, key]) => sum(key) > 0)
    .map(([label, key, format]) =>
      element(
        'div',
        'jc-line',
        element('span', 'jc-name', label),
        `${format(sum(`free_${key}`))} of ${format(sum(key))}`,
      ),
    );
  return lines.length ? lines : [element('div', 'jc-hint', 'The pool reports no slots.')];
}
