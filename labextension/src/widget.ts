/** The notebook widget. It talks to its kernel, as other front ends have no REST to call. */

import type { Page } from './model';
import { JobTable } from './table';

interface Model {
  get(name: 'page'): Page;
  set(name: 'window', value: [number, number]): void;
  save_changes(): void;
  on(event: string, listener: () => void): void;
  off(event: string, listener: () => void): void;
}

function render({ model, el }: { model: Model; el: HTMLElement }): () => void {
  const table = new JobTable((offset, limit) => {
    model.set('window', [offset, limit]);
    model.save_changes();
  });
  const show = (): void => table.show(model.get('page'));
  el.classList.add('jc-widget');
  el.append(table.node);
  model.on('change:page', show);
  show();
  return () => model.off('change:page', show);
}

export default { render };
