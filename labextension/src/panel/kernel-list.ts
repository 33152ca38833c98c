/** The sidebar's list of kernels in slots. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import { PathExt } from '@jupyterlab/coreutils';

import { button, element, redraw, section } from '../shared/dom';
import { shortId } from '../shared/format';
import { COMMANDS } from './commands';
import type { Kernels, SlotKernel } from './kernels';
import { detailsOf, nameOf } from './kernels';
import type { Navigation } from './view';
import { showFailure } from './view';

export class KernelList {
  readonly node = element('div', '');
  private readonly summaries = new Map<string, HTMLElement[]>();

  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly kernels: Kernels,
    private readonly navigation: Navigation,
  ) {
    kernels.changed.connect(() => this.draw());
  }

  refresh(): void {
    this.kernels.refresh();
  }

  private draw(): void {
    const { rows } = this.kernels;
    // The figures change all the time. Redrawing the buttons that often would lose clicks.
    const stable = rows.map((row) => [row.job_id, row.state, row.notebook, row.slot, row.problem]);
    redraw(this.node, stable, () => {
      this.summaries.clear();
      return rows.length ? [section('Kernels', ...rows.map((row) => this.drawRow(row)))] : [];
    });
    for (const row of rows) {
      const texts = [[row.summary, row.usage?.warning].filter(Boolean).join('\n'), detailsOf(row)];
      this.summaries.get(row.id)!.forEach((node, n) => redraw(node, texts[n], () => [texts[n]!]));
    }
  }

  private drawRow(row: SlotKernel): HTMLElement {
    const job = button(shortId(row.job_id), () => this.navigation.openJob(row.job_id), 'jc-link');
    job.hidden = !row.job_id; // Its environment is still being packed.
    const summary = element('div', 'jc-hint');
    const limits = element('div', '');
    this.summaries.set(row.id, [summary, limits]);
    const terminal = button('Terminal', () =>
      this.report('open a terminal', this.openTerminal(row)),
    );
    terminal.disabled = row.state !== 'running';
    const stop = button('Stop', () => this.report('stop the kernel', this.stop(row)), 'jc-danger');
    const details = element('details', '', element('summary', '', 'Limits'), limits);
    details.hidden = !row.slot || row.state === 'ended';
    const signIn = button('Sign in', () => this.app.commands.execute(COMMANDS.signIn));
    const lacksTicket = ['no_ticket', 'ticket_expired'].includes(row.problem ?? '');
    // A long path would lose its end, so the folder has a line of its own.
    const folder = PathExt.dirname(nameOf(row));
    const name = element('span', 'jc-name', PathExt.basename(nameOf(row)));
    name.title = nameOf(row);
    return element(
      'div',
      'jc-kernel',
      element('div', 'jc-line', name, job),
      ...(folder ? [element('div', 'jc-hint', `in ${folder}/`)] : []),
      summary,
      details,
      element('div', 'jc-actions', lacksTicket ? signIn : terminal, stop),
    );
  }

  private async openTerminal({ id }: SlotKernel): Promise<void> {
    const { name } = await this.kernels.api.post<{ name: string }>(`kernels/${id}/terminal`, {});
    await this.kernels.services.terminals.refreshRunning();
    await this.app.commands.execute('terminal:open', { name });
  }

  private async stop(row: SlotKernel): Promise<void> {
    const message = element(
      'p',
      'jc-dialog',
      "The kernel's slot will be freed, and its variables will be lost.",
    );
    const { api, services } = this.kernels;
    if (
      row.state === 'ended' ||
      (await api.confirm(`Stop ${nameOf(row)}?`, message, 'Stop', true))
    ) {
      await api.delete(`kernels/${row.id}`);
      await services.sessions.refreshRunning();
      this.refresh();
    }
  }

  private report(action: string, work: Promise<void>): Promise<void> {
    return work.catch((error) => showFailure(action, error));
  }
}
