/** A run of Python work: its inputs by state, its failures in groups, and what can be done. */

import { button, element, input, labelled, redraw, showProblems } from './dom';
import { countOf } from './format';
import type { Backend, Counts, Problem } from './model';
import type { Times } from './run-times';
import { RunTimes } from './run-times';
import { bar, legend, stateLabel } from './states';

interface FailureGroup {
  summary: string;
  traceback: string;
  title: string;
}

export interface RunStatus extends Times {
  name: string;
  state: 'active' | 'held' | 'finished' | 'failed' | 'cancelled' | 'gone';
  kind: 'map' | 'cell' | 'executor';
  counts: Counts;
  created: number;
  total: number;
  size: number;
  text: string;
  rate_text: string;
  batches: string[];
  failures: FailureGroup[];
  more_failures: number;
  changed_modules: string[];
  notes: string[];
  pipeline?: string | null;
}

interface RunBackend {
  confirm: Backend['confirm'];
  cancel: () => Promise<unknown>;
  output: (index: number) => Promise<{ text: string }>;
  retry: (request: { changes: object; reload_modules: boolean }) => Promise<unknown>;
}

export function isActive({ state }: RunStatus): boolean {
  return state === 'active' || state === 'held';
}

/** An input whose job was removed is called cancelled. */
export function runLegend({ removed, ...others }: Counts): HTMLElement {
  const node = legend(others);
  node.append(...(removed ? [stateLabel('removed', `${removed.toLocaleString()} cancelled`)] : []));
  return node;
}

export class RunCard {
  private readonly progress = element('div', '');
  private readonly notes = element('div', '');
  private readonly failures = element('div', '');
  private readonly buttons = element('div', 'jc-actions');
  private readonly banners = element('div', '');
  private readonly times = new RunTimes((index) => this.backend.output(index));
  readonly node = element(
    'div',
    'jc-run',
    this.progress,
    this.notes,
    this.failures,
    this.times.node,
    this.buttons,
    this.banners,
  );

  private run?: RunStatus;

  /** With `underCell`, a cell's traceback is left out, since the cell's output has it. */
  constructor(
    private readonly backend: RunBackend,
    private readonly underCell = false,
  ) {
    this.times.node.open = !underCell;
  }

  show(run: RunStatus): void {
    const { name, state, kind, counts, total, notes, failures, more_failures: more } = run;
    const isPlain = state === 'gone' || kind === 'cell';
    const text = isPlain ? '' : [run.text, run.rate_text].filter(Boolean).join(', ');
    this.times.node.hidden = isPlain || !run.histogram?.length; // A saved view may have none.
    if (!this.times.node.hidden) {
      this.times.show(run);
    }
    this.run = run;
    redraw(this.progress, [counts, text], () => [
      element(
        'div',
        'jc-line',
        element('div', 'jc-legend', element('strong', '', name), runLegend(counts)),
        element('span', 'jc-progress', text),
      ),
      bar(counts),
    ]);
    redraw(this.notes, [notes, state === 'held'], () =>
      notes.map((note) => element('div', state === 'held' ? 'jc-problem' : 'jc-hint', note)),
    );
    const showTraceback = !(this.underCell && kind === 'cell');
    redraw(this.failures, [failures, more], () => [
      ...failures.map((group) => drawFailure(group, showTraceback, total === 1)),
      ...(more ? [drawMore(name, more)] : []),
    ]);
    const active = isActive(run);
    const retry = state === 'held' || (state !== 'gone' && failures.length > 0);
    redraw(this.buttons, [active, retry], () => [
      ...(retry ? [button('Retry…', () => this.report(this.retry()))] : []),
      ...(active ? [button('Cancel…', () => this.report(this.cancel(name)), 'jc-danger')] : []),
    ]);
  }

  private async retry(): Promise<void> {
    const { kind, pipeline, changed_modules: changed } = this.run!;
    const [memory, reload] = [input('Memory', 'unchanged'), input('', '', 'checkbox')];
    const time = input('Time', 'unchanged');
    Object.assign(reload, { checked: true, ariaLabel: null });
    const [again, edited] =
      kind === 'cell'
        ? [
            'The cell will run again with the code that was sent before.',
            'To use an edited cell, run that cell instead.',
          ]
        : pipeline
          ? [
              `The failed, cancelled and held inputs of all steps of ${pipeline} will run again, and all that depends on them.`,
              "The fields below change only this step. To use an edited function, run the pipeline's block again instead.",
            ]
          : [
              'The failed, cancelled and held inputs will run again.',
              'To use an edited function, call run.retry(function) in Python instead.',
            ];
    const body = element(
      'div',
      'jc-dialog',
      element('p', '', `${again} ${edited}`),
      ...(changed.length ? [labelled(`Use my changes to ${changed.join(', ')}`, reload)] : []),
      labelled('Memory', memory),
      labelled('Time', time),
    );
    if (await this.backend.confirm('Retry the run?', body, 'Retry', false)) {
      const typed = Object.entries({ request_memory: memory.value, time: time.value });
      const changes = Object.fromEntries(typed.filter(([, text]) => text.trim()));
      await this.backend.retry({ changes, reload_modules: reload.checked });
    }
  }

  private async cancel(name: string): Promise<void> {
    const { pipeline } = this.run!;
    const text = pipeline
      ? `The jobs of all steps of ${pipeline} will be removed. The results so far are kept.`
      : "The run's jobs will be removed. The results that it already has are kept.";
    const message = element('p', 'jc-dialog', text);
    if (
      await this.backend.confirm(`Cancel ${pipeline ?? name}?`, message, 'Remove its jobs', true)
    ) {
      await this.backend.cancel();
    }
  }

  private report(work: Promise<void>): Promise<void> {
    return work.then(
      () => showProblems(this.banners, []),
      (error: Problem) => showProblems(this.banners, [error]),
    );
  }
}

function drawFailure(group: FailureGroup, showTraceback: boolean, open: boolean): HTMLElement {
  const { title, summary, traceback } = group;
  const line = [element('strong', '', title && `${title}: `), summary];
  if (!showTraceback || !traceback) {
    return element('div', 'jc-failure', ...line);
  }
  const parts = [element('summary', '', ...line), element('pre', '', traceback)];
  return Object.assign(element('details', 'jc-failure', ...parts), { open });
}

function drawMore(name: string, count: number): HTMLElement {
  const code = element('code', '', `pool.load(${JSON.stringify(name)}).failures()`);
  const message = `… and ${countOf(count, 'more cause')}. To list them all in Python: `;
  return element('div', 'jc-failure jc-hint', message, code);
}
