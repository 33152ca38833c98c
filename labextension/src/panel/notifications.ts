import { Notification } from '@jupyterlab/apputils';

import { countOf, shortId } from '../shared/format';
import type { Batch } from './batches';
import { BatchChanges } from './batches';
import type { Store } from './store';
import type { Navigation } from './view';

export function notifyOfBatches(
  store: Store,
  navigation: Navigation,
  enabled: () => boolean,
): void {
  const changes = new BatchChanges();
  store.changed.connect(() => {
    const changed = store.batches ? changes.update(store.batches) : [];
    if (enabled()) {
      changed.forEach((batch) => notify(batch, navigation));
    }
  });
}

function notify(changed: Batch, navigation: Navigation): void {
  const { id, name, state, counts, failed, total, removed_by_policy: removed } = changed;
  const callback = (): void =>
    total === 1 ? navigation.openJob(`${id}.0`) : navigation.openBatch(id);
  const options = { autoClose: 8000, actions: [{ label: 'Show', callback }] };
  const batch = `${name.slice(0, 60)} (${shortId(id)})`;
  if (state === 'held') {
    Notification.warning(`${batch}: ${countOf(counts.held ?? 0, 'job')} held`, options);
  } else if (failed) {
    Notification.error(
      `${batch} finished: ${failed.toLocaleString()} of ${countOf(total, 'job')} failed`,
      options,
    );
  } else if (removed) {
    Notification.error(`${batch}: the pool's policy removed ${countOf(removed, 'job')}`, options);
  } else if (counts.completed) {
    // A batch with no completed job was removed by the user, who knows that already.
    Notification.success(
      `${batch} finished: ${countOf(counts.completed, 'job')} completed`,
      options,
    );
  }
}
