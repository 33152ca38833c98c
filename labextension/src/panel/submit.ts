/** What the form, the file browser and the notebook's toolbar share. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import { Notification } from '@jupyterlab/apputils';
import type { Widget } from '@lumino/widgets';

import { element } from '../shared/dom';
import type { Problem } from '../shared/model';
import type { Api } from './api';
import { askForKey, showingWaits } from './site';

interface Submitted {
  jobs: string[];
  warnings: string[];
  outputs?: string[];
}

interface Editor extends Widget {
  context?: { path: string; model: { dirty: boolean }; save(): Promise<void> };
}

async function queue(api: Api, body: object): Promise<Submitted> {
  for (;;) {
    try {
      return await showingWaits(api, api.post<Submitted>('jobs', body));
    } catch (error) {
      const { key, message } = error as Problem;
      if (!key || !(await askForKey(api, key, message))) {
        throw error;
      }
    }
  }
}

/** Queues jobs, and shows the warnings about them that the user has not `seen` yet. */
export async function submit(api: Api, body: object, seen: Problem[] = []): Promise<Submitted> {
  const submitted = await queue(api, body);
  submitted.warnings
    .filter((warning) => !seen.some(({ message }) => warning.includes(message)))
    .forEach((warning) => Notification.warning(warning, { autoClose: 10_000 }));
  return submitted;
}

/** A job reads files from disk, so offer to save those of its folder. Returns false for Cancel. */
export async function saveEdits(app: JupyterFrontEnd, api: Api, folder: string): Promise<boolean> {
  const contexts = new Set([...app.shell.widgets('main')].map((each: Editor) => each.context));
  const unsaved = [...contexts]
    .filter((context) => !!context)
    .filter(({ path, model }) => model.dirty && !path.endsWith('.ipynb'))
    .filter(({ path }) => !folder || path.startsWith(`${folder.replace(/\/$/, '')}/`));
  if (!unsaved.length) {
    return true;
  }
  const names = unsaved.map(({ path }) => path).join(', ');
  const message = `You have unsaved changes in ${names}. Jobs use only what has been saved.`;
  const choice = await api.choose('Save before you submit?', element('div', 'jc-dialog', message), [
    'Submit without saving',
    'Save and submit',
  ]);
  if (choice === 'Save and submit') {
    await Promise.all(unsaved.map((context) => context.save()));
  }
  return !!choice;
}
