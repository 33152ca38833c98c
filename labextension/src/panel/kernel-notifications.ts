/** A kernel's warnings, the offer of its saved variables, and how its move has ended. */

import { Notification } from '@jupyterlab/apputils';

import { countOf, shortId } from '../shared/format';
import { askToMove, restoreSaved } from './kernel-move';
import type { Kernels, Move, SlotKernel } from './kernels';
import { nameOf, progressOf } from './kernels';

const TIME_WARNING_SECONDS = 900;

export function notifyOfKernels(kernels: Kernels, showSidebar: () => void): void {
  let shown = new Map<string, string>();
  let knownMoves: Map<string, string> = new Map();

  /** Each is shown once, and is dismissed when it no longer applies. */
  const updateLasting = (): void => {
    const wanted = new Map(kernels.rows.flatMap((row) => lasting(kernels, row)));
    shown.forEach((id, key) => wanted.has(key) || Notification.dismiss(id));
    shown = new Map([...wanted].map(([key, show]) => [key, shown.get(key) ?? show()]));
  };

  /** A move that was over before this page saw its kernel is old news. */
  const announceMoves = (): void => {
    const state = ({ move }: SlotKernel): string => `${move?.id} ${move?.state}`;
    for (const row of kernels.rows) {
      if (row.move && knownMoves.has(row.id) && knownMoves.get(row.id) !== state(row)) {
        announce(nameOf(row), row.move, showSidebar);
      }
    }
    knownMoves = new Map(kernels.rows.map((row) => [row.id, state(row)]));
  };

  kernels.changed.connect(() => {
    updateLasting();
    announceMoves();
  });
}

function lasting(kernels: Kernels, row: SlotKernel): [string, () => string][] {
  const found: [string, () => string][] = [];
  if (row.usage?.warning && !progressOf(row)) {
    const text = `${nameOf(row)} (${shortId(row.job_id)}): ${row.usage.warning}`;
    const helps = row.can_move && (row.usage.time_left ?? Infinity) <= TIME_WARNING_SECONDS;
    const actions = helps ? [{ label: 'Move…', callback: () => void askToMove(kernels, row) }] : [];
    found.push([text, () => Notification.warning(text, { autoClose: false, actions })]);
  }
  // After a restore, what is left has failed to load, and only the sidebar offers it again.
  const isSettled = row.move && row.move.state !== 'cancelled';
  if (row.saved && row.state === 'running' && !isSettled) {
    const text = `${nameOf(row)}: ${countOf(row.saved.names.length, 'variable')} from its last slot can be restored.`;
    const actions = [{ label: 'Restore', callback: () => void restoreSaved(kernels, row) }];
    found.push([row.saved.id, () => Notification.info(text, { autoClose: false, actions })]);
  }
  return found;
}

function announce(name: string, move: Move, showSidebar: () => void): void {
  const options = {
    autoClose: false as const,
    actions: [{ label: 'Show', callback: showSidebar }],
  };
  const done = move.kind === 'move' ? `${name} has moved.` : `${name} has its variables back.`;
  if (move.state === 'failed') {
    Notification.error(`${name}: the ${move.kind} failed.`, options);
  } else if (move.state === 'done' && move.left_behind.length) {
    const names = move.left_behind.map((each) => each.name).join(', ');
    Notification.warning(`${done} Left behind: ${names}`, options);
  } else if (move.state === 'done') {
    Notification.success(done, { autoClose: 8000 });
  }
}
