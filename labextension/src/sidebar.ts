import { Poll } from '@lumino/polling';
import { Widget } from '@lumino/widgets';

import type { Api, ApiError } from './api';
import { element } from './dom';
import { JobTable } from './table';

/** The user's jobs. It asks the server only while it can be seen. */
export class Sidebar extends Widget {
  private window: [number, number] = [0, 100];
  private readonly table = new JobTable((offset, limit) => {
    this.window = [offset, limit];
    void this.poll.refresh();
  });
  private readonly poll = new Poll({
    factory: () => this.refresh(),
    frequency: { interval: 2000 },
    standby: () => !this.isVisible || document.hidden,
  });

  constructor(private readonly api: Api) {
    super();
    this.addClass('jc-sidebar');
    this.node.append(element('h2', 'jc-title', 'HTCondor jobs'), this.table.node);
  }

  dispose(): void {
    this.poll.dispose();
    super.dispose();
  }

  protected onAfterShow(): void {
    void this.poll.refresh();
  }

  private async refresh(): Promise<void> {
    try {
      this.table.show(await this.api.jobs(...this.window));
    } catch (error) {
      this.table.showProblems([error as ApiError]);
    }
  }
}
