/** The sidebar's list of runs of Python work. */

import { button, element, redraw, section } from '../shared/dom';
import { duration } from '../shared/format';
import type { RunStatus } from '../shared/run';
import { isActive, runLegend } from '../shared/run';
import { coalesced } from '../shared/scheduling';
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
  /** The batches of runs that have all their results, even if that took a retry. */
  succeeded: string[] = [];
  private runs: RunStatus[] = [];
  private showAll = false;

  constructor(
    private readonly api: Api,
    private readonly navigation: Navigation,
    private readonly onChange: () => void,
  ) {}

  readonly refresh = coalesced(async () => {
    // The sidebar's banner has the cause of a failure.
    const reply = await this.api.get<{ runs: RunStatus[] }>('runs').catch(() => null);
    if (reply) {
      this.runs = [...reply.runs.filter(isActive), ...reply.runs.filter((run) => !isActive(run))];
      this.show();
      // The steps of a pipeline share their batches.
      const others = new Set(
        reply.runs.flatMap((run) => (run.state === 'finished' ? [] : run.batches)),
      );
      this.succeeded = reply.runs.flatMap((run) => run.batches).filter((id) => !others.has(id));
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
    const node = button(label, toggle, 'jc-link');
    node.dataset.key = '/toggle';
    return node;
  }

  /** A run with all its results takes one line. */
  private drawRun(run: RunStatus): HTMLElement {
    const node = button('', () => this.navigation.openRun(run.name), 'jc-batch jc-run-row');
    const finished = run.state === 'finished';
    const name = element(
      'span',
      'jc-name',
      finished ? stateLabel('completed', run.name) : run.name,
    );
    node.append(element('div', 'jc-line', name, element('span', 'jc-hint', ageOf(run))));
    node.append(...(isActive(run) ? [bar(run.counts)] : []));
    node.append(...(finished ? [] : [runLegend(run.counts)]));
    node.title = `${run.name}\n${run.text}\n${sizeOf(run)} on disk`;
    node.dataset.key = run.name;
    return node;
  }
}
