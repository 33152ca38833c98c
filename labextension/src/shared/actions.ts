/** Hold, release, edit and remove, with their dialogs and a line that says what happened. */

import { askForChanges } from './changes';
import { button, element, showProblems } from './dom';
import { countOf, shortId } from './format';
import type { Action, Backend, Outcome, Problem } from './model';
import { summarize } from './outcomes';

const SHOWN_MILLISECONDS = 8000;

export interface Targets {
  /** A phrase for the jobs, such as "3 jobs". Empty if there are none. */
  describe(): string;
  ids(): string[] | Promise<string[]>;
  changed(action: Action): void;
}

export class ActionBar {
  readonly buttons: HTMLElement;
  readonly feedback = element('div', 'jc-feedback');
  private readonly failures = element('div', '');
  private readonly line = element('div', 'jc-outcome');
  private timer = 0;

  constructor(
    private readonly backend: Backend,
    private readonly targets: Targets,
  ) {
    this.line.role = 'status';
    this.feedback.append(this.line, this.failures);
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
    const { summary, problems } = summarize(action, outcomes);
    this.line.textContent = summary;
    // The jobs keep changing, so the summary would soon contradict the page.
    this.timer = window.setTimeout(() => (this.line.textContent = ''), SHOWN_MILLISECONDS);
    showProblems(this.failures, problems);
  }

  private async offerForce(stuck: Outcome[]): Promise<void> {
    const first = stuck[0];
    if (first) {
      const risk = (await this.backend.explain(first.id)).details.join(' ');
      const body = element(
        'div',
        'jc-dialog',
        element('p', '', first.message),
        element('p', '', risk),
      );
      const what = stuck.length > 1 ? countOf(stuck.length, 'job') : shortId(first.id);
      if (await this.backend.confirm(`Remove ${what} by force?`, body, 'Remove by force', true)) {
        await this.run(
          'remove',
          { force: true },
          stuck.map((each) => each.id),
        );
      }
    }
  }

  /** The ids are read before a dialog opens, so that it acts on the jobs that it names. */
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
    const body = element(
      'div',
      'jc-dialog',
      'Running jobs will be stopped. This cannot be undone.',
    );
    if (
      ids.length &&
      (await this.backend.confirm(`Remove ${this.targets.describe()}?`, body, 'Remove', true))
    ) {
      await this.run('remove', {}, ids);
    }
  }

  private async edit(): Promise<void> {
    const ids = await this.chosen();
    const changes =
      ids.length &&
      (await askForChanges(this.backend, {
        title: `Edit ${this.targets.describe()}`,
        note: 'Empty fields keep their current values. A running job gets the new values at its next start.',
        accept: 'Save',
        keys: ['request_memory', 'request_cpus', 'request_disk', 'priority'],
        mayBeEmpty: false,
      }));
    if (changes) {
      await this.run('edit', { changes }, ids);
    }
  }
}
