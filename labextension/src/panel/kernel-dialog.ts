/** A notebook with a kernel of a chosen size. The choice is saved as a profile, with a tile. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { FileBrowser } from '@jupyterlab/filebrowser';
import type { ILauncher } from '@jupyterlab/launcher';

import { button, element, input, labelled, redraw } from '../shared/dom';
import { listed } from '../shared/format';
import type { Problem } from '../shared/model';
import { coalesced } from '../shared/scheduling';
import { stateLabel } from '../shared/states';
import type { Api } from './api';
import { condorIcon } from './icon';
import { SavedProfiles } from './kernel-profiles';
import type { CredentialBadges } from './credentials';
import { profileNames } from './profile-names';
import { askForMissingKeys } from './site';
import type { ServerStatus, Store } from './store';
import { showFailure } from './view';

export const NEW_KERNEL = 'jupyter-condor:new-kernel';
export const MARKS = { now: 'completed', later: 'held', never: 'failed' } as const;

interface Question {
  field: 'memory' | 'time';
  text: string;
  answers: string[];
}

export interface Room {
  fits: keyof typeof MARKS;
  summary: string;
  size: string;
  image: string | null;
  questions: Question[];
}

class Choices {
  private readonly cpus = input('CPUs', '1', 'number');
  private readonly memory = input('Memory', '2GB');
  private readonly gpus = input('GPUs', '0', 'number');
  private readonly time = input('Time limit', 'such as 8h');
  private readonly image = input('Image', 'default, none, a .sif file, a folder or docker://…');
  private readonly limit = input('Folder limit', '100MB');
  private readonly files = input('Also copy', '.env, big.h5, !raw/');
  readonly forward = input('Forward my Kerberos ticket', '', 'checkbox');
  readonly proxy = input('Send my X.509 proxy', '', 'checkbox');
  private readonly token = input('Send my bearer token', '', 'checkbox');
  private readonly boxes = {
    x509: labelled('Send my X.509 proxy', this.proxy),
    token: labelled('Send my bearer token', this.token),
  };
  private readonly fit = element('div', 'jc-fit');
  readonly node = element(
    'div',
    'jc-dialog jc-kernel-dialog',
    element('div', 'jc-fields', labelled('CPUs', this.cpus), labelled('Memory', this.memory)),
    element('div', 'jc-fields', labelled('GPUs', this.gpus), labelled('Time limit', this.time)),
    labelled('Image', this.image),
    element(
      'div',
      'jc-fields',
      labelled('Folder limit', this.limit),
      labelled('Also copy', this.files),
    ),
    element(
      'div',
      'jc-hint',
      "A node that does not share the notebook's folder gets a copy, up to the limit. Hidden files are copied only if you name them, and ! leaves files out.",
    ),
    this.fit,
  );

  constructor(
    private readonly api: Api,
    kerberos: boolean,
    saved: HTMLElement,
  ) {
    const note =
      'These choices are saved as a tile in the launcher, so that you can open the notebook again.';
    this.node.append(element('div', 'jc-hint', note), saved);
    if (kerberos) {
      this.fit.before(labelled('Forward my Kerberos ticket', this.forward));
    }
    this.fit.before(this.boxes.x509, this.boxes.token);
    [this.cpus.min, this.gpus.min, this.fit.role] = ['1', '0', 'status'];
    this.node.addEventListener('input', this.check);
  }

  offer(credentials: CredentialBadges): void {
    this.boxes.x509.hidden = !(this.proxy.checked || credentials.offered('x509'));
    this.boxes.token.hidden = !(this.token.checked || credentials.offered('token'));
  }

  get body(): object {
    const credentials = [this.proxy.checked && 'x509', this.token.checked && 'token'].filter(
      Boolean,
    );
    return {
      cpus: Number(this.cpus.value || 1),
      gpus: Number(this.gpus.value),
      memory: this.memory.value.trim(),
      time: this.time.value.trim(),
      image: this.image.value.trim(),
      folder_limit: this.limit.value.trim(),
      files: listed(this.files.value),
      ...(this.forward.checked ? { forward_ticket: true } : {}),
      ...(credentials.length ? { credentials } : {}),
    };
  }

  /** Asks whether the kernel fits, and shows the answer. Null means that a choice must be corrected. */
  async room(): Promise<Room | null> {
    try {
      const room = await this.api.post<Room>('room', this.body);
      const questions = room.questions.map((each) => this.drawQuestion(each));
      const answer = stateLabel(MARKS[room.fits], `${room.size}: ${room.summary}`);
      this.show(room, questions.length ? questions : [answer]);
      return questions.length ? null : room;
    } catch (error) {
      this.showProblem(error as Problem);
      return null;
    }
  }

  names({ size, image }: Room): { name: string; display_name: string } {
    const chosen = /^(default)?$/i.test(this.image.value.trim()) ? '' : (image ?? 'none');
    const copied = [this.limit.value.trim(), ...listed(this.files.value)].filter(Boolean);
    const boxes = { ticket: this.forward, proxy: this.proxy, token: this.token };
    const credentials = Object.entries(boxes)
      .filter(([, box]) => box.checked)
      .map(([name]) => name);
    return profileNames(size, chosen, credentials, copied.join(' '));
  }

  readonly check = coalesced(() => this.room(), 200);

  private show(data: unknown, nodes: HTMLElement[]): void {
    redraw(this.fit, data, () => nodes);
  }

  private showProblem({ code, message, hint }: Problem): void {
    const start = button('Start the personal pool', () => this.startPool());
    const stopped = element('div', 'jc-question', stateLabel('held', message), start);
    this.show(message, [code === 'no_pool' ? stopped : stateLabel('failed', `${message} ${hint}`)]);
  }

  private async startPool(): Promise<void> {
    try {
      let status = await this.api.post<ServerStatus>('pool', {});
      while (status.starting) {
        this.show(status.starting.step, [stateLabel('idle', `${status.starting.step}…`)]);
        await new Promise((resolve) => setTimeout(resolve, 500));
        status = await this.api.get<ServerStatus>('status');
      }
      return status.start_error ? this.showProblem(status.start_error) : this.check();
    } catch (error) {
      this.showProblem(error as Problem);
    }
  }

  private drawQuestion({ field, text, answers }: Question): HTMLElement {
    const buttons = answers.map((answer) =>
      button(answer, () => {
        this[field].value = answer;
        this[field].focus();
        this.check();
      }),
    );
    return element('div', 'jc-question', stateLabel('held', text), ...buttons);
  }
}

/** A pool may get larger nodes later, so the user decides. */
function confirmUnfit(api: Api, { size, summary }: Room): Promise<boolean> {
  const message = `You asked for ${size}. ${summary} The kernel would wait until a larger slot joins the pool.`;
  return api.confirm(
    'This kernel does not fit the pool',
    element('p', 'jc-dialog', message),
    'Queue it anyway',
    true,
  );
}

export function addKernelDialog(
  app: JupyterFrontEnd,
  { api, ticket, credentials }: Store,
  browser: FileBrowser | null,
  launcher: ILauncher | null,
): void {
  const saved = new SavedProfiles(app, api);
  let choices: Choices | null = null;

  /** Null if the dialog has to be shown again. */
  const accepted = async (chosen: Choices): Promise<Room | null> => {
    const room = await chosen.room();
    if (!room || (room.fits === 'never' && !(await confirmUnfit(api, room)))) {
      return null;
    }
    if (chosen.proxy.checked && !(await credentials.requireProxy())) {
      return null;
    }
    return !chosen.forward.checked || (await ticket.require()) ? room : null;
  };

  app.commands.addCommand(NEW_KERNEL, {
    label: ({ isLauncher }) => (isLauncher ? 'HTCondor, any size…' : 'New Notebook in a Slot…'),
    caption: 'Choose CPUs, memory, GPUs, time and image for a kernel in an HTCondor slot',
    icon: condorIcon,
    execute: async ({ cwd }) => {
      choices ??= new Choices(api, ticket.offered, saved.node);
      choices.offer(credentials);
      choices.check();
      saved.draw().catch(() => undefined); // The check shows why the server does not answer.
      while (await api.confirm('New notebook in an HTCondor slot', choices.node, 'Start', false)) {
        const room = await accepted(choices);
        if (!room) {
          continue;
        }
        try {
          if (!(await askForMissingKeys(api))) {
            continue;
          }
          const profile = { ...choices.body, ...choices.names(room) };
          const { name } = await api.post<{ name: string }>('profiles', profile);
          await app.serviceManager.kernelspecs.refreshSpecs();
          const where = { kernelName: name, cwd: cwd ?? browser?.model.path ?? '' };
          return (await app.commands.execute('notebook:create-new', where)) as unknown;
        } catch (error) {
          await showFailure('start that kernel', error);
        }
      }
      return null;
    },
  });
  launcher?.add({
    command: NEW_KERNEL,
    args: { isLauncher: true },
    category: 'Notebook',
    kernelIconUrl: `data:image/svg+xml,${encodeURIComponent(condorIcon.svgstr)}`,
  });
}
