/** The notebook widgets. They talk to their kernel, because other front ends cannot call our REST API. */

import { ActionBar } from './shared/actions';
import type { Rerun } from './shared/changes';
import { askBeforeRerun } from './shared/changes';
import { button, element, redraw, section, showProblems } from './shared/dom';
import { explanationBox } from './shared/explanation';
import { countOf, shortId } from './shared/format';
import { KERNEL_GONE } from './shared/kernel-gone';
import type {
  Backend,
  Explanation,
  Health,
  Page,
  Problem,
  Progress,
  Query,
  Slot,
} from './shared/model';
import { Failure } from './shared/model';
import { OutputView } from './shared/output';
import type { PipelineStatus } from './shared/pipeline';
import { mostUrgent, PipelineGraph } from './shared/pipeline';
import { freeLines, scheddLines } from './shared/pool';
import type { RunStatus } from './shared/run';
import { RunCard } from './shared/run';
import { bar, legend } from './shared/states';
import { JobTable } from './shared/table';

interface Traits {
  kind: 'jobs' | 'pool' | 'run' | 'pipeline';
  run: RunStatus;
  pipeline: PipelineStatus;
  views: number;
  query: Query;
  page: Page & {
    progress: Progress;
    explanation: Explanation | null;
    alike: string[];
    to_rerun: number;
  };
  state: { schedds: Health[]; slots: Slot[]; problems: Problem[] };
}

interface Reply {
  request: string;
  result: never;
  error?: Problem;
}

interface Model {
  get<K extends keyof Traits>(name: K): Traits[K];
  set<K extends keyof Traits>(name: K, value: Traits[K]): void;
  save_changes(): void;
  send(message: object): void;
  on(event: string, listener: (reply: Reply) => void): void;
  off(event: string, listener: (reply: Reply) => void): void;
}

function call<T>(model: Model, name: string, given: object): Promise<T> {
  const request = String(Math.random());
  return new Promise((resolve, reject) => {
    const onReply = ({ request: answered, result, error }: Reply): void => {
      if (answered === request) {
        model.off('msg:custom', onReply);
        return error ? reject(new Failure(error.code, error.message, error.hint)) : resolve(result);
      }
    };
    model.on('msg:custom', onReply);
    model.send({ request, name, given });
  });
}

function commBackend(model: Model, root: HTMLElement): Backend {
  return {
    act: (action, ids, options) => call(model, action, { ids, options }),
    explain: (id) => call(model, 'explain', { ids: [id] }),
    output: (id, stream, offset) => call(model, 'output', { ids: [id], stream, offset }),
    confirm: (title, body, accept, danger) =>
      new Promise((resolve) => {
        const dialog = element('dialog', 'jc-modal', element('h3', '', title), body);
        const yes = button(accept, () => dialog.close('yes'), danger ? 'jc-danger' : 'jc-primary');
        dialog.append(
          element(
            'div',
            'jc-toolbar',
            button('Cancel', () => dialog.close()),
            yes,
          ),
        );
        dialog.addEventListener('close', () => {
          dialog.remove();
          resolve(dialog.returnValue === 'yes');
        });
        root.appendChild(dialog).showModal();
      }),
  };
}

function renderJobs(model: Model, root: HTMLElement): () => void {
  const backend = commBackend(model, root);
  const box = (): HTMLElement => element('div', '');
  const [progress, problem, opened, why] = [box(), box(), box(), box()];
  let shown: { id: string; status: string; output: OutputView } | undefined;

  const explainShown = (): void => {
    const id = shown!.id;
    backend.explain(id).then(
      (found) =>
        id === shown?.id && redraw(why, found, () => [explanationBox(found, backend, actions)]),
      (error: Problem) => showProblems(why, [error]),
    );
  };
  const close = (): void => {
    shown?.output.dispose();
    shown = undefined;
    opened.replaceChildren();
  };
  const table = new JobTable({
    query: (query) => {
      model.set('query', query);
      model.save_changes();
    },
    ids: (query) => call(model, 'ids', query),
    open: ({ id, status }) => {
      close();
      shown = { id, status, output: new OutputView(backend, id) };
      redraw(why, id, () => [
        element('div', 'jc-hint', 'Waiting for the kernel. It answers when no cell is running…'),
      ]);
      opened.append(
        element(
          'div',
          'jc-toolbar',
          element('strong', '', `Job ${shortId(id)}`),
          button('Close', close),
        ),
        why,
        shown.output.node,
      );
      explainShown();
    },
  });
  // With nothing selected, the buttons are for all the jobs that the filter shows.
  const actions: ActionBar = new ActionBar(backend, {
    describe: () => {
      const count = table.selected.size || model.get('page').total;
      return count ? countOf(count, 'job') : '';
    },
    ids: () =>
      table.selected.size
        ? table.chosen()
        : call(model, 'ids', { ...table.query, offset: 0, limit: 1e9 }),
    changed: () => shown && explainShown(),
  });
  table.onSelection = () => actions.update();
  const rerunNotes = box();
  const rerun = button('Rerun…', async () => {
    const changes = await askBeforeRerun(backend, model.get('page').to_rerun);
    if (changes) {
      const notes = await call<Rerun>(model, 'rerun', { changes }).then(
        ({ jobs, warnings }): Problem[] => {
          const batches = new Set(jobs.map((id) => JSON.stringify(id.replace(/\.\d+$/, ''))));
          const message = `To follow the new jobs, run: jc.Pool().select(${[...batches].join(', ')})`;
          return [{ code: '', message, hint: warnings.join(' '), error: false }];
        },
        (error: Problem) => [error],
      );
      showProblems(rerunNotes, notes);
    }
  });
  rerun.title = 'Submit the jobs that failed or were removed again';
  table.toolbar.append(actions.buttons, rerun);

  const show = (): void => {
    const page = model.get('page');
    const { counts, text, total } = page.progress;
    redraw(progress, page.progress, () =>
      total
        ? [
            element('div', 'jc-line', legend(counts), element('span', 'jc-progress', text)),
            bar(counts),
          ]
        : [],
    );
    redraw(problem, [page.explanation, page.alike], () =>
      page.explanation ? [explanationBox(page.explanation, backend, actions, page.alike)] : [],
    );
    table.show(page);
    rerun.style.display = page.to_rerun ? '' : 'none';
    const now = page.jobs.find((job) => job.id === shown?.id);
    if (shown && now && now.status !== shown.status) {
      shown.status = now.status;
      explainShown();
    }
  };
  root.append(progress, problem, table.node, actions.feedback, rerunNotes, opened);
  model.on('change:page', show);
  show();
  return () => {
    close();
    model.off('change:page', show);
  };
}

function renderPool(model: Model, root: HTMLElement): () => void {
  const [banners, lists] = [element('div', ''), element('div', 'jc-columns')];
  const show = (): void => {
    const { schedds, slots, problems } = model.get('state');
    showProblems(banners, problems);
    lists.replaceChildren(
      section('Schedds', ...scheddLines(schedds)),
      section('Free resources', ...freeLines(slots)),
    );
  };
  root.append(banners, lists);
  model.on('change:state', show);
  show();
  return () => model.off('change:state', show);
}

/** `run` names the step, in the view of a pipeline. */
function runCard(model: Model, root: HTMLElement, run?: string): RunCard {
  return new RunCard(
    {
      confirm: (...given) => commBackend(model, root).confirm(...given),
      cancel: () => call(model, 'cancel', { run }),
      output: (index) => call(model, 'output', { run, index }),
      retry: (request) => call(model, 'retry', { run, ...request }),
    },
    true,
  );
}

function renderPipeline(model: Model, root: HTMLElement): () => void {
  let chosen: string | undefined;
  let shown: { name: string; card: RunCard } | undefined;
  const step = element('div', '');
  const graph = new PipelineGraph((name) => {
    chosen = name;
    show();
  });
  const show = (): void => {
    const pipeline = model.get('pipeline');
    const run = pipeline.steps.find(({ run }) => run.name === chosen)?.run ?? mostUrgent(pipeline);
    graph.show(pipeline, run?.name);
    if (run?.name !== shown?.name) {
      shown = run && { name: run.name, card: runCard(model, root, run.name) };
      step.replaceChildren(...(shown ? [shown.card.node] : []));
    }
    return run && shown?.card.show(run);
  };
  root.append(graph.node, step);
  model.on('change:pipeline', show);
  show();
  return () => model.off('change:pipeline', show);
}

function renderRun(model: Model, root: HTMLElement): () => void {
  const card = runCard(model, root);
  const show = (): void => card.show(model.get('run'));
  root.append(card.node);
  model.on('change:run', show);
  show();
  return () => model.off('change:run', show);
}

// anywidget calls this once for each model, so the count is of that model's views on this page.
export default () => {
  let views = 0;
  return {
    render({ model, el }: { model: Model; el: HTMLElement }): () => void {
      const count = (change: number): void => {
        model.set('views', (views += change));
        model.save_changes();
      };
      el.classList.add('jc-view', 'jc-widget');
      el.dataset.lmSuppressShortcuts = 'true';
      const render = {
        jobs: renderJobs,
        pool: renderPool,
        run: renderRun,
        pipeline: renderPipeline,
      };
      const stop = render[model.get('kind')](model, el);
      let connected = true;
      // Once the class is removed, the CSS shows the saved snapshot instead.
      const disconnect = (): void => {
        if (connected) {
          connected = false;
          stop();
          el.classList.remove('jc-widget');
          const message =
            'The kernel of this view has stopped. Run the cell again to get a new view.';
          el.replaceChildren(element('p', 'jc-hint', message));
        }
      };
      el.addEventListener(KERNEL_GONE, disconnect);
      count(1);
      model.send({ name: 'opened' });
      return () => {
        if (connected) {
          stop();
          count(-1);
        }
      };
    },
  };
};
