/** The Kerberos badge. On a machine with no Kerberos it stays hidden, and asks only once. */

import { Notification } from '@jupyterlab/apputils';

import { button, element, input, labelled, redraw, showProblems } from '../shared/dom';
import { duration } from '../shared/format';
import type { Problem } from '../shared/model';
import { coalesced, pollWhileVisible } from '../shared/scheduling';
import { stateLabel } from '../shared/states';
import type { Api } from './api';
import { StandingWarning } from './standing-warning';

const ROUTE = 'credentials/kerberos';
const PLAIN_HTTP = {
  code: 'not_allowed',
  message: 'This page was loaded over plain HTTP, so it will not send your password.',
  hint: 'Use HTTPS or an ssh tunnel, or run kinit in a terminal.',
};

const STATE_LABELS: Record<string, string> = {
  expired: 'expired',
  none: 'not signed in',
  no_extra: 'not set up',
};

interface Ticket {
  state: 'valid' | 'expired' | 'none' | 'no_extra' | 'no_kerberos';
  cache: string | null;
  principal: string | null;
  renew_until: number | null;
  forwarding: string;
  needed: boolean;
  time_left: number;
  summary: string;
  warning: string | null;
  hint: string;
  note: string | null;
}

export class TicketBadge {
  readonly node = element('details', 'jc-credential jc-ticket');
  private readonly head = element('summary', 'jc-line');
  private readonly explanation = element('div', 'jc-hint');
  private readonly actions = element('div', 'jc-toolbar');
  private readonly banners = element('div', '');
  private ticket: Ticket | null = null;
  private readonly warning = new StandingWarning();

  constructor(
    private readonly api: Api,
    private readonly onSignIn: () => void,
  ) {
    this.node.append(this.head, this.explanation, this.banners, this.actions);
    this.node.hidden = true;
    this.refresh();
    pollWhileVisible('ticket', 30_000, this.refresh);
  }

  get offered(): boolean {
    return !!this.ticket && this.ticket.state !== 'no_kerberos';
  }

  readonly refresh = coalesced(async () => {
    if (this.ticket?.state !== 'no_kerberos') {
      await this.api.get<Ticket>(ROUTE).then(this.show, () => undefined);
    }
  }, 2000);

  /** Asks for a sign-in if there is no valid ticket. Returns whether there is one afterwards. */
  async require(): Promise<boolean> {
    await this.api.get<Ticket>(ROUTE).then(this.show, () => undefined);
    if (this.ticket?.state !== 'valid') {
      await this.signIn();
    }
    return this.ticket?.state === 'valid';
  }

  async signIn(): Promise<void> {
    const principal = input('Principal', 'name@REALM');
    const password = input('Password', '', 'password');
    principal.value = this.ticket?.principal ?? '';
    const banners = element('div', '');
    const fields = [labelled('Principal', principal), labelled('Password', password)];
    const form = element('div', 'jc-dialog jc-kernel-dialog', ...fields, banners);
    password.disabled = !window.isSecureContext;
    showProblems(banners, window.isSecureContext ? [] : [PLAIN_HTTP]);
    while (
      (await this.api.confirm('Sign in to Kerberos', form, 'Sign in', false)) &&
      !password.disabled
    ) {
      const body = { principal: principal.value.trim(), password: password.value };
      password.value = '';
      try {
        this.show(await this.api.put<Ticket>(ROUTE, body));
        return this.onSignIn();
      } catch (error) {
        showProblems(banners, [error as Problem]);
      }
    }
  }

  private readonly show = (ticket: Ticket): void => {
    const wasValid = this.ticket?.state === 'valid';
    this.ticket = ticket;
    this.node.hidden = !this.offered;
    const { state, warning, summary, hint, note, forwarding, needed, cache } = ticket;
    const valid = state === 'valid';
    const label = valid
      ? stateLabel(warning ? 'held' : 'completed', `${duration(ticket.time_left)} left`)
      : stateLabel(needed ? 'failed' : 'removed', STATE_LABELS[state]);
    this.head.replaceChildren(element('span', 'jc-name', ticket.principal ?? 'Kerberos'), label);
    const about = valid ? `${forwarding}\nThe ticket is stored in ${cache}.` : note;
    const optional = !valid && !needed && 'Sign in only if your pool, jobs or files need Kerberos.';
    this.explanation.textContent = [summary, warning, about, optional, state === 'no_extra' && hint]
      .filter(Boolean)
      .join('\n');
    redraw(this.actions, [state, !!ticket.renew_until], () => this.drawActions(ticket));
    this.warning.show(
      warning ?? (state === 'expired' && (wasValid || this.warning.text) ? summary : ''),
      { label: 'Sign in', callback: () => void this.signIn() },
    );
  };

  private drawActions({ state, renew_until }: Ticket): HTMLElement[] {
    const act = (label: string, work: () => Promise<unknown>, kind = ''): HTMLElement =>
      button(
        label,
        () =>
          work().then(
            async () => {
              showProblems(this.banners, []);
              this.show(await this.api.get<Ticket>(ROUTE));
            },
            (error: Problem) => showProblems(this.banners, [error]),
          ),
        kind,
      );
    const valid = state === 'valid';
    return [
      ...(state === 'no_extra' ? [] : [button('Sign in', () => this.signIn())]),
      ...(valid && renew_until ? [act('Renew', () => this.api.post(`${ROUTE}/renew`, {}))] : []),
      ...(valid ? [act('Forget', () => this.forget(), 'jc-danger')] : []),
    ];
  }

  private async forget(): Promise<void> {
    const message =
      'Your jobs and kernels will lose the ticket too. If your files are on AFS or on NFS with Kerberos, ' +
      'you cannot open them until you sign in again.';
    if (
      await this.api.confirm(
        'Forget the ticket?',
        element('p', 'jc-dialog', message),
        'Forget',
        true,
      )
    ) {
      const { warnings } = await this.api.delete<{ warnings: string[] }>(ROUTE);
      warnings.forEach((text) => Notification.warning(text, { autoClose: false }));
    }
  }
}
