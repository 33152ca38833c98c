/** The commands, and the pages that they open. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { WidgetTracker } from '@jupyterlab/apputils';
import { Clipboard, MainAreaWidget, Notification } from '@jupyterlab/apputils';
import type { FileBrowser } from '@jupyterlab/filebrowser';
import type { INotebookTracker } from '@jupyterlab/notebook';
import { addIcon, refreshIcon, tableRowsIcon } from '@jupyterlab/ui-components';
import type { Widget } from '@lumino/widgets';

import { countOf, shortId } from '../shared/format';
import { BatchPage } from './batch';
import { DoctorPage } from './doctor';
import { EnvironmentPage } from './environment';
import { FormPage } from './form';
import { condorIcon } from './icon';
import { JobPage } from './job';
import { addNotebookJobs } from './notebook-job';
import { QueuePage } from './queue';
import { RunPage } from './run';
import type { Store } from './store';
import { saveEdits } from './submit';
import { submitFile } from './submit-file';
import type { Navigation } from './view';
import { showFailure } from './view';

const RUN = 'run ';
const SINGLE_PAGES = ['jobs', 'form', 'doctor', 'environment'];
const MAX_PAGES = 3; // For jobs, batches and runs. More tabs would be too narrow to read.
export const SIDEBAR = 'jupyter-condor-sidebar';
export const COMMANDS = {
  open: 'jupyter-condor:open',
  jobs: 'jupyter-condor:jobs',
  form: 'jupyter-condor:submit-form',
  file: 'jupyter-condor:submit-file',
  refresh: 'jupyter-condor:refresh',
  sidebar: 'jupyter-condor:show-sidebar',
  start: 'jupyter-condor:start-pool',
  doctor: 'jupyter-condor:doctor',
  environment: 'jupyter-condor:environment',
  signIn: 'jupyter-condor:sign-in',
  connect: 'jupyter-condor:connect',
  disconnect: 'jupyter-condor:disconnect',
};

export interface LabServices {
  pages: WidgetTracker<MainAreaWidget>;
  notebooks: INotebookTracker | null;
  browser: FileBrowser | null;
}

/** A page is named "jobs", "form", "doctor", "environment", "run NAME", or by an id. */
export function addCommands(
  app: JupyterFrontEnd,
  store: Store,
  { pages, notebooks, browser }: LabServices,
): Navigation {
  const { commands, shell } = app;
  const open = (page: string): void => void commands.execute(COMMANDS.open, { page });
  const navigation: Navigation = {
    openJob: open,
    openBatch: open,
    openForm: () => open('form'),
    openRun: (name) => open(RUN + name),
    openFile: (path) => void commands.execute('docmanager:open', { path }),
  };

  const submitted = (jobs: string[]): void => {
    store.refresh();
    open(jobs.length === 1 ? jobs[0]! : jobs[0]!.replace(/\.\d+$/, ''));
  };
  const insertCode = (source: string): void => {
    const panel = notebooks?.currentWidget;
    if (panel?.model) {
      const at = panel.content.activeCellIndex + 1;
      panel.model.sharedModel.insertCell(at, {
        cell_type: 'code',
        source,
        metadata: { trusted: true },
      });
      panel.content.activeCellIndex = at;
      shell.activateById(panel.id);
    } else {
      Clipboard.copyToSystem(source);
      Notification.info('No notebook is open, so the code was copied to the clipboard.', {
        autoClose: 5000,
      });
    }
  };
  const create = (page: string): [string, Widget] => {
    if (page === 'jobs') {
      return ['HTCondor jobs', new QueuePage(store, navigation)];
    } else if (page === 'doctor') {
      return ['HTCondor checks', new DoctorPage(store.api)];
    } else if (page === 'environment') {
      return ['HTCondor environment', new EnvironmentPage(store.api)];
    } else if (page.startsWith(RUN)) {
      const name = page.slice(RUN.length);
      return [`Run ${name}`, new RunPage(store, navigation, name)];
    } else if (page === 'form') {
      return [
        'Submit to HTCondor',
        new FormPage(
          store,
          { submitted, insertCode, saveEdits: (folder) => saveEdits(app, store.api, folder) },
          browser?.model.path ?? '',
        ),
      ];
    }
    return /\.\d+$/.test(page)
      ? [`Job ${shortId(page)}`, new JobPage(store, navigation, page)]
      : [`Batch ${shortId(page)}`, new BatchPage(store, navigation, page)];
  };

  let recent: MainAreaWidget[] = [];
  const closeOldPages = (opened: MainAreaWidget): void => {
    if (!SINGLE_PAGES.includes(opened.title.caption)) {
      recent = [opened, ...recent.filter((each) => each !== opened && !each.isDisposed)];
      // A page that is still visible was placed beside the others on purpose.
      recent.slice(MAX_PAGES).forEach((each) => each.isVisible || each.dispose());
    }
  };

  commands.addCommand(COMMANDS.open, {
    label: 'Open an HTCondor Page',
    execute: async (args) => {
      const page = args.page as string;
      let widget = pages.find((each) => each.title.caption === page);
      if (!widget) {
        const [label, content] = create(page);
        widget = new MainAreaWidget({ content });
        widget.toolbar.hide();
        Object.assign(widget.title, { label, caption: page, icon: condorIcon });
        // Notebook 7's main area holds only its document.
        shell.add(widget, app.name === 'Jupyter Notebook' ? 'right' : 'main');
        await pages.add(widget);
      }
      shell.activateById(widget.id);
      closeOldPages(widget);
    },
  });
  commands.addCommand(COMMANDS.jobs, {
    label: 'Show the Job Table',
    caption: 'Show the job table',
    icon: tableRowsIcon,
    execute: () => open('jobs'),
  });
  commands.addCommand(COMMANDS.form, {
    label: 'Submit a Job…',
    caption: 'Submit a job',
    icon: addIcon,
    execute: () => open('form'),
  });
  commands.addCommand(COMMANDS.refresh, {
    label: 'Refresh Jobs',
    caption: 'Refresh the jobs now',
    icon: refreshIcon,
    execute: () => store.refresh(true),
  });
  commands.addCommand(COMMANDS.sidebar, {
    label: 'Show the HTCondor Sidebar',
    execute: () => shell.activateById(SIDEBAR),
  });
  commands.addCommand(COMMANDS.start, {
    label: 'Start the Personal Pool',
    isEnabled: () => store.status?.personal?.running === false,
    execute: async () => {
      shell.activateById(SIDEBAR);
      await store.api.post('pool', {}).catch((error) => showFailure('start the pool', error));
      store.refresh();
    },
  });
  commands.addCommand(COMMANDS.doctor, { label: 'Check the Pool', execute: () => open('doctor') });
  commands.addCommand(COMMANDS.environment, {
    label: 'Show the Environment That Is Sent',
    execute: () => open('environment'),
  });
  commands.addCommand(COMMANDS.signIn, {
    label: 'Sign in to Kerberos…',
    isVisible: () => store.ticket.offered,
    execute: () => store.ticket.signIn(),
  });
  commands.addCommand(COMMANDS.connect, {
    label: 'Connect to an Access Point…',
    execute: () => {
      shell.activateById(SIDEBAR);
      return store.login.connect();
    },
  });
  commands.addCommand(COMMANDS.disconnect, {
    label: 'Disconnect from the Access Point…',
    isVisible: () => store.login.hasHost,
    execute: () => store.login.disconnect(),
  });
  commands.addCommand(COMMANDS.file, {
    label: 'Submit to HTCondor',
    icon: condorIcon,
    execute: async () => {
      for (const { path, name } of [...(browser?.selectedItems() ?? [])]) {
        try {
          const jobs = await submitFile(app, store.api, path);
          if (!jobs) {
            return;
          }
          Notification.info(`Submitted ${countOf(jobs.length, 'job')} from ${name}`, {
            autoClose: 4000,
          });
          submitted(jobs);
        } catch (error) {
          await showFailure(`submit ${name}`, error);
        }
      }
    },
  });
  addNotebookJobs(app, store, notebooks, submitted);
  return navigation;
}
