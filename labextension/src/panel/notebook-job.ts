/** The toolbar button that runs a whole notebook as a job. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import { Notification } from '@jupyterlab/apputils';
import type { ICellModel } from '@jupyterlab/cells';
import { PathExt } from '@jupyterlab/coreutils';
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { element, input, labelled, showProblems } from '../shared/dom';
import type { Problem } from '../shared/model';
import { Failure } from '../shared/model';
import type { Api } from './api';
import { condorIcon } from './icon';
import { keepViewsTrue } from './saved-views';
import type { Store } from './store';
import { saveEdits, submit } from './submit';

export const RUN_NOTEBOOK = 'jupyter-condor:run-notebook';

function parametersIn(text: string): Record<string, string> {
  const lines = text.split('\n').filter((line) => line.trim());
  return Object.fromEntries(
    lines.map((line) => {
      const [, name, value] = /^\s*([^=]+?)\s*=\s*(.*?)\s*$/.exec(line) ?? [];
      if (!name) {
        throw new Failure('invalid_input', `"${line}" sets nothing.`, 'Write it like: rate = 0.5');
      }
      return [name, value!];
    }),
  );
}

function tagsOf(cell: ICellModel): string[] {
  return (cell.getMetadata('tags') as string[] | undefined) ?? [];
}

/** Asks which cell has the default values, if none is tagged. Gives false for Cancel. */
async function placeParameters(api: Api, panel: NotebookPanel, names: string[]): Promise<boolean> {
  const cells = [...(panel.model?.cells ?? [])].filter(({ type }) => type === 'code');
  if (cells.some((cell) => tagsOf(cell).includes('parameters'))) {
    return true;
  }
  const sources = cells.map((cell) => cell.sharedModel.getSource());
  const setsOne = (source: string): boolean =>
    [...source.matchAll(/^(\w+)\s*(:[^=\n]+)?=(?!=)/gm)].some(
      ([, name]) => !names.length || names.includes(name!),
    );
  const choice = element('select', 'jc-input', new Option('None: set them before the first cell'));
  sources.forEach((source, at) => {
    const start = source
      .trim()
      .replace(/\s*\n\s*/g, '; ')
      .slice(0, 50);
    choice.add(new Option(`Cell ${at + 1}: ${start}`));
  });
  choice.selectedIndex = sources.findIndex(setsOne) + 1;
  const words =
    'Your values are set right after the cell that has the tag "parameters", so that they replace its defaults. No cell has that tag yet.';
  const body = element(
    'div',
    'jc-dialog jc-view',
    element('p', '', words),
    labelled('Cell to tag', choice),
  );
  const accepted = await api.ask('Which cell has the default values?', body, 'Submit', false);
  const chosen = cells[choice.selectedIndex - 1];
  if (accepted && chosen) {
    chosen.setMetadata('tags', [...tagsOf(chosen), 'parameters']);
  }
  return accepted;
}

export function addNotebookJobs(
  app: JupyterFrontEnd,
  store: Store,
  notebooks: INotebookTracker | null,
  submitted: (jobs: string[]) => void,
): void {
  const run = async (panel: NotebookPanel): Promise<void> => {
    const { context } = panel;
    const parameters = element('textarea', 'jc-input');
    Object.assign(parameters, { rows: 2, placeholder: 'rate = 0.5', spellcheck: false });
    const table = input('File of parameter sets', 'sets.csv');
    const [cpus, memory] = [input('CPUs', '1'), input('Memory', '1GB')];
    const banners = element('div', '');
    const body = element(
      'div',
      'jc-dialog jc-view',
      banners,
      element('p', '', 'The job runs every cell, and returns a copy with the outputs.'),
      labelled('Parameters, one to a line', parameters),
      labelled('File of parameter sets (optional)', table),
      element(
        'div',
        'jc-hint',
        'A CSV file with a column for each parameter and a row for each job.',
      ),
      element('div', 'jc-toolbar', labelled('CPUs', cpus), labelled('Memory', memory)),
    );
    const [folder, file] = [PathExt.dirname(context.path), PathExt.basename(context.path)];
    // After a refusal the dialog comes back with all that was typed.
    while (await store.api.ask(`Run ${file} as a job`, body, 'Submit', false)) {
      try {
        const variables = parametersIn(parameters.value);
        const [names, items] = [Object.keys(variables), table.value.trim() || undefined];
        if (
          (items || names.length) &&
          !(await placeParameters(store.api, panel, items ? [] : names))
        ) {
          continue;
        }
        if (!(await saveEdits(app, store.api, folder))) {
          continue;
        }
        await context.save();
        const keys = Object.entries({ request_cpus: cpus.value, request_memory: memory.value });
        const { jobs, outputs = [] } = await submit(store.api, {
          file,
          cwd: folder,
          variables,
          items,
          append: Object.fromEntries(keys.filter(([, value]) => value.trim())),
        });
        const first = PathExt.basename(outputs[0]!);
        const more = outputs.length > 1 ? ` and ${outputs.length - 1} more` : '';
        Notification.info(`${file} comes back as ${first}${more}`, { autoClose: 8000 });
        return submitted(jobs);
      } catch (error) {
        showProblems(banners, [error as Problem]);
      }
    }
  };
  notebooks?.widgetAdded.connect((_, panel) => keepViewsTrue(panel));
  app.commands.addCommand(RUN_NOTEBOOK, {
    label: 'Run Notebook as a Job…',
    caption: 'Run this notebook as an HTCondor job',
    icon: condorIcon,
    isEnabled: () => !!notebooks?.currentWidget,
    execute: () => notebooks?.currentWidget && run(notebooks.currentWidget),
  });
}
