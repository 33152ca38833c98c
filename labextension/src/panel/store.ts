/** What all views share: one stream from the server, and the batches. */

import { Signal } from '@lumino/signaling';

import type { Health, Problem } from '../shared/model';
import { coalesced } from '../shared/scheduling';
import type { Api } from './api';
import type { Batch } from './batches';
import { CredentialBadges } from './credentials';
import { LoginBadge } from './login';
import { TicketBadge } from './ticket';

export interface ServerStatus {
  personal: { running: boolean; release: string | null; limits: string | null } | null;
  ssh: string | null;
  refresh_interval: number;
  starting: { step: string; done: number | null } | null;
  start_error: Problem | null;
}

interface Message {
  type: string;
  schedds?: Health[];
}

/** It is connected only while the tab is visible and it has a subscriber. */
export class Store {
  readonly changed = new Signal<this, void>(this);
  /** Null until the first answer. */
  batches: Batch[] | null = null;
  schedds: Health[] = [];
  problems: Problem[] = [];
  /** Why batches that have finished may be missing. */
  warnings: string[] = [];
  status: ServerStatus | null = null;
  readonly ticket: TicketBadge;
  readonly credentials: CredentialBadges;
  readonly login: LoginBadge;

  private readonly subscribers = new Map<object, boolean>();
  private socket: WebSocket | null = null;
  private allUsers = false;
  private reconnectTimer = 0;
  private failures = 0;
  private forceRefresh = false;

  constructor(readonly api: Api) {
    this.ticket = new TicketBadge(api, () => this.refresh(true));
    this.credentials = new CredentialBadges(api, () => this.refresh(true));
    this.login = new LoginBadge(api, () => this.refresh(true));
    document.addEventListener('visibilitychange', () => this.connect());
  }

  subscribe(subscriber: object, wanted: boolean, allUsers = false): void {
    if (wanted) {
      this.subscribers.set(subscriber, allUsers);
    } else {
      this.subscribers.delete(subscriber);
    }
    this.connect();
  }

  /** With `force`, the server asks the schedds at once. */
  refresh(force = false): void {
    this.forceRefresh ||= force;
    this.load();
  }

  private readonly load = coalesced(async () => {
    const refresh = this.forceRefresh;
    this.forceRefresh = false;
    try {
      const before = this.status;
      this.status = await this.api.get<ServerStatus>('status');
      if (before && before.ssh !== this.status.ssh) {
        this.schedds = [];
        this.socket?.close(); // It follows the pool that the server has left.
      }
      type Reply = { batches: Batch[]; problems: Problem[]; warnings: string[] };
      const reply = await this.api.get<Reply>('batches', { refresh });
      [this.batches, this.problems] = [reply.batches, reply.problems];
      this.warnings = reply.warnings;
      if (this.status.starting) {
        this.load();
      }
    } catch (error) {
      this.problems = [error as Problem];
    }
    this.changed.emit();
  }, 300);

  private connect(): void {
    const wanted = this.subscribers.size > 0 && !document.hidden;
    const allUsers = [...this.subscribers.values()].includes(true);
    if (this.socket && wanted && allUsers === this.allUsers) {
      return;
    }
    clearTimeout(this.reconnectTimer);
    if (this.socket) {
      this.socket.onclose = null;
      this.socket.close();
    }
    this.allUsers = allUsers;
    this.socket = wanted ? this.api.stream(allUsers) : null;
    if (this.socket) {
      this.socket.onmessage = ({ data }) => this.onMessage(JSON.parse(data as string) as Message);
      this.socket.onclose = () => {
        this.socket = null;
        this.reconnectTimer = window.setTimeout(
          () => this.connect(),
          Math.min(500 * 2 ** this.failures++, 15_000),
        );
        this.load(); // Unlike a websocket, a request reports why it fails.
      };
    }
  }

  private onMessage({ type, schedds }: Message): void {
    if (type !== 'error') {
      this.failures = 0;
    }
    this.schedds = schedds ?? this.schedds;
    this.load();
  }
}
