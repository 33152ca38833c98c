/** The status bar's item: where the current notebook's kernel is, or why it waits. */

import type { INotebookTracker } from '@jupyterlab/notebook';
import { Widget } from '@lumino/widgets';

import { element } from '../shared/dom';
import type { Kernels } from './kernels';
import { detailsOf, progressOf } from './kernels';

export class KernelStatus extends Widget {
  private readonly label = element('button', 'jc-kernel-status');

  constructor(kernels: Kernels, notebooks: INotebookTracker, onClick: () => void) {
    super();
    this.node.append(this.label);
    this.label.addEventListener('click', onClick);
    const draw = (): void => {
      const id = notebooks.currentWidget?.sessionContext.session?.kernel?.id;
      const row = kernels.rows.find((each) => each.id === id);
      this.label.hidden = !row;
      if (row) {
        const warning = row.usage?.warning;
        const normal = ['queued', 'starting', 'running'].includes(row.state) && !warning;
        const line = row.summary.split('\n')[0]!.replace(`Job ${row.job_id} `, 'the kernel ');
        this.label.textContent = `HTCondor: ${progressOf(row) ?? warning ?? line}`;
        this.label.title = `${row.summary}\n${detailsOf(row)}`.trim();
        this.label.classList.toggle('jc-alarm', !normal);
      }
    };
    kernels.changed.connect(draw);
    notebooks.currentChanged.connect(draw);
    draw();
  }
}
