/** One run of Python work. */

import { button, element, redraw, showProblems } from '../shared/dom';
import { shortId, size } from '../shared/format';
import type { Problem } from '../shared/model';
import type { PipelineStatus } from '../shared/pipeline';
import { PipelineGraph } from '../shared/pipeline';
import type { RunStatus } from '../shared/run';
import { RunCard } from '../shared/run';
import type { Store } from './store';
import type { Navigation } from './view';
import { LiveView } from './view';

export function sizeOf(run: RunStatus): string {
  return size(Math.max(run.size / 2 ** 20, 0.1));
}

export class RunPage extends LiveView {
  private readonly route: string;
  private readonly card: RunCard;
  private readonly graph = new PipelineGraph((run) => this.navigation.openRun(run));
  private readonly facts = element('div', 'jc-toolbar');
  private readonly body = element('div', '');
  private readonly gone = element('div', '');

  constructor(
    store: Store,
    private readonly navigation: Navigation,
    private readonly name: string,
  ) {
    super(store, 'jc-page');
    const { api } = store;
    const refresh = (): void => store.refresh();
    this.route = `runs/${encodeURIComponent(name)}`;
    this.card = new RunCard({
      confirm: (...given) => api.confirm(...given),
      cancel: () => api.post(`${this.route}/cancel`, {}).then(refresh),
      output: (index) => api.get(`${this.route}/inputs/${index}/output`),
      retry: (request) => api.post(`${this.route}/retry`, request).then(refresh),
    });
    const code = element('code', '', `pool.load(${JSON.stringify(name)}).results()`);
    this.body.append(
      this.facts,
      this.graph.node,
      this.card.node,
      element('p', 'jc-hint', 'In Python: ', code),
    );
    this.node.append(element('div', 'jc-scroll', this.banners, this.gone, this.body));
  }

  protected async load(): Promise<void> {
    this.drawFacts(null);
    const run = await this.store.api.get<RunStatus>(this.route).catch((error: Problem) => {
      if (error.code !== 'not_found') {
        throw error;
      }
    });
    showProblems(this.banners, []);
    // The page keeps polling, because a new run may get this name.
    this.body.hidden = !run;
    if (run) {
      this.gone.replaceChildren();
      this.card.show(run);
      this.drawFacts(run);
      await this.drawPipeline(run);
    } else if (!this.gone.hasChildNodes()) {
      this.showGone([]);
    }
  }

  private async drawPipeline({ pipeline }: RunStatus): Promise<void> {
    this.graph.node.hidden = !pipeline;
    if (pipeline) {
      const route = `pipelines/${encodeURIComponent(pipeline)}`;
      this.graph.show(await this.store.api.get<PipelineStatus>(route), this.name);
    }
  }

  private showGone(warnings: string[]): void {
    const lines = warnings.length ? warnings : [`The run ${this.name} has been deleted.`];
    this.body.hidden = true;
    this.gone.replaceChildren(...lines.map((each) => element('p', '', each)));
  }

  /** This is also drawn before the first answer, so that an unreadable run can be deleted. */
  private drawFacts(run: RunStatus | null): void {
    if (run || !this.facts.hasChildNodes()) {
      redraw(this.facts, [run?.batches, run && sizeOf(run)], () => [
        element(
          'div',
          'jc-title',
          element('h2', '', this.name),
          element('span', 'jc-hint', run ? `${sizeOf(run)} on disk` : ''),
        ),
        ...(run?.batches ?? []).map((id) =>
          button(`Batch ${shortId(id)}`, () => this.navigation.openBatch(id), 'jc-link'),
        ),
        button('Delete…', () => this.delete(), 'jc-danger'),
      ]);
    }
  }

  private async delete(): Promise<void> {
    const { api } = this.store;
    const message = element(
      'p',
      'jc-dialog',
      "The run's jobs will be removed, and its results will be deleted.",
    );
    if (!(await api.confirm(`Delete ${this.name}?`, message, 'Delete', true))) {
      return;
    }
    try {
      const { warnings } = await api.delete<{ warnings: string[] }>(this.route);
      this.showGone(warnings);
      this.store.refresh();
    } catch (error) {
      showProblems(this.banners, [error as Problem]);
    }
  }
}
