/** Hold, release, edit and remove, with their dialogs and a line that says what happened. */

import { button, element, input, labelled, showProblems } from './dom';
import { countOf, shortId } from './format';
import type { Action, Backend, Outcome, Problem } from './model';

const EDITS = [
  ['request_memory', 'Memory', 'such as 4GB'],
  ['request_cpus', 'CPUs', ''],
  ['request_disk', 'Disk', 'such as 10GB'],
  ['priority', 'Priority', 'higher runs first'],
] as const;
const DONE = { hold: 'held', release: 'released', remove: 'removed', edit: 'edited' };
const SHOWN_MILLISECONDS = 8000;
// A number with no unit is in MB for memory, and in KB for disk.
const NEED_UNITS: Record<string, number> = { request_memory: 128, request_disk: Infinity };

export interface Targets {
  /** Words for them, such as "3 jobs". Empty if there are none. */
  describe(): string;
  ids(): string[] | Promise<string[]>;
  changed(action: Action): void;
}

export class ActionBar {
  readonly buttons: HTMLElement;
  readonly said = element('div', 'jc-said');
  private readonly failures = element('div', '');
  private readonly line = element('div', 'jc-outcome');
  private timer = 0;

  constructor(
    private readonly backend: Backend,
    private readonly targets: Targets,
  ) {
    this.line.role = 'status';
    this.said.append(this.line, this.failures);
    this.buttons = element(
      'span',
      'jc-actions',
      button('Hold', () => this.act('hold')),
      button('Release', () => this.act('release')),
      button('Edit…', () => this.edit()),
      button('Remove…', () => this.remove(), 'jc-danger'),
    );
  }

  update(): void {
    const described = this.targets.describe();
    for (const each of this.buttons.querySelectorAll('button')) {
      each.disabled = !described;
      each.title = described ? `${each.textContent.replace('…', '')} ${described}` : '';
    }
  }

  async run(action: Action, options: object, ids: string[]): Promise<void> {
    clearTimeout(this.timer);
    this.line.textContent = 'Working…';
    showProblems(this.failures, []);
    try {
      const outcomes = await this.backend.act(action, ids, options);
      this.report(action, outcomes);
      this.targets.changed(action);
      await this.offerForce(outcomes.filter((each) => each.code === 'removal_stuck'));
    } catch (error) {
      this.line.textContent = '';
      showProblems(this.failures, [error as Problem]);
    }
  }

  private report(action: Action, outcomes: Outcome[]): void {
    const changed = outcomes.filter((each) => each.changed).length;
    // In a mixed selection, some jobs are always in the wrong state for an action.
    const failed = outcomes.filter((each) => !each.ok && !(changed && each.code === 'wrong_state'));
    const only = outcomes.length === 1 ? outcomes[0] : undefined;
    const share = `${changed.toLocaleString()} of ${countOf(outcomes.length, 'job')}`;
    const summary =
      action === 'fix' ? `The fix was applied to ${share}.` : `${share} ${DONE[action]}.`;
    this.line.textContent = only ? (only.ok ? only.message : '') : summary;
    // The jobs move on, and it would soon contradict what the page shows.
    this.timer = window.setTimeout(() => (this.line.textContent = ''), SHOWN_MILLISECONDS);
    showProblems(
      this.failures,
      failed.slice(0, 3).map(({ message, hint, code }) => ({
        code: '',
        message,
        hint: code === 'invalid_input' ? hint : '',
      })),
    );
  }

  private async offerForce(stuck: Outcome[]): Promise<void> {
    const first = stuck[0];
    if (first) {
      const risk = first.hint.split('\n').slice(1).join(' ');
      const body = element(
        'div',
        'jc-dialog',
        element('p', '', first.message),
        element('p', '', risk),
      );
      const what = stuck.length > 1 ? countOf(stuck.length, 'job') : shortId(first.id);
      if (await this.backend.ask(`Remove ${what} by force?`, body, 'Remove by force', true)) {
        await this.run(
          'remove',
          { force: true },
          stuck.map((each) => each.id),
        );
      }
    }
  }

  /** They are fixed before a dialog opens, so that it acts on the jobs that it names. */
  private async chosen(): Promise<string[]> {
    try {
      return await this.targets.ids();
    } catch (error) {
      showProblems(this.failures, [error as Problem]);
      return [];
    }
  }

  private async act(action: Action): Promise<void> {
    const ids = await this.chosen();
    if (ids.length) {
      await this.run(action, {}, ids);
    }
  }

  private async remove(): Promise<void> {
    const ids = await this.chosen();
    const body = element('div', 'jc-dialog', 'Running jobs are stopped. This cannot be undone.');
    if (
      ids.length &&
      (await this.backend.ask(`Remove ${this.targets.describe()}?`, body, 'Remove', true))
    ) {
      await this.run('remove', {}, ids);
    }
  }

  private async edit(): Promise<void> {
    const fields = EDITS.map(([key, label, example]) => ({
      key,
      label,
      field: input(label, example),
    }));
    const note = element(
      'p',
      'jc-hint',
      'Empty fields keep their current values. A running job changes at its next start.',
    );
    const banners = element('div', '');
    const body = element(
      'div',
      'jc-dialog',
      banners,
      ...fields.map(({ label, field }) => labelled(label, field)),
      note,
    );
    const ids = await this.chosen();
    const title = `Edit ${this.targets.describe()}`;
    while (ids.length && (await this.backend.ask(title, body, 'Save', false))) {
      const filled = fields.filter(({ field }) => field.value.trim());
      const bare = filled.find(
        ({ key, field }) => Number(field.value) < (NEED_UNITS[key] ?? -Infinity),
      );
      if (filled.length && !bare) {
        const changes = Object.fromEntries(filled.map(({ key, field }) => [key, field.value]));
        return this.run('edit', { changes }, ids);
      }
      const value = bare?.field.value.trim();
      const [message, hint] = bare
        ? [`${bare.label} is ${value} with no unit.`, `Write ${value}GB or ${value}MB.`]
        : ['All fields are empty.', 'Fill in the ones that you want to change.'];
      showProblems(banners, [{ code: '', message, hint }]);
    }
  }
}
