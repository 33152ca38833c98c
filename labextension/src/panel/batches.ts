/** Batches: where the sidebar lists each, and which changes deserve a notification. */

import type { Counts } from '../shared/model';

export interface Batch {
  id: string;
  name: string;
  submitted: number | null;
  state: 'held' | 'active' | 'finished';
  total: number;
  counts: Counts;
  failed: number;
  removed_by_policy: number;
  stale: boolean;
  dag_node: boolean;
  superseded_by: string | null;
}

// An older failure no longer needs attention, or that list would only grow.
const RECENT_SECONDS = 86400;

/** The server counts failed jobs as completed. The panel shows them apart. */
export function countsOf({ counts, failed }: Batch): Counts {
  return { ...counts, completed: (counts.completed ?? 0) - failed, failed };
}

export function isWaiting({ counts }: Batch): boolean {
  return !!counts.idle && !counts.running;
}

/** `blocked` has the ids of batches that can never start, and `retried` of those made good later. */
export function groupBatches(
  batches: Batch[],
  blocked: string[],
  retried: string[],
): Record<'needAttention' | 'active' | 'finished', Batch[]> {
  const isRecent = (batch: Batch): boolean =>
    batch.state === 'active' || Date.now() / 1000 - (batch.submitted ?? 0) < RECENT_SECONDS;
  const needsAttention = (batch: Batch): boolean =>
    batch.state === 'held' ||
    (blocked.includes(batch.id) && isWaiting(batch)) ||
    ((batch.failed > 0 || batch.removed_by_policy > 0) &&
      !batch.superseded_by &&
      !retried.includes(batch.id) &&
      isRecent(batch));
  // A DAG's nodes are shown on the DAG's page, unless they are held.
  const listed = batches.filter(({ dag_node, state }) => !dag_node || state === 'held');
  const others = listed.filter((batch) => !needsAttention(batch));
  return {
    needAttention: listed.filter(needsAttention),
    active: others.filter(({ state }) => state === 'active'),
    finished: others.filter(({ state }) => state === 'finished'),
  };
}

/** It compares lists, so that a change made while the tab was hidden is found on return. */
export class BatchChanges {
  private states: Map<string, Batch['state']> | null = null;
  private readonly since = Date.now() / 1000 - 1;

  /** The batches that have finished or become held since the previous list. */
  update(batches: Batch[]): Batch[] {
    const before = this.states;
    this.states = new Map([...(before ?? []), ...batches.map((b) => [b.id, b.state] as const)]);
    return batches.filter(({ id, state, submitted, dag_node }) => {
      // An old batch appears when its schedd first answers, and that is no change.
      const earlier =
        before?.get(id) ?? (before && (submitted ?? 0) >= this.since ? 'active' : state);
      return earlier !== state && (state === 'held' || (state === 'finished' && !dag_node));
    });
  }
}
