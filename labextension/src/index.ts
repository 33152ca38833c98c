import type { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ILayoutRestorer } from '@jupyterlab/application';
import type { MainAreaWidget } from '@jupyterlab/apputils';
import { ICommandPalette, WidgetTracker } from '@jupyterlab/apputils';
import { IEditorLanguageRegistry } from '@jupyterlab/codemirror';
import { IDefaultFileBrowser } from '@jupyterlab/filebrowser';
import { ILauncher } from '@jupyterlab/launcher';
import { INotebookTracker, NotebookActions } from '@jupyterlab/notebook';
import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { IStatusBar } from '@jupyterlab/statusbar';
import { CommandToolbarButton, Toolbar } from '@jupyterlab/ui-components';
import { Panel, Widget } from '@lumino/widgets';

import { Api } from './panel/api';
import { addCommands, COMMANDS, SIDEBAR } from './panel/commands';
import { addEditorCheck } from './panel/editor-check';
import { condorIcon } from './panel/icon';
import { addKernelDialog, NEW_KERNEL } from './panel/kernel-dialog';
import { KernelList } from './panel/kernel-list';
import { notifyOfKernels } from './panel/kernel-notifications';
import { KernelStatus } from './panel/kernel-status';
import { Kernels } from './panel/kernels';
import { addSubmitFiles } from './panel/language';
import { RUN_NOTEBOOK } from './panel/notebook-job';
import { notifyOfBatches } from './panel/notifications';
import { Sidebar } from './panel/sidebar';
import { Store } from './panel/store';
import { element } from './shared/dom';
import { coalesced } from './shared/scheduling';

const ID = 'jupyter-condor:plugin';

function withToolbar(app: JupyterFrontEnd, sidebar: Sidebar): Panel {
  const toolbar = new Toolbar();
  toolbar.addItem('title', new Widget({ node: element('h2', 'jc-heading', 'HTCondor') }));
  toolbar.addItem('spacer', Toolbar.createSpacerItem());
  for (const id of [COMMANDS.form, COMMANDS.jobs, COMMANDS.refresh]) {
    toolbar.addItem(id, new CommandToolbarButton({ commands: app.commands, id, label: '' }));
  }
  const panel = new Panel();
  panel.id = SIDEBAR;
  Object.assign(panel.title, { icon: condorIcon, caption: 'HTCondor' });
  panel.addWidget(toolbar);
  panel.addWidget(sidebar);
  return panel;
}

function activate(
  app: JupyterFrontEnd,
  restorer: ILayoutRestorer | null,
  palette: ICommandPalette | null,
  registry: ISettingRegistry | null,
  notebooks: INotebookTracker | null,
  browser: IDefaultFileBrowser | null,
  languages: IEditorLanguageRegistry | null,
  launcher: ILauncher | null,
  statusBar: IStatusBar | null,
): void {
  const store = new Store(new Api(app.serviceManager.serverSettings));
  const pages = new WidgetTracker<MainAreaWidget>({ namespace: 'jupyter-condor' });
  const navigation = addCommands(app, store, { pages, notebooks, browser });
  const kernels = new Kernels(store.api, app.serviceManager);
  const sidebar = new Sidebar(store, navigation, new KernelList(app, kernels, navigation));
  addKernelDialog(app, store, browser, launcher);
  notifyOfKernels(kernels, () => app.shell.activateById(SIDEBAR));
  if (notebooks) {
    const item = new KernelStatus(kernels, notebooks, () => app.shell.activateById(SIDEBAR));
    statusBar?.registerStatusItem(ID, { item, align: 'left', rank: 2 });
  }
  // The file browser would show what a cell has returned from its slot only at its next poll.
  const showNewFiles = coalesced(async () => browser?.model.refresh(), 500);
  // A kernel's first cell can end before we have heard of its slot.
  NotebookActions.executed.connect(
    () => kernels.rows.some(({ slot }) => !slot || slot.copied) && showNewFiles(),
  );
  const panel = withToolbar(app, sidebar);
  app.shell.add(panel, 'left', { rank: 250 });
  restorer?.add(panel, SIDEBAR);
  void restorer?.restore(pages, {
    command: COMMANDS.open,
    args: (page) => ({ page: page.title.caption }),
    name: (page) => page.title.caption,
  });
  for (const command of [
    COMMANDS.form,
    COMMANDS.jobs,
    COMMANDS.refresh,
    COMMANDS.sidebar,
    COMMANDS.start,
    COMMANDS.doctor,
    COMMANDS.environment,
    COMMANDS.signIn,
    COMMANDS.connect,
    COMMANDS.disconnect,
    NEW_KERNEL,
    RUN_NOTEBOOK,
  ]) {
    palette?.addItem({ command, category: 'HTCondor' });
  }
  addSubmitFiles(app, languages);
  addEditorCheck(app, store.api);

  let notify = false;
  notifyOfBatches(store, navigation, () => notify);
  void registry?.load(ID).then((settings) => {
    const apply = (): void => {
      notify = settings.get('notify').composite as boolean;
      sidebar.finishedShown = settings.get('finishedBatches').composite as number;
      store.subscribe(settings, notify);
    };
    settings.changed.connect(apply);
    apply();
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: ID,
  description: 'Submit and watch HTCondor jobs.',
  autoStart: true,
  optional: [
    ILayoutRestorer,
    ICommandPalette,
    ISettingRegistry,
    INotebookTracker,
    IDefaultFileBrowser,
    IEditorLanguageRegistry,
    ILauncher,
    IStatusBar,
  ],
  activate,
};

export default plugin;
