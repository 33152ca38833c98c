/** The sidebar's list of runs of Python work. */

import { button, coalesced, element, redraw, section } from '../shared/dom';
import { duration } from '../shared/format';
import type { RunStatus } from '../shared/run';
import { isGoing, runLegend } from '../shared/run';
import { bar, stateLabel } from '../shared/states';
import type { Api } from './api';
import { sizeOf } from './run';
import type { Navigation } from './view';

const FIRST_SHOWN = 5;

function ageOf({ created }: RunStatus): string {
  const seconds = Date.now() / 1000 - created;
  return !created ? '' : seconds < 120 ? 'just now' : `${duration(seconds)} ago`;
}

export class RunList {
  readonly node = element('div', '');
  /** The batches of runs that have all their results, if only after a retry. */
  succeeded: string[] = [];
  private runs: RunStatus[] = [];
  private showAll = false;

  constructor(
    private readonly api: Api,
    private readonly go: Navigation,
    private readonly onChange: () => void,
  ) {}

  readonly refresh = coalesced(async () => {
    // The sidebar's banner has the cause of a failure.
    const reply = await this.api.get<{ runs: RunStatus[] }>('runs').catch(() => null);
    if (reply) {
      this.runs = [...reply.runs.filter(isGoing), ...reply.runs.filter((run) => !isGoing(run))];
      this.show();
      this.succeeded = reply.runs.flatMap((run) => (run.state === 'finished' ? run.batches : []));
      this.onChange();
    }
  }, 500);

  private show(): void {
    const { runs, showAll } = this;
    const shown = showAll ? runs : runs.slice(0, FIRST_SHOWN);
    const rows = shown.map((run) => [run.name, run.state, run.counts, sizeOf(run), ageOf(run)]);
    redraw(this.node, [rows, runs.length], () => {
      const rest = runs.length > FIRST_SHOWN ? [this.drawToggle()] : [];
      return runs.length
        ? [section('Python runs', ...shown.map((run) => this.drawRun(run)), ...rest)]
        : [];
    });
  }

  private drawToggle(): HTMLElement {
    const toggle = (): void => {
      this.showAll = !this.showAll;
      this.show();
    };
    const label = this.showAll ? 'Show fewer' : `Show all ${this.runs.length}`;
    const made = button(label, toggle, 'jc-link');
    made.dataset.key = '/toggle';
    return made;
  }

  /** A run with all its results takes one line. */
  private drawRun(run: RunStatus): HTMLElement {
    const made = button('', () => this.go.openRun(run.name), 'jc-batch jc-run-row');
    const finished = run.state === 'finished';
    const name = element(
      'span',
      'jc-name',
      finished ? stateLabel('completed', run.name) : run.name,
    );
    made.append(element('div', 'jc-line', name, element('span', 'jc-hint', ageOf(run))));
    made.append(...(isGoing(run) ? [bar(run.counts)] : []));
    made.append(...(finished ? [] : [runLegend(run.counts)]));
    made.title = `${run.name}\n${run.text}\n${sizeOf(run)} on disk`;
    made.dataset.key = run.name;
    return made;
  }
}
