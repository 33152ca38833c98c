/** The toolbar button that runs a whole notebook as a job. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import { Notification } from '@jupyterlab/apputils';
import type { ICellModel } from '@jupyterlab/cells';
import { PathExt } from '@jupyterlab/coreutils';
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { element, input, labelled, showProblems } from '../shared/dom';
import { listed } from '../shared/format';
import type { Problem } from '../shared/model';
import type { Api } from './api';
import { condorIcon } from './icon';
import { findDefaultsCell, parseParameters } from './parameters';
import { syncSavedViews } from './saved-views';
import type { Store } from './store';
import { saveEdits, submit } from './submit';

export const RUN_NOTEBOOK = 'jupyter-condor:run-notebook';

function tagsOf(cell: ICellModel): string[] {
  return (cell.getMetadata('tags') as string[] | undefined) ?? [];
}

/** Asks which cell has the default values, if none is tagged. Returns false for Cancel. */
async function tagParametersCell(
  api: Api,
  panel: NotebookPanel,
  names: string[],
): Promise<boolean> {
  const cells = [...(panel.model?.cells ?? [])].filter(({ type }) => type === 'code');
  if (cells.some((cell) => tagsOf(cell).includes('parameters'))) {
    return true;
  }
  const sources = cells.map((cell) => cell.sharedModel.getSource());
  const choice = element(
    'select',
    'jc-input',
    new Option('No cell: set the values before the first cell'),
  );
  sources.forEach((source, at) => {
    const start = source
      .trim()
      .replace(/\s*\n\s*/g, '; ')
      .slice(0, 50);
    choice.add(new Option(`Cell ${at + 1}: ${start}`));
  });
  choice.selectedIndex = findDefaultsCell(sources, names) + 1;
  const message =
    'Your values are set right after the cell that has the tag "parameters", so that they replace its defaults. No cell has that tag yet.';
  const body = element(
    'div',
    'jc-dialog jc-view',
    element('p', '', message),
    labelled('Cell to tag', choice),
  );
  const accepted = await api.confirm('Which cell has the default values?', body, 'Submit', false);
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
    const files = input('Files to send', 'data/, config.json, *.csv');
    const [cpus, memory, time] = [input('CPUs', '1'), input('Memory', '1GB'), input('Time', '3h')];
    const banners = element('div', '');
    const body = element(
      'div',
      'jc-dialog jc-view',
      banners,
      element('p', '', 'The job runs every cell, and returns a copy with the outputs.'),
      labelled('Parameters, one on each line', parameters),
      labelled('File of parameter sets (optional)', table),
      element(
        'div',
        'jc-hint',
        'This is a CSV file with a column for each parameter and a row for each job.',
      ),
      labelled('Files to send (optional)', files),
      element(
        'div',
        'jc-hint',
        'They go to nodes that do not share this folder. What the notebook writes comes back.',
      ),
      element(
        'div',
        'jc-toolbar',
        labelled('CPUs', cpus),
        labelled('Memory', memory),
        labelled('Time', time),
      ),
    );
    const [folder, file] = [PathExt.dirname(context.path), PathExt.basename(context.path)];
    // After an error the dialog opens again, with everything that was typed.
    while (await store.api.confirm(`Run ${file} as a job`, body, 'Submit', false)) {
      try {
        const variables = parseParameters(parameters.value);
        const [names, items] = [Object.keys(variables), table.value.trim() || undefined];
        if (
          (items || names.length) &&
          !(await tagParametersCell(store.api, panel, items ? [] : names))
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
          files: listed(files.value),
          time: time.value.trim() || undefined,
          append: Object.fromEntries(keys.filter(([, value]) => value.trim())),
        });
        const first = PathExt.basename(outputs[0]!);
        const more = outputs.length > 1 ? ` and ${outputs.length - 1} more` : '';
        Notification.info(`${file} will be returned as ${first}${more}`, { autoClose: 8000 });
        return submitted(jobs);
      } catch (error) {
        showProblems(banners, [error as Problem]);
      }
    }
  };
  notebooks?.widgetAdded.connect((_, panel) => syncSavedViews(panel));
  app.commands.addCommand(RUN_NOTEBOOK, {
    label: 'Run Notebook as a Job…',
    caption: 'Run this notebook as an HTCondor job',
    icon: condorIcon,
    isEnabled: () => !!notebooks?.currentWidget,
    execute: () => notebooks?.currentWidget && run(notebooks.currentWidget),
  });
}
