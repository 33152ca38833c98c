/** The sidebar's list of kernels in slots. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import { PathExt } from '@jupyterlab/coreutils';

import { button, element, redraw, section } from '../shared/dom';
import { shortId } from '../shared/format';
import { COMMANDS } from './commands';
import { askToMove, cancelMove, discardSaved, restoreSaved } from './kernel-move';
import type { Kernels, SlotKernel } from './kernels';
import { detailsOf, nameOf, progressOf } from './kernels';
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
    const stable = rows.map((row) => [
      [row.job_id, row.state, row.notebook, row.slot, row.problem],
      [row.can_move, row.saved, row.move?.id, !progressOf(row)],
    ]);
    redraw(this.node, stable, () => {
      this.summaries.clear();
      return rows.length ? [section('Kernels', ...rows.map((row) => this.drawRow(row)))] : [];
    });
    for (const row of rows) {
      const summary = [row.summary, row.usage?.warning].filter(Boolean).join('\n');
      const texts = [summary, detailsOf(row), progressOf(row) ?? row.move?.summary ?? ''];
      this.summaries.get(row.id)!.forEach((node, n) => redraw(node, texts[n], () => [texts[n]!]));
    }
  }

  private drawRow(row: SlotKernel): HTMLElement {
    const job = button(shortId(row.job_id), () => this.navigation.openJob(row.job_id), 'jc-link');
    job.hidden = !row.job_id; // Its environment is still being packed.
    const summary = element('div', 'jc-hint');
    const limits = element('div', '');
    const progress = element('div', '');
    this.summaries.set(row.id, [summary, limits, progress]);
    const move = button('Move…', () => askToMove(this.kernels, row));
    move.disabled = !row.can_move || !!progressOf(row);
    move.title = 'Move to a new slot, and keep the variables';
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
      element('div', 'jc-actions', lacksTicket ? signIn : terminal, move, stop),
      ...this.drawMove(row, progress),
      ...this.drawOffer(row),
    );
  }

  private drawMove(row: SlotKernel, progress: HTMLElement): HTMLElement[] {
    if (progressOf(row)) {
      const cancel = button('Cancel', () => cancelMove(this.kernels, row));
      return [element('div', 'jc-explanation', progress, element('div', 'jc-actions', cancel))];
    }
    const isOutdated = row.move?.state === 'done' && row.state === 'ended';
    if (!row.move || row.move.state === 'cancelled' || isOutdated) {
      return [];
    }
    const hasFailed = row.move.state === 'failed';
    const title = `${hasFailed ? 'Failed' : 'Last'} ${row.move.kind}`;
    const details = element('details', '', element('summary', '', title), progress);
    details.open = hasFailed || row.move.left_behind.length > 0;
    return [details];
  }

  /** The summary of a kernel that has ended names its saved variables already. */
  private drawOffer(row: SlotKernel): HTMLElement[] {
    if (!row.saved || progressOf(row) || row.state === 'ended' || row.state === 'away') {
      return [];
    }
    const restore = button('Restore', () => restoreSaved(this.kernels, row));
    const discard = button('Discard', () => discardSaved(this.kernels, row), 'jc-danger');
    const actions = element('div', 'jc-actions', restore, discard);
    return [element('div', 'jc-explanation', row.saved.summary, actions)];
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
