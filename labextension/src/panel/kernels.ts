/** The kernels that have a slot or wait for one. The server answers from memory, so they are polled. */

import type { ServiceManager } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

import { coalesced, pollWhileVisible } from '../shared/scheduling';
import type { Api } from './api';
import { isInSlot } from './kernel-profiles';

export interface Move {
  id: string;
  kind: 'move' | 'restore';
  state: 'waiting' | 'copying' | 'done' | 'failed' | 'cancelled';
  summary: string;
  left_behind: { name: string; reason: string }[];
}

export interface SlotKernel {
  id: string;
  profile: string;
  notebook: string | null;
  job_id: string;
  state: 'queued' | 'starting' | 'running' | 'unreachable' | 'ended' | 'away';
  summary: string;
  slot: { limits: string; container: string; folder: string; copied: boolean } | null;
  ticket: string | null;
  proxy: string | null;
  token: string | null;
  problem: string | null;
  usage: { warning: string | null; time_left: number | null } | null;
  request: { cpus: number; memory: number; gpus: number; time: number | null };
  can_move: boolean;
  move: Move | null;
  saved: { id: string; names: string[]; summary: string } | null;
}

/** A line about the move or restore that is under way, if one is. */
export function progressOf({ move }: SlotKernel): string | null {
  const isActive = move?.state === 'waiting' || move?.state === 'copying';
  return isActive ? `${move.kind === 'move' ? 'Moving' : 'Restoring'}. ${move.summary}` : null;
}

export function nameOf({ notebook, profile }: SlotKernel): string {
  return notebook ?? profile;
}

export function detailsOf({ slot, ticket, proxy, token }: SlotKernel): string {
  const where = slot ? [slot.limits, `Container: ${slot.container}`, `Folder: ${slot.folder}`] : [];
  const credentials = [
    ticket && `Kerberos: ${ticket}`,
    proxy && `Proxy: ${proxy}`,
    token && `Token: ${token}`,
  ];
  return [...where, ...credentials.filter(Boolean)].join('\n');
}

export class Kernels {
  readonly changed = new Signal<this, void>(this);
  rows: SlotKernel[] = [];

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
      this.rows = this.rows.map((row) => ({ ...row, state: 'away', summary, can_move: false }));
    }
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
}
