/** One batch: its progress, its jobs that need a fix, its report and its table. */

import { ActionBar } from '../shared/actions';
import { element, redraw, showProblems } from '../shared/dom';
import { explanationBox } from '../shared/explanation';
import { countOf, shortId } from '../shared/format';
import type { Explanation, Progress } from '../shared/model';
import { bar, legend } from '../shared/states';
import { routeOf } from './api';
import type { Batch } from './batches';
import { countsOf } from './batches';
import { ServerTable } from './queue';
import { jobLinks, ReportView } from './report';
import type { Store } from './store';
import type { Navigation } from './view';
import { LiveView } from './view';

interface Details extends Batch {
  progress: Progress;
  groups: { jobs: string[]; explanation: Explanation | null }[];
  /** The number of jobs in the groups that are not listed. */
  ungrouped: number;
}

const ENDED_CODES = ['failed', 'removed'];

export class BatchPage extends LiveView {
  private readonly heading = element('div', 'jc-title');
  private readonly progress = element('div', '');
  private readonly groups = element('div', '');
  private readonly ungrouped = element('div', 'jc-hint');
  private readonly report: ReportView;
  private readonly jobs: ServerTable;
  private readonly actions: ActionBar;
  private batch: Details | null = null;

  constructor(
    store: Store,
    private readonly navigation: Navigation,
    private readonly batchId: string,
  ) {
    super(store, 'jc-page');
    const [schedd, cluster] = batchId.split('#');
    this.jobs = new ServerTable(store, navigation, () => ({
      schedd,
      cluster,
      finished: true,
      all_users: this.allUsers,
    }));
    this.report = new ReportView(store, navigation, batchId);
    this.actions = new ActionBar(store.api, {
      describe: () =>
        this.batch && this.batch.state !== 'finished' ? `the whole batch ${shortId(batchId)}` : '',
      ids: () => [batchId],
      changed: () => store.refresh(),
    });
    const top = element(
      'div',
      'jc-toolbar',
      this.heading,
      element('span', 'jc-hint', 'Whole batch:'),
      this.actions.buttons,
    );
    const parts = [
      top,
      this.banners,
      this.actions.feedback,
      this.progress,
      this.groups,
      this.ungrouped,
      this.report.node,
      this.jobs.node,
    ];
    this.node.append(element('div', 'jc-scroll jc-batch-page', ...parts));
    this.actions.update();
  }

  protected onAfterShow(): void {
    this.report.expire();
    super.onAfterShow();
  }

  protected async load(): Promise<void> {
    const { api, batches } = this.store;
    this.allUsers = !!batches && !batches.some((each) => each.id === this.batchId);
    this.store.subscribe(this, true, this.allUsers);
    this.jobs.load();
    const batch = (this.batch = await api.get<Details>(routeOf('batches', this.batchId), {
      all_users: this.allUsers,
    }));
    const counts = countsOf(batch);
    showProblems(this.banners, []);
    this.actions.update();
    redraw(this.heading, batch.name, () => [
      element('h2', '', batch.name),
      element('span', 'jc-hint', batch.id),
    ]);
    const partial = batch.progress.total < batch.total;
    const text = partial ? `${countOf(batch.total, 'job')} in all` : batch.progress.text;
    this.progress.replaceChildren(element('div', 'jc-line', legend(counts), text), bar(counts));
    redraw(this.groups, batch.groups, () =>
      batch.groups.flatMap(({ jobs, explanation }) => {
        // The report has the jobs that have ended. Only a fix for them belongs here.
        if (!explanation || (ENDED_CODES.includes(explanation.code) && !explanation.fixes.length)) {
          return [];
        }
        const box = explanationBox(explanation, api, this.actions, jobs);
        box.prepend(jobLinks(jobs.length, jobs, this.navigation));
        return [box];
      }),
    );
    this.ungrouped.textContent = batch.ungrouped
      ? `Other causes are not shown here (${countOf(batch.ungrouped, 'job')}). Filter the table to find them.`
      : '';
    this.report.update(counts, batch.state !== 'finished');
  }
}
