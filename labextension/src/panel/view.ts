import { showErrorMessage } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

import { coalesced, element, showProblems } from '../shared/dom';
import type { Problem } from '../shared/model';
import type { Store } from './store';

export interface Navigation {
  openJob(id: string): void;
  openBatch(id: string): void;
  openForm(): void;
  openRun(name: string): void;
  /** `path` starts from the root of the file browser. */
  openFile(path: string): void;
}

/** For a failure that has no page to show its banner on. */
export function showFailure(aim: string, error: unknown): Promise<void> {
  const { message, hint } = error as Problem;
  return showErrorMessage(`Cannot ${aim}`, `${message}\n${hint}`);
}

/** A view that follows the store, and only while it can be seen. */
export abstract class LiveView extends Widget {
  protected readonly banners = element('div', '');
  protected allUsers = false;
  private timer = 0;

  constructor(
    protected readonly store: Store,
    className: string,
  ) {
    super();
    this.addClass('jc-view');
    this.addClass(className);
    store.changed.connect(() => this.reload(), this);
  }

  protected abstract load(): Promise<void>;

  /** Also on a timer, for times that grow and for what the stream does not tell. */
  protected readonly reload = coalesced(async () => {
    clearTimeout(this.timer);
    if (this.isVisible && !document.hidden) {
      await this.load().catch((error: Problem) => showProblems(this.banners, [error]));
      this.timer = window.setTimeout(this.reload, 5000);
    }
  }, 50);

  protected onAfterAttach(): void {
    this.onAfterShow();
  }

  protected onAfterShow(): void {
    this.store.want(this, this.isVisible, this.allUsers);
    this.reload();
  }

  protected onAfterHide(): void {
    this.store.want(this, false);
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.store.want(this, false);
    super.dispose();
  }
}
