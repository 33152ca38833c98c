/** A batch's report: its failures by cause, its usage against its requests, and the next steps. */

import { Notification } from '@jupyterlab/apputils';

import type { Changes, Rerun } from '../shared/changes';
import { askBeforeRerun } from '../shared/changes';
import { button, element, redraw, showProblems } from '../shared/dom';
import { countOf, duration, shortId, size } from '../shared/format';
import type { Problem } from '../shared/model';
import { coalesced } from '../shared/scheduling';
import { routeOf } from './api';
import type { Bin } from './plots';
import { histogram } from './plots';
import { showingWaits } from './site';
import type { Store } from './store';
import type { Navigation } from './view';

interface Host {
  summary: string;
}

interface Group {
  state: 'failed' | 'held' | 'removed';
  cause: string;
  message: string;
  count: number;
  jobs: string[];
  host: Host | null;
}

interface Usage {
  key: string;
  title: string;
  request: number | null;
  bins: Bin[];
  better: string | null;
  summary: string;
}

interface Report {
  failures: Group[];
  other_failures: number;
  host: Host | null;
  usage: Usage[];
  chosen: Changes;
  to_rerun: number;
  reruns: string[];
  rerun_of: string | null;
  notes: string[];
}

const MAX_LINKS = 8;

/** The count of a group of jobs, and links to its first ones. */
export function jobLinks(count: number, jobs: string[], navigation: Navigation): HTMLElement {
  const links = jobs
    .slice(0, MAX_LINKS)
    .map((id) => button(id.split('#')[1]!, () => navigation.openJob(id), 'jc-link'));
  const label = element('strong', '', `${countOf(count, 'job')}:`);
  return element('div', 'jc-legend', label, ...links, count > MAX_LINKS ? '…' : '');
}

export class ReportView {
  readonly node: HTMLElement;
  private readonly banners = element('div', '');
  private readonly refusal = element('div', '');
  private readonly parts = element('div', '');
  private readonly route: string;
  private shownFor = '';
  private notBefore = 0;

  constructor(
    private readonly store: Store,
    private readonly navigation: Navigation,
    batchId: string,
  ) {
    this.route = routeOf('batches', batchId);
    this.node = element('div', 'jc-report', this.banners, this.refusal, this.parts);
  }

  /** A report reads the whole batch. So while jobs still change, it is not read at each change. */
  update(counts: object, isActive: boolean): void {
    const signature = JSON.stringify(counts);
    const mustWait = isActive || this.banners.hasChildNodes();
    if (signature !== this.shownFor && !(mustWait && Date.now() < this.notBefore)) {
      this.shownFor = signature;
      this.load();
    }
  }

  /** The next update reads it again, because another process may have rerun the batch. */
  expire(): void {
    this.shownFor = '';
  }

  private readonly load = coalesced(async () => {
    const started = Date.now();
    try {
      const report = await this.store.api.get<Report>(`${this.route}/report`);
      showProblems(this.banners, []);
      redraw(this.parts, report, () => this.draw(report));
    } catch (error) {
      showProblems(this.banners, [error as Problem]);
      this.expire();
    }
    const interval = 1000 * (this.store.status?.refresh_interval ?? 60);
    this.notBefore = Date.now() + Math.max(interval, 10 * (Date.now() - started));
  }, 1000);

  private draw(report: Report): HTMLElement[] {
    const { failures, other_failures, host, usage, notes } = report;
    const hints = [
      ...(host && !failures.some((each) => each.host) ? [`All failed jobs: ${host.summary}`] : []),
      ...(other_failures
        ? [`Other causes are not shown (${countOf(other_failures, 'job')}).`]
        : []),
      ...notes,
    ];
    const plots = usage.map(({ key, title, summary, bins, request }) =>
      histogram(title, summary, bins, request, key === 'time' ? duration : size),
    );
    return [
      this.drawReruns(report),
      // The page explains held jobs above the report, with their fixes.
      ...failures
        .filter((group) => group.state !== 'held' || group.host)
        .map((group) => this.drawGroup(group)),
      ...hints.map((text) => element('div', 'jc-hint', text)),
      element('div', 'jc-plots', ...plots),
      ...this.drawRequests(report),
    ];
  }

  private drawGroup({ state, cause, message, count, jobs, host }: Group): HTMLElement {
    return element(
      'div',
      `jc-cause jc-${state}`,
      jobLinks(count, jobs, this.navigation),
      element('div', '', cause, ...(message ? [': ', element('code', '', message)] : [])),
      ...(host ? [element('strong', '', host.summary)] : []),
    );
  }

  private drawReruns(report: Report): HTMLElement {
    const { to_rerun, reruns, rerun_of } = report;
    const links = (text: string, ids: string[]): (HTMLElement | string)[] =>
      ids.length
        ? [
            text,
            ...ids.map((id) => button(shortId(id), () => this.navigation.openBatch(id), 'jc-link')),
          ]
        : [];
    const label = `Rerun ${countOf(to_rerun, 'job')}…`;
    return element(
      'div',
      'jc-toolbar',
      ...(to_rerun ? [button(label, () => this.rerun(report), 'jc-primary')] : []),
      ...links('Earlier reruns:', reruns),
      ...links('It repeats jobs of batch', rerun_of ? [rerun_of] : []),
    );
  }

  private drawRequests({ usage, chosen }: Report): HTMLElement[] {
    const { api } = this.store;
    const route = `${this.route}/requests`;
    const listed = (value: (each: Usage) => string | null | undefined): string =>
      usage
        .filter(value)
        .map((each) => `${value(each)} of ${each.title.toLowerCase()}`)
        .join(' and ');
    const line = (text: string, label: string, work: () => Promise<unknown>): HTMLElement[] => [
      element(
        'div',
        'jc-sentence jc-requests',
        element('span', '', text),
        button(label, () => this.attempt(work)),
      ),
    ];
    const where = 'Reruns, and later submits of this program from this folder,';
    if (usage.some(({ key, better }) => better && better !== chosen[key])) {
      const text = `A better request is ${listed((each) => each.better)}. ${where} can use it.`;
      return line(text, 'Use it next time', () => api.put(route, {}));
    }
    const text = `${where} get ${listed((each) => chosen[each.key])}.`;
    return Object.keys(chosen).length ? line(text, 'Undo', () => api.delete(route)) : [];
  }

  private async rerun({ to_rerun, chosen }: Report): Promise<void> {
    const { api } = this.store;
    const changes = await askBeforeRerun(api, to_rerun, chosen);
    if (changes) {
      await this.attempt(async () => {
        const request = api.post<Rerun>(`${this.route}/rerun`, { changes });
        const { jobs, warnings } = await showingWaits(api, request);
        warnings.forEach((text) => Notification.info(text, { autoClose: 10_000 }));
        this.store.refresh();
        this.navigation.openBatch(jobs.at(-1)!.replace(/\.\d+$/, ''));
      });
    }
  }

  private async attempt(work: () => Promise<unknown>): Promise<void> {
    showProblems(this.refusal, []);
    await work().catch((error: Problem) => showProblems(this.refusal, [error]));
    this.load();
  }
}
