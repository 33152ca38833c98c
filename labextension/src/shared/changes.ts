/** The dialog that asks for changed submit keys, for an edit or a rerun. */

import { element, input, labelled, showProblems } from './dom';
import { countOf } from './format';
import type { Backend } from './model';

const FIELDS = {
  request_memory: ['Memory', 'such as 4GB'],
  request_cpus: ['CPUs', ''],
  request_disk: ['Disk', 'such as 10GB'],
  priority: ['Priority', 'higher runs first'],
  time: ['Time', 'such as 3h'],
} as const;
// A number with no unit is in MB for memory, and in KB for disk.
const UNIT_NEEDED_BELOW: Record<string, number> = { request_memory: 128, request_disk: Infinity };

export type Changes = Record<string, string>;

interface Question {
  title: string;
  note: string;
  accept: string;
  keys: (keyof typeof FIELDS)[];
  mayBeEmpty: boolean;
  /** What an empty field means, where that is not the jobs' present value. */
  placeholders?: Changes;
}

/** Returns null for Cancel. */
export async function askForChanges(
  backend: Pick<Backend, 'confirm'>,
  { title, note, accept, keys, mayBeEmpty, placeholders = {} }: Question,
): Promise<Changes | null> {
  const fields = keys.map((key) => {
    const [label, example] = FIELDS[key];
    return { key, label, field: input(label, placeholders[key] ?? example) };
  });
  const banners = element('div', '');
  const body = element(
    'div',
    'jc-dialog',
    banners,
    ...fields.map(({ label, field }) => labelled(label, field)),
    element('p', 'jc-hint', note),
  );
  while (await backend.confirm(title, body, accept, false)) {
    const filled = fields.filter(({ field }) => field.value.trim());
    const unitless = filled.find(
      ({ key, field }) => Number(field.value) < (UNIT_NEEDED_BELOW[key] ?? -Infinity),
    );
    if ((filled.length || mayBeEmpty) && !unitless) {
      return Object.fromEntries(filled.map(({ key, field }) => [key, field.value]));
    }
    const value = unitless?.field.value.trim();
    const [message, hint] = unitless
      ? [`${unitless.label} is ${value} with no unit.`, `Write ${value}GB or ${value}MB.`]
      : ['All fields are empty.', 'Fill in the fields that you want to change.'];
    showProblems(banners, [{ code: '', message, hint }]);
  }
  return null;
}

export interface Rerun {
  jobs: string[];
  warnings: string[];
}

/** `chosen` has the requests that were chosen in the batch's report. */
export function askBeforeRerun(
  backend: Pick<Backend, 'confirm'>,
  count: number,
  chosen: Changes = {},
): Promise<Changes | null> {
  return askForChanges(backend, {
    title: `Rerun ${countOf(count, 'job')}`,
    note: 'The jobs that failed or were removed are submitted again, and their earlier stdout and stderr are kept. Fill in only what you want to change.',
    accept: 'Rerun',
    keys: ['request_memory', 'request_cpus', 'request_disk', 'time'],
    mayBeEmpty: true,
    placeholders: Object.fromEntries(
      Object.entries(chosen).map(([key, value]) => [key, `${value}, as you chose`]),
    ),
  });
}
