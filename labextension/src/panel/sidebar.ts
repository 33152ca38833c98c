/** My work by batch, the schedds' health, and what is free. */

import { button, coalesced, element, redraw, section, showProblems } from '../shared/dom';
import { countOf, shortId } from '../shared/format';
import type { Problem, Slot } from '../shared/model';
import { freeLines, scheddLines } from '../shared/pool';
import { bar, legend, stateLabel } from '../shared/states';
import type { KernelList } from './kernel-list';
import { RunList } from './run-list';
import type { Batch, ServerStatus, Store } from './store';
import { countsOf } from './store';
import type { Navigation } from './view';
import { LiveView } from './view';

export class Sidebar extends LiveView {
  finishedShown = 15;
  private readonly runs: RunList;
  private readonly starter = element('div', '');
  private readonly work = element('div', 'jc-work');
  private readonly finished = element('div', 'jc-work');
  private blocked: string[] = [];
  private readonly schedds = element('div', '');
  private readonly free = element('div', '');
  private readonly limits = element('div', 'jc-hint');
  private readonly pool = element(
    'div',
    'jc-pool',
    section('Schedds', this.schedds),
    section('Free now', this.free, this.limits),
  );

  constructor(
    store: Store,
    private readonly go: Navigation,
    private readonly kernels: KernelList,
  ) {
    super(store, 'jc-sidebar');
    this.runs = new RunList(store.api, go, () => this.showWork());
    this.node.append(
      element(
        'div',
        'jc-scroll',
        this.banners,
        this.starter,
        kernels.node,
        this.work,
        this.runs.node,
        this.finished,
      ),
      store.ticket.node,
      this.pool,
    );
  }

  protected load(): Promise<void> {
    this.kernels.refresh();
    this.runs.refresh();
    this.store.ticket.refresh();
    const { problems, status, schedds } = this.store;
    const { stopped } = this;
    const known = problems.filter(({ code }) => !(stopped && code === 'no_pool'));
    showProblems(
      this.banners,
      stopped?.starting ? [] : [...known, ...(stopped?.start_error ? [stopped.start_error] : [])],
    );
    redraw(this.starter, stopped, () => (stopped ? [this.drawStarter(stopped)] : []));
    this.showWork();
    this.limits.textContent = status?.personal?.limits ? `Limits: ${status.personal.limits}.` : '';
    this.pool.hidden = !!stopped || !schedds.length;
    redraw(this.schedds, schedds, () => scheddLines(schedds));
    if (!this.pool.hidden) {
      // Not awaited: a slow collector must not hold up the batches.
      this.loadFree();
      this.loadBlocked();
    }
    return Promise.resolve();
  }

  /** The server's status, if the personal pool does not take jobs yet. */
  private get stopped(): ServerStatus | null {
    const { status } = this.store;
    return status?.personal && (!status.personal.running || status.starting) ? status : null;
  }

  private showWork(): void {
    // A DAG's nodes are on its own page, unless they need help.
    const batches =
      this.store.batches?.filter(({ dag_node, state }) => !dag_node || state === 'held') ?? null;
    const quiet = !this.store.problems.length && !this.stopped;
    // A failure stops asking for attention after a day, or the list would only grow.
    const recent = (batch: Batch): boolean => Date.now() / 1000 - (batch.submitted ?? 0) < 86400;
    const failed = (batch: Batch): boolean =>
      batch.failed > 0 && !batch.superseded_by && !this.runs.succeeded.includes(batch.id);
    const troubled = (batch: Batch): boolean =>
      batch.state === 'held' ||
      this.isBlocked(batch) ||
      (failed(batch) && (batch.state === 'active' || recent(batch)));
    const all = batches ?? [];
    const calm = (state: string): Batch[] => all.filter((b) => b.state === state && !troubled(b));
    const [needy, active, finished] = [all.filter(troubled), calm('active'), calm('finished')];
    redraw(this.work, [batches && all.length > 0, quiet, needy, active, this.blocked], () =>
      all.length
        ? [
            ...this.drawGroup('Needs a look', needy, 100),
            ...this.drawGroup('In progress', active, 100),
          ]
        : this.drawWelcome(batches, quiet),
    );
    redraw(this.finished, [finished, this.finishedShown], () =>
      this.drawGroup('Finished', finished, this.finishedShown),
    );
  }

  private isBlocked({ id, counts }: Batch): boolean {
    return this.blocked.includes(id) && !!counts.idle && !counts.running;
  }

  private readonly loadBlocked = coalesced(async () => {
    if (this.store.batches?.some(({ counts }) => counts.idle && !counts.running)) {
      // The banner has the cause of a failure.
      const reply = await this.store.api
        .get<{ batches: string[] }>('batches/blocked')
        .catch(() => null);
      this.blocked = reply?.batches ?? this.blocked;
      this.showWork();
    }
  }, 2000);

  private readonly loadFree = coalesced(async () => {
    try {
      const { slots } = await this.store.api.get<{ slots: Slot[] }>('slots');
      this.free.replaceChildren(...freeLines(slots));
    } catch (error) {
      this.free.replaceChildren(element('div', 'jc-hint', (error as Problem).message));
    }
  }, 2000);

  private drawStarter({ starting, personal }: ServerStatus): HTMLElement {
    if (starting) {
      const meter = element('progress', '');
      meter.ariaLabel = starting.step;
      if (starting.done !== null) {
        meter.value = starting.done;
      }
      return element('div', 'jc-welcome', element('p', '', `${starting.step}…`), meter);
    }
    const start = (): Promise<void> =>
      this.store.api.post('pool', {}).then(
        () => this.store.refresh(),
        (error: Problem) => showProblems(this.banners, [error]),
      );
    const words = personal?.release
      ? 'Your personal pool is not running.'
      : 'This machine belongs to no HTCondor pool. A personal one runs here, for you alone. Its first start downloads HTCondor and Apptainer.';
    return element(
      'div',
      'jc-welcome',
      element('p', '', words),
      button('Start the personal pool', start, 'jc-primary'),
    );
  }

  private drawWelcome(batches: Batch[] | null, quiet: boolean): HTMLElement[] {
    const first = button('Submit a job', () => this.go.openForm(), 'jc-primary');
    const words = batches
      ? [element('p', '', 'No jobs yet.'), first]
      : [element('p', '', 'Asking the pool…')];
    return quiet ? [element('div', 'jc-welcome', ...words)] : [];
  }

  private drawGroup(title: string, members: Batch[], most: number): HTMLElement[] {
    const rest = members.length - most;
    const more = rest > 0 ? [element('div', 'jc-hint', `and ${rest} more`)] : [];
    const shown = members.slice(0, most).map((batch) => this.drawBatch(batch));
    return shown.length ? [section(title, ...shown, ...more)] : [];
  }

  private drawBatch(batch: Batch): HTMLElement {
    const open = (): void =>
      batch.total === 1 ? this.go.openJob(`${batch.id}.0`) : this.go.openBatch(batch.id);
    const made = button('', open, `jc-batch ${batch.stale ? 'jc-stale' : ''}`);
    const id = element('span', 'jc-hint', shortId(batch.id) + (batch.stale ? ' (stale)' : ''));
    made.append(
      element('div', 'jc-line', element('span', 'jc-name', batch.name), id),
      bar(countsOf(batch)),
      legend(countsOf(batch)),
    );
    if (this.isBlocked(batch)) {
      made.append(stateLabel('failed', 'No slot can run it'));
    } else if (batch.superseded_by) {
      made.append(element('div', 'jc-hint', `Run again as ${shortId(batch.superseded_by)}`));
    }
    made.title = `${batch.name}\n${batch.id}: ${countOf(batch.total, 'job')}`;
    made.dataset.key = batch.id;
    return made;
  }
}
