/** The kernels that have a slot or wait for one. The server answers from memory, so they are polled. */

import { Notification } from '@jupyterlab/apputils';
import type { ServiceManager } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

import { shortId } from '../shared/format';
import { coalesced, pollWhileVisible } from '../shared/scheduling';
import type { Api } from './api';
import { isInSlot } from './kernel-profiles';

export interface SlotKernel {
  id: string;
  profile: string;
  notebook: string | null;
  job_id: string;
  state: 'queued' | 'starting' | 'running' | 'unreachable' | 'ended' | 'away';
  summary: string;
  slot: { limits: string; container: string; folder: string; copied: boolean } | null;
  ticket: string | null;
  problem: string | null;
  usage: { warning: string | null } | null;
}

export function nameOf({ notebook, profile }: SlotKernel): string {
  return notebook ?? profile;
}

export function detailsOf({ slot, ticket }: SlotKernel): string {
  const where = slot ? [slot.limits, `Container: ${slot.container}`, `Folder: ${slot.folder}`] : [];
  return [...where, ...(ticket ? [`Kerberos: ${ticket}`] : [])].join('\n');
}

export class Kernels {
  readonly changed = new Signal<this, void>(this);
  rows: SlotKernel[] = [];
  private warned = new Map<string, string>();

  constructor(
    readonly api: Api,
    readonly services: ServiceManager.IManager,
  ) {
    services.sessions.runningChanged.connect(() => this.refreshIfUsed());
    services.kernelspecs.specsChanged.connect(() => this.refreshIfUsed());
    pollWhileVisible('kernels', 2000, () => this.refreshIfUsed());
  }

  readonly refresh = coalesced(async () => {
    try {
      this.rows = (await this.api.get<{ kernels: SlotKernel[] }>('kernels')).kernels;
    } catch {
      const summary = 'The Jupyter server does not answer.';
      this.rows = this.rows.map((row) => ({ ...row, state: 'away', summary }));
    }
    this.warn();
    this.changed.emit();
  }, 200);

  private refreshIfUsed(): void {
    const specs = this.services.kernelspecs.specs?.kernelspecs ?? {};
    // A kernel with no kernelspec may be ours: it keeps running after its profile is removed.
    const used = [...this.services.sessions.running()].some(
      ({ kernel }) => kernel && (!specs[kernel.name] || isInSlot(specs[kernel.name])),
    );
    if (used || this.rows.length) {
      this.refresh();
    }
  }

  /** Each warning is shown once, and is dismissed when it no longer applies. */
  private warn(): void {
    const shown = new Map<string, string>();
    for (const row of this.rows) {
      if (row.usage?.warning) {
        const text = `${nameOf(row)} (${shortId(row.job_id)}): ${row.usage.warning}`;
        shown.set(text, this.warned.get(text) ?? Notification.warning(text, { autoClose: false }));
      }
    }
    this.warned.forEach((id, text) => shown.has(text) || Notification.dismiss(id));
    this.warned = shown;
  }
}
