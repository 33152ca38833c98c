/** What all views share: one stream from the server, and the batches. */

import { Signal } from '@lumino/signaling';

import { coalesced } from '../shared/dom';
import type { Counts, Health, Problem } from '../shared/model';
import type { Api } from './api';
import { TicketBadge } from './ticket';

export interface Batch {
  id: string;
  name: string;
  submitted: number | null;
  state: 'held' | 'active' | 'finished';
  total: number;
  counts: Counts;
  failed: number;
  stale: boolean;
  dag_node: boolean;
  superseded_by: string | null;
}

export interface ServerStatus {
  personal: { running: boolean; release: string | null; limits: string | null } | null;
  refresh_interval: number;
  starting: { step: string; done: number | null } | null;
  start_error: Problem | null;
}

interface Message {
  type: string;
  schedds?: Health[];
}

export function countsOf({ counts, failed }: Batch): Counts {
  return { ...counts, completed: (counts.completed ?? 0) - failed, failed };
}

/** It is connected only while the tab can be seen and something wants it. */
export class Store {
  readonly changed = new Signal<this, void>(this);
  /** Null until the first answer. */
  batches: Batch[] | null = null;
  schedds: Health[] = [];
  problems: Problem[] = [];
  status: ServerStatus | null = null;
  readonly ticket: TicketBadge;

  private readonly wanters = new Map<object, boolean>();
  private socket: WebSocket | null = null;
  private allUsers = false;
  private retry = 0;
  private failures = 0;
  private urged = false;

  constructor(readonly api: Api) {
    this.ticket = new TicketBadge(api, () => this.refresh(true));
    document.addEventListener('visibilitychange', () => this.connect());
  }

  want(who: object, wanted: boolean, allUsers = false): void {
    if (wanted) {
      this.wanters.set(who, allUsers);
    } else {
      this.wanters.delete(who);
    }
    this.connect();
  }

  /** With `urge`, the server asks the schedds at once. */
  refresh(urge = false): void {
    this.urged ||= urge;
    this.load();
  }

  private readonly load = coalesced(async () => {
    const refresh = this.urged;
    this.urged = false;
    try {
      this.status = await this.api.get<ServerStatus>('status');
      const reply = await this.api.get<{ batches: Batch[]; problems: Problem[] }>('batches', {
        refresh,
      });
      [this.batches, this.problems] = [reply.batches, reply.problems];
      if (this.status.starting) {
        this.load();
      }
    } catch (error) {
      this.problems = [error as Problem];
    }
    this.changed.emit();
  }, 300);

  private connect(): void {
    const wanted = this.wanters.size > 0 && !document.hidden;
    const allUsers = [...this.wanters.values()].includes(true);
    if (this.socket && wanted && allUsers === this.allUsers) {
      return;
    }
    clearTimeout(this.retry);
    if (this.socket) {
      this.socket.onclose = null;
      this.socket.close();
    }
    this.allUsers = allUsers;
    this.socket = wanted ? this.api.stream(allUsers) : null;
    if (this.socket) {
      this.socket.onmessage = ({ data }) => this.hear(JSON.parse(data as string) as Message);
      this.socket.onclose = () => {
        this.socket = null;
        this.retry = window.setTimeout(
          () => this.connect(),
          Math.min(500 * 2 ** this.failures++, 15_000),
        );
        this.load(); // Unlike a websocket, a request tells why it fails.
      };
    }
  }

  private hear({ type, schedds }: Message): void {
    if (type !== 'error') {
      this.failures = 0;
    }
    this.schedds = schedds ?? this.schedds;
    this.load();
  }
}
