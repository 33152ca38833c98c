/** The kernels that hold or await slots. The server answers from memory, so they are polled. */

import { Notification } from '@jupyterlab/apputils';
import type { ServiceManager } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

import { coalesced } from '../shared/dom';
import { shortId } from '../shared/format';
import type { Api } from './api';
import { isInSlot } from './kernel-profiles';

export interface SlotKernel {
  id: string;
  profile: string;
  notebook: string | null;
  job_id: string;
  state: 'queued' | 'starting' | 'running' | 'unreachable' | 'ended' | 'away';
  summary: string;
  slot: { limits: string; container: string; folder: string } | null;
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
  private timer = 0;
  private warned = new Map<string, string>();

  constructor(
    readonly api: Api,
    readonly services: ServiceManager.IManager,
  ) {
    services.sessions.runningChanged.connect(() => this.refreshIfUsed());
    services.kernelspecs.specsChanged.connect(() => this.refreshIfUsed());
  }

  readonly refresh = coalesced(async () => {
    clearTimeout(this.timer);
    try {
      this.rows = (await this.api.get<{ kernels: SlotKernel[] }>('kernels')).kernels;
    } catch {
      const summary = 'The Jupyter server does not answer.';
      this.rows = this.rows.map((row) => ({ ...row, state: 'away', summary }));
    }
    this.warn();
    this.changed.emit();
    this.timer = window.setTimeout(() => this.refreshIfUsed(), document.hidden ? 30_000 : 2000);
  }, 200);

  private refreshIfUsed(): void {
    const specs = this.services.kernelspecs.specs?.kernelspecs ?? {};
    // A kernel with no kernelspec may be ours, as it outlives a profile that is removed.
    const used = [...this.services.sessions.running()].some(
      ({ kernel }) => kernel && (!specs[kernel.name] || isInSlot(specs[kernel.name])),
    );
    if (used || this.rows.length) {
      this.refresh();
    }
  }

  /** Each warning is shown once, and goes when it no longer holds. */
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
