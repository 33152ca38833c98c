/** The sidebar: the user's batches, the schedds' health, and the free resources. */

import { button, element, redraw, section, showProblems } from '../shared/dom';
import { countOf, shortId } from '../shared/format';
import type { Problem, Slot } from '../shared/model';
import { freeLines, scheddLines } from '../shared/pool';
import { coalesced } from '../shared/scheduling';
import { bar, legend, stateLabel } from '../shared/states';
import type { Batch } from './batches';
import { countsOf, groupBatches, isWaiting } from './batches';
import type { KernelList } from './kernel-list';
import { RunList } from './run-list';
import type { ServerStatus, Store } from './store';
import type { Navigation } from './view';
import { LiveView } from './view';

const MAX_SHOWN = 100;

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
    section('Free resources', this.free, this.limits),
  );

  constructor(
    store: Store,
    private readonly navigation: Navigation,
    private readonly kernels: KernelList,
  ) {
    super(store, 'jc-sidebar');
    this.runs = new RunList(store.api, navigation, () => this.showBatches());
    this.node.append(
      element(
        'div',
        'jc-scroll',
        store.login.node,
        this.banners,
        this.starter,
        kernels.node,
        this.work,
        this.runs.node,
        this.finished,
      ),
      store.ticket.node,
      ...store.credentials.nodes,
      this.pool,
    );
  }

  protected load(): Promise<void> {
    this.kernels.refresh();
    this.runs.refresh();
    this.store.ticket.refresh();
    this.store.credentials.refresh();
    this.store.login.refresh();
    const { problems, status, schedds } = this.store;
    const { stopped } = this;
    const known = problems.filter(({ code }) => !(stopped && code === 'no_pool'));
    showProblems(
      this.banners,
      stopped?.starting ? [] : [...known, ...(stopped?.start_error ? [stopped.start_error] : [])],
    );
    redraw(this.starter, stopped, () => (stopped ? [this.drawStarter(stopped)] : []));
    this.showBatches();
    this.limits.textContent = status?.personal?.limits ? `Limits: ${status.personal.limits}.` : '';
    this.pool.hidden = !!stopped || !schedds.length;
    redraw(this.schedds, schedds, () => scheddLines(schedds));
    if (!this.pool.hidden) {
      // Not awaited: a slow collector must not delay the batches.
      this.loadFree();
      this.loadBlocked();
    }
    return Promise.resolve();
  }

  /** The server's status, if the personal pool does not accept jobs yet. */
  private get stopped(): ServerStatus | null {
    const { status } = this.store;
    return status?.personal && (!status.personal.running || status.starting) ? status : null;
  }

  private showBatches(): void {
    const { batches, problems, warnings } = this.store;
    const healthy = !problems.length && !this.stopped;
    const groups = groupBatches(batches ?? [], this.blocked, this.runs.succeeded);
    const { needAttention, active, finished } = groups;
    const any = Object.values(groups).some((group) => group.length);
    redraw(this.work, [batches && any, healthy, needAttention, active, this.blocked], () =>
      any
        ? [
            ...this.drawGroup('Needs attention', needAttention, MAX_SHOWN),
            ...this.drawGroup('In progress', active, MAX_SHOWN),
          ]
        : this.drawWelcome(batches, healthy),
    );
    redraw(this.finished, [finished, this.finishedShown, warnings], () => [
      ...this.drawGroup('Finished', finished, this.finishedShown),
      ...warnings.map((text) => element('p', 'jc-hint', text)),
    ]);
  }

  private readonly loadBlocked = coalesced(async () => {
    if (this.store.batches?.some(isWaiting)) {
      // The banner has the cause of a failure.
      const reply = await this.store.api
        .get<{ batches: string[] }>('batches/blocked')
        .catch(() => null);
      this.blocked = reply?.batches ?? this.blocked;
      this.showBatches();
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
    const text = personal?.release
      ? 'Your personal pool is not running.'
      : 'This machine is not part of an HTCondor pool. You can run a personal pool here, for you alone. Its first start downloads HTCondor and Apptainer.';
    return element(
      'div',
      'jc-welcome',
      element('p', '', text),
      button('Start the personal pool', start, 'jc-primary'),
      element('p', '', "If you log in to a site's access point with ssh, you can use its pool."),
      button('Connect', () => this.store.login.connect(), 'jc-primary'),
    );
  }

  private drawWelcome(batches: Batch[] | null, healthy: boolean): HTMLElement[] {
    const first = button('Submit a job', () => this.navigation.openForm(), 'jc-primary');
    const text = batches
      ? [element('p', '', 'No jobs yet.'), first]
      : [element('p', '', 'Loading your jobs…')];
    return healthy ? [element('div', 'jc-welcome', ...text)] : [];
  }

  private drawGroup(title: string, members: Batch[], limit: number): HTMLElement[] {
    const rest = members.length - limit;
    const more = rest > 0 ? [element('div', 'jc-hint', `and ${rest} more`)] : [];
    const shown = members.slice(0, limit).map((batch) => this.drawBatch(batch));
    return shown.length ? [section(title, ...shown, ...more)] : [];
  }

  private drawBatch(batch: Batch): HTMLElement {
    const open = (): void =>
      batch.total === 1
        ? this.navigation.openJob(`${batch.id}.0`)
        : this.navigation.openBatch(batch.id);
    const node = button('', open, `jc-batch ${batch.stale ? 'jc-stale' : ''}`);
    const id = element('span', 'jc-hint', shortId(batch.id) + (batch.stale ? ' (stale)' : ''));
    node.append(
      element('div', 'jc-line', element('span', 'jc-name', batch.name), id),
      bar(countsOf(batch)),
      legend(countsOf(batch)),
    );
    if (this.blocked.includes(batch.id) && isWaiting(batch)) {
      node.append(stateLabel('failed', 'No slot can run it'));
    } else if (batch.superseded_by) {
      node.append(element('div', 'jc-hint', `It was run again as ${shortId(batch.superseded_by)}`));
    }
    node.title = `${batch.name}\n${batch.id}: ${countOf(batch.total, 'job')}`;
    node.dataset.key = batch.id;
    return node;
  }
}
