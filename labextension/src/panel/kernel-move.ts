/** Moving a kernel to a new slot, and restoring or discarding its saved variables. */

import { button, element, input, labelled, redraw } from '../shared/dom';
import type { Problem } from '../shared/model';
import { coalesced } from '../shared/scheduling';
import { stateLabel } from '../shared/states';
import type { Api } from './api';
import type { Room } from './kernel-dialog';
import { MARKS } from './kernel-dialog';
import type { Kernels, SlotKernel } from './kernels';
import { nameOf } from './kernels';
import { showFailure } from './view';

const LOSSES = {
  'Leave it behind, but only if it can never be pickled': {},
  'Stay in the old slot': { strict: true },
  'Force the move, even if it is too large or fails to load': { force: true },
};
const FREE_FIRST = 'Free the old slot first, if the pool has no room for both';

/** In the largest unit that needs no rounding. */
function exactly(amount: number, units: [string, number][]): string {
  const [unit, factor] = units.find(([, each]) => amount % each === 0)!;
  return `${amount / factor}${unit}`;
}

class NewSlot {
  private readonly cpus = input('CPUs', '', 'number');
  private readonly memory = input('Memory');
  private readonly gpus = input('GPUs', '', 'number');
  private readonly time = input('Time limit', 'none');
  private readonly losses = element(
    'select',
    'jc-input',
    ...Object.keys(LOSSES).map((label) => new Option(label)),
  );
  private readonly freeFirst = input(FREE_FIRST, '', 'checkbox');
  private readonly fit = element('div', 'jc-fit');
  readonly node = element(
    'div',
    'jc-dialog jc-kernel-dialog jc-move-dialog',
    element('div', 'jc-fields', labelled('CPUs', this.cpus), labelled('Memory', this.memory)),
    element('div', 'jc-fields', labelled('GPUs', this.gpus), labelled('Time limit', this.time)),
    this.fit,
    labelled('If a variable cannot be carried', this.losses),
    labelled(FREE_FIRST, this.freeFirst),
    element(
      'div',
      'jc-hint',
      'You can work until the new slot is there. Your variables then move, and no cell is run again. Open files, connections, generators and widgets cannot be pickled, and terminals close.',
    ),
  );

  constructor(
    private readonly api: Api,
    { cpus, memory, gpus, time }: SlotKernel['request'],
  ) {
    [this.cpus.value, this.gpus.value] = [String(cpus), String(gpus)];
    this.memory.value = exactly(memory, [
      ['GB', 1024],
      ['MB', 1],
    ]);
    this.time.value = time
      ? exactly(time, [
          ['h', 3600],
          ['min', 60],
          ['s', 1],
        ])
      : '';
    [this.cpus.min, this.gpus.min, this.fit.role] = ['1', '0', 'status'];
    this.node.addEventListener('input', this.check);
    this.cpus.placeholder = String(cpus);
    this.memory.placeholder = this.memory.value;
    this.check();
  }

  private get size(): object {
    return {
      cpus: Number(this.cpus.value || this.cpus.placeholder),
      gpus: Number(this.gpus.value),
      memory: this.memory.value.trim() || this.memory.placeholder,
      time: this.time.value.trim() || 'none',
    };
  }

  get body(): object {
    const losses = Object.values(LOSSES)[this.losses.selectedIndex];
    return { ...this.size, ...losses, free_first: this.freeFirst.checked };
  }

  /** Shows whether the slot fits the pool. False means that a unit has to be chosen first. */
  async isClear(): Promise<boolean> {
    try {
      const room = await this.api.post<Room>('room', this.size);
      const questions = room.questions.map(({ field, text, answers }) => {
        const choose = (answer: string): HTMLElement =>
          button(answer, () => {
            this[field].value = answer;
            this.check();
          });
        return element('div', 'jc-question', stateLabel('held', text), ...answers.map(choose));
      });
      const answer = stateLabel(MARKS[room.fits], `${room.size}: ${room.summary}`);
      redraw(this.fit, room, () => (questions.length ? questions : [answer]));
      return !questions.length;
    } catch (error) {
      const { message, hint } = error as Problem;
      redraw(this.fit, message, () => [stateLabel('failed', `${message} ${hint}`)]);
      return true; // The kernel may be in another pool than the panel's, so its move decides.
    }
  }

  private readonly check = coalesced(() => this.isClear(), 200);
}

export async function askToMove(kernels: Kernels, row: SlotKernel): Promise<void> {
  const slot = new NewSlot(kernels.api, row.request);
  const begin = (): Promise<unknown> => kernels.api.post(`kernels/${row.id}/move`, slot.body);
  while (await kernels.api.confirm(`Move ${nameOf(row)} to a new slot`, slot.node, 'Move', false)) {
    if ((await slot.isClear()) && (await attempt(kernels, 'move the kernel', begin()))) {
      return;
    }
  }
}

export function cancelMove(kernels: Kernels, { id }: SlotKernel): Promise<boolean> {
  return attempt(kernels, 'cancel that', kernels.api.delete(`kernels/${id}/move`));
}

export function restoreSaved(kernels: Kernels, { id, saved }: SlotKernel): Promise<boolean> {
  const request = kernels.api.post(`kernels/${id}/restore`, { saved: saved?.id });
  return attempt(kernels, 'restore the variables', request);
}

export async function discardSaved(kernels: Kernels, { saved }: SlotKernel): Promise<void> {
  const message = element('p', 'jc-dialog', saved!.summary);
  if (await kernels.api.confirm('Discard the saved variables?', message, 'Discard', true)) {
    await attempt(kernels, 'discard them', kernels.api.delete(`saved-variables/${saved!.id}`));
  }
}

/** Returns whether the request has worked. */
async function attempt(
  kernels: Kernels,
  what: string,
  request: Promise<unknown>,
): Promise<boolean> {
  try {
    await request;
    return true;
  } catch (error) {
    await showFailure(what, error);
    return false;
  } finally {
    kernels.refresh();
  }
}
