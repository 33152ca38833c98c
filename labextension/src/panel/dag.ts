/** A DAG's graph, on the page of the job that manages it. */

import { button, element, redraw, section, showProblems } from '../shared/dom';
import { graph } from '../shared/graph';
import type { Problem } from '../shared/model';
import type { Api } from './api';
import { routeOf } from './api';
import type { Navigation } from './view';

interface Dag {
  summary: string;
  rescue: string | null;
  superseded_by: string | null;
  svg: string;
  nodes: { name: string; state: string; job: string | null; detail: string }[];
}

export class DagSection {
  private readonly banners = element('div', '');
  private readonly body = element('div', '');
  readonly node = section('DAG', this.banners, this.body);

  constructor(
    private readonly api: Api,
    private readonly navigation: Navigation,
    private readonly jobId: string,
  ) {
    this.node.hidden = true;
  }

  async load(): Promise<void> {
    this.node.hidden = false;
    try {
      const dag = await this.api.get<Dag>(`${routeOf('jobs', this.jobId)}/dag`);
      redraw(this.body, [dag.svg, dag.rescue, dag.superseded_by], () => this.draw(dag));
    } catch (error) {
      showProblems(this.banners, [error as Problem]);
    }
  }

  private draw({ summary, rescue, superseded_by, svg, nodes }: Dag): HTMLElement[] {
    const failed = nodes
      .filter(({ state, job }) => state === 'failed' && job)
      .slice(0, 8)
      .map(({ name, job }) =>
        button(`Show the stderr of ${name}`, () => this.navigation.openJob(job!), 'jc-link'),
      );
    const resume = (): Promise<void> =>
      this.api.post<{ jobs: string[] }>(`${routeOf('jobs', this.jobId)}/dag`, {}).then(
        ({ jobs }) => this.navigation.openJob(jobs[0]!),
        (error: Problem) => showProblems(this.banners, [error]),
      );
    const actions = rescue ? [button('Resume', resume, 'jc-primary')] : [];
    if (superseded_by) {
      actions.push(button('Show the latest run', () => this.navigation.openJob(superseded_by)));
    }
    const details = nodes
      .filter(({ detail }) => detail)
      .slice(0, 8)
      .map(({ name, detail }) =>
        element('div', 'jc-hint', element('strong', '', `${name}: `), detail),
      );
    return [
      element('div', 'jc-toolbar', summary, ...failed, ...actions),
      ...details,
      graph(svg, 'job', (job) => this.navigation.openJob(job)),
    ];
  }
}
