import type { ActionBar } from './actions';
import { button, element } from './dom';
import type { Backend, Explanation } from './model';

const NORMAL_CODES = [
  'running',
  'transferring',
  'completed',
  'removed',
  'unknown',
  'busy',
  'not_negotiated',
  'waiting',
  'spooling',
];

/** The summary, its fix buttons and its details. A fix applies to all of `ids`. */
export function explanationBox(
  why: Explanation,
  backend: Backend,
  actions: ActionBar,
  ids = [why.id],
): HTMLElement {
  const fixes = why.fixes.map(({ name, label, warning }) => {
    const apply = async (): Promise<void> => {
      if (
        !warning ||
        (await backend.confirm(`${label}?`, element('div', 'jc-dialog', warning), label, true))
      ) {
        await actions.run('fix', { fix: name }, ids);
      }
    };
    const text = ids.length > 1 ? `${label} (all ${ids.length.toLocaleString()})` : label;
    return button(text, apply, warning ? 'jc-danger' : 'jc-primary');
  });
  const details = element(
    'details',
    '',
    element('summary', '', 'Details'),
    element('pre', '', why.details.join('\n\n')),
  );
  details.open = why.code === 'failed';
  const tone = NORMAL_CODES.includes(why.code)
    ? ''
    : why.code === 'failed'
      ? 'jc-failed'
      : 'jc-held';
  const sentence = element('div', 'jc-sentence', element('span', '', why.summary), ...fixes);
  return element(
    'div',
    `jc-explanation ${tone}`,
    sentence,
    ...(why.details.length ? [details] : []),
  );
}
