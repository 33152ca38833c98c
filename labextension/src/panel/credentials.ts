/** The badges of the X.509 proxy and the bearer token. Each is hidden until it exists or is needed. */

import { Notification } from '@jupyterlab/apputils';

import { button, element, input, labelled, redraw, showProblems } from '../shared/dom';
import { duration } from '../shared/format';
import type { Problem } from '../shared/model';
import { coalesced, pollWhileVisible } from '../shared/scheduling';
import { stateLabel } from '../shared/states';
import type { Api } from './api';
import { StandingWarning } from './standing-warning';

export type Kind = 'x509' | 'token';

const PLAIN_HTTP = {
  code: 'not_allowed',
  message: 'This page was loaded over plain HTTP, so it will not send your pass phrase.',
  hint: 'Use HTTPS or an ssh tunnel, or run voms-proxy-init in a terminal.',
};

interface Credential {
  kind: Kind | 'kerberos';
  name: string;
  state: 'valid' | 'expired' | 'none' | 'unreadable';
  summary: string;
  source: string | null;
  issuer: string | null;
  vo: string | null;
  scopes: string[];
  time_left: number | null;
  warning: string | null;
  hint: string;
  needed: boolean;
  can_get: boolean;
  last_vo: string;
}

class Badge {
  readonly node = element('details', 'jc-credential');
  private readonly head = element('summary', 'jc-line');
  private readonly explanation = element('div', 'jc-hint');
  private readonly actions = element('div', 'jc-toolbar');
  private readonly banners = element('div', '');
  private readonly warning = new StandingWarning();
  shown: Credential | null = null;

  constructor(
    private readonly label: string,
    private readonly getNew: () => Promise<void>,
  ) {
    this.node.append(this.head, this.explanation, this.banners, this.actions);
    this.node.hidden = true;
  }

  show(found: Credential): void {
    const { state, name, summary, warning, needed, can_get, time_left, scopes } = found;
    const valid = state === 'valid';
    this.shown = found;
    this.node.hidden = state === 'none' && !needed && !can_get;
    const left = time_left === null ? 'valid' : `${duration(time_left)} left`;
    const whose = found.kind === 'x509' ? found.vo : found.issuer?.replace(/^https:\/\//, '');
    const title = found.kind === 'x509' ? 'Proxy' : 'Token';
    this.head.replaceChildren(
      element('span', 'jc-name', whose ? `${title}: ${whose}` : title),
      valid
        ? stateLabel(warning ? 'held' : 'completed', left)
        : stateLabel(needed ? 'failed' : 'removed', state),
    );
    const listed = found.kind === 'x509' ? 'Groups and roles' : 'Scopes';
    this.explanation.textContent = [
      summary,
      warning,
      scopes.length > 0 && `${listed}: ${scopes.join(' ')}`,
      valid ? `It is stored in ${found.source}.` : !can_get && found.hint,
    ]
      .filter(Boolean)
      .join('\n');
    const action = can_get ? { label: this.label, callback: () => void this.act() } : null;
    redraw(this.actions, can_get, () => (action ? [button(action.label, action.callback)] : []));
    // A credential that no job has is not worth an interruption.
    const expired = state === 'expired' ? `Your ${name} has expired, and jobs need it.` : '';
    this.warning.show(needed ? (warning ?? expired) : '', action);
  }

  private async act(): Promise<void> {
    try {
      await this.getNew();
      showProblems(this.banners, []);
    } catch (error) {
      this.node.open = true;
      showProblems(this.banners, [error as Problem]);
    }
  }
}

export class CredentialBadges {
  private readonly badges: Record<Kind, Badge> = {
    x509: new Badge('New proxy', () => this.makeProxy()),
    token: new Badge('Renew', () => this.renewToken()),
  };
  readonly nodes = [this.badges.x509.node, this.badges.token.node];

  constructor(
    private readonly api: Api,
    private readonly onChange: () => void,
  ) {
    this.refresh();
    pollWhileVisible('credentials', 30_000, () => {
      if (this.offered('x509') || this.offered('token')) {
        this.refresh();
      }
    });
  }

  offered(kind: Kind): boolean {
    return !this.badges[kind].node.hidden;
  }

  readonly refresh = coalesced(() => this.load(), 2000);

  /** Offers to make a proxy if there is no valid one. Returns false if the user declines. */
  async requireProxy(): Promise<boolean> {
    await this.load();
    if (this.badges.x509.shown?.state === 'valid' || !this.badges.x509.shown?.can_get) {
      return true;
    }
    await this.makeProxy();
    return this.hasProxy;
  }

  private get hasProxy(): boolean {
    return this.badges.x509.shown?.state === 'valid';
  }

  async makeProxy(): Promise<void> {
    const vo = input('VO', 'such as cms');
    const lifetime = input('Lifetime', '12h');
    const phrase = input('Pass phrase', '', 'password');
    vo.value = this.badges.x509.shown?.last_vo ?? '';
    const banners = element('div', '');
    const form = element(
      'div',
      'jc-dialog jc-kernel-dialog',
      element('div', 'jc-fields', labelled('VO', vo), labelled('Lifetime', lifetime)),
      labelled('Pass phrase', phrase),
      element('div', 'jc-hint', 'It opens the key of your grid certificate, and is not stored.'),
      banners,
    );
    phrase.disabled = !window.isSecureContext;
    showProblems(banners, window.isSecureContext ? [] : [PLAIN_HTTP]);
    while (
      (await this.api.confirm('New X.509 proxy', form, 'Make it', false)) &&
      !phrase.disabled
    ) {
      const body = { vo: vo.value, lifetime: lifetime.value.trim(), pass_phrase: phrase.value };
      phrase.value = '';
      const waiting = Notification.emit('Making the proxy…', 'in-progress', { autoClose: false });
      try {
        await this.api.put('credentials/x509', body);
        await this.load();
        return this.onChange();
      } catch (error) {
        showProblems(banners, [error as Problem]);
      } finally {
        Notification.dismiss(waiting);
      }
    }
  }

  private async renewToken(): Promise<void> {
    await this.api.post('credentials/token/renew', {});
    await this.load();
    this.onChange();
  }

  private async load(): Promise<void> {
    const reply = this.api.get<{ credentials: Credential[] }>('credentials');
    for (const each of (await reply.catch(() => null))?.credentials ?? []) {
      if (each.kind !== 'kerberos') {
        this.badges[each.kind].show(each);
      }
    }
  }
}
