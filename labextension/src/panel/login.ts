/** The ssh login to an access point: its badge, and the dialogs that ask what ssh asks. */

import { Notification } from '@jupyterlab/apputils';

import { button, element, input, labelled, redraw, showProblems } from '../shared/dom';
import { size } from '../shared/format';
import type { Problem } from '../shared/model';
import { coalesced, pollWhileVisible } from '../shared/scheduling';
import { stateLabel } from '../shared/states';
import type { Api } from './api';
import { showFailure } from './view';

const STEP_POLL_MS = 200;
const PLAIN_HTTP = {
  code: 'not_allowed',
  message: 'This page was loaded over plain HTTP, so it will not send your password.',
  hint: 'Use HTTPS, or run "jupyter-condor connect" in a terminal.',
};
const LABELS = {
  connected: ['completed', 'connected'],
  connecting: ['idle', 'connecting…'],
  reconnecting: ['held', 'reconnecting…'],
  disconnected: ['removed', 'not connected'],
  failed: ['failed', 'not connected'],
} as const;

interface Question {
  id: string;
  text: string;
  secret: boolean;
  context: string;
}

interface Login {
  host: string;
  state: keyof typeof LABELS;
  step: string;
  question: Question | null;
  problem: Problem | null;
  download: number[];
}

export class LoginBadge {
  readonly node = element('div', 'jc-login');
  private login: Login | null = null;
  private busy = false;

  constructor(
    private readonly api: Api,
    private readonly onChange: () => void,
  ) {
    this.node.hidden = true;
    pollWhileVisible('login', 2000, () => this.node.offsetParent && this.refresh());
  }

  get isDown(): boolean {
    return !!this.login?.host && ['disconnected', 'failed'].includes(this.login.state);
  }

  get hasHost(): boolean {
    return !!this.login?.host;
  }

  readonly refresh = coalesced(async () => {
    if (!this.busy) {
      await this.api.get<Login>('ssh').then(this.show, () => undefined);
    }
  }, 500);

  /** Without `askForHost`, it connects to the last host at once. */
  async connect(askForHost = true): Promise<void> {
    if (this.busy) {
      return;
    }
    const [host, banners] = [input('Access point', 'me@ap.example.org'), element('div', '')];
    const hint = 'Write it as you would for ssh. Your own ssh and its config are used.';
    const fields = [labelled('Access point', host), element('div', 'jc-hint', hint)];
    const form = element('div', 'jc-dialog jc-kernel-dialog', ...fields, banners);
    host.value = this.login?.host ?? '';
    this.busy = true;
    let ask = askForHost;
    while (!ask || (await this.api.confirm('Connect to an access point', form, 'Connect', false))) {
      const problem = await this.logIn(host.value.trim()).catch((error: Problem) => error);
      if (!problem) {
        break;
      }
      showProblems(banners, [problem]);
      ask = true;
    }
    this.busy = false;
    this.refresh();
    this.onChange();
  }

  async disconnect(): Promise<void> {
    const [clean, forget] = [input('', '', 'checkbox'), input('', '', 'checkbox')];
    const form = element(
      'div',
      'jc-dialog',
      element('p', '', 'Your jobs go on. Their results come down when you connect again.'),
      labelled('Delete what jupyter-condor keeps on the access point', clean),
      labelled("Use this machine's own pool from now on", forget),
    );
    if (await this.api.confirm(`Disconnect from ${this.login?.host}?`, form, 'Disconnect', false)) {
      try {
        const query = { clean: clean.checked, forget: forget.checked };
        const { notes } = await this.api.delete<{ notes: string[] }>('ssh', query);
        await this.api.inform('Disconnected', element('div', 'jc-dialog', notes.join(' ')));
      } catch (error) {
        await showFailure('disconnect', error);
      }
      this.refresh();
      this.onChange();
    }
  }

  /** Returns why it failed. Nothing is tried twice, because failed logins can lock an account. */
  private async logIn(host: string): Promise<Problem | null> {
    let login = await this.api.put<Login>('ssh', { host });
    for (; login.state === 'connecting'; login = await this.api.get<Login>('ssh')) {
      this.show(login);
      if (login.question && !(await this.answer(login.host, login.question))) {
        await this.api.delete('ssh');
        return null;
      }
      await new Promise((resolve) => setTimeout(resolve, STEP_POLL_MS));
    }
    this.show(login);
    if (login.state === 'connected') {
      Notification.success(`You are connected to ${login.host}.`, { autoClose: 3000 });
    }
    return login.problem;
  }

  private async answer(host: string, { id, text, secret, context }: Question): Promise<boolean> {
    const lines = `${context}\n${text}`.trim().split('\n');
    const [prompt, banners] = [lines.pop() ?? '', element('div', '')];
    const field = input(prompt, '', secret ? 'password' : 'text');
    Object.assign(field, { autocomplete: 'off', disabled: !window.isSecureContext });
    showProblems(banners, field.disabled ? [PLAIN_HTTP] : []);
    const before = element('div', 'jc-ssh-text', lines.join('\n'));
    const form = element('div', 'jc-dialog', before, labelled(prompt, field), banners);
    if (!(await this.api.confirm(`Log in to ${host}`, form, 'Continue', false)) || field.disabled) {
      return false;
    }
    const body = { question: id, answer: field.value };
    field.value = '';
    await this.api.post('ssh/answer', body);
    return true;
  }

  private readonly show = (login: Login): void => {
    const { host, state, step, download } = login;
    const hasChanged = this.login && (this.login.host !== host || this.login.state !== state);
    this.login = login;
    this.node.hidden = !host;
    const [done = 0, total = 0] = download.map((bytes) => Math.ceil(bytes / 2 ** 20));
    const doing = total ? `Fetching results: ${size(done)} of ${size(total)}` : step;
    redraw(this.node, [host, state, doing, this.busy], () => [
      element(
        'div',
        'jc-line',
        element('span', 'jc-name', host),
        stateLabel(LABELS[state][0], LABELS[state][1]),
      ),
      element('div', 'jc-hint', doing),
      element('div', 'jc-toolbar', ...this.drawActions(state)),
    ]);
    if (hasChanged && !this.busy) {
      this.onChange();
    }
  };

  private drawActions(state: Login['state']): HTMLElement[] {
    const connect = button('Connect', () => this.connect(false), 'jc-primary');
    const other = button('Other host…', () => this.connect());
    const end = button('Disconnect…', () => this.disconnect());
    if (state === 'connecting') {
      return this.busy ? [] : [connect]; // It takes up a question that another page has left.
    }
    return this.isDown ? [connect, other] : [end];
  }
}
