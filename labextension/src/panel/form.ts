/** The submit form, with a preview that the server renders. */

import { Widget } from '@lumino/widgets';

import { button, element, input, labelled, redraw, section, showProblems } from '../shared/dom';
import { countOf } from '../shared/format';
import type { Problem } from '../shared/model';
import { coalesced } from '../shared/scheduling';
import { stateLabel } from '../shared/states';
import type { Store } from './store';
import { submit } from './submit';

interface Preview {
  description: string;
  code: string;
  jobs: number;
  findings: Problem[];
  fit: { slots: number; text: string; elsewhere: boolean };
}

interface Draft {
  form: Record<string, string | boolean>;
  cwd: string;
}

export interface FormHost {
  submitted(jobs: string[]): void;
  insertCode(code: string): void;
  saveEdits(folder: string): Promise<boolean>;
}

const DRAFT = 'jupyter-condor:form';

export class FormPage extends Widget {
  private readonly fields = new Map<
    string,
    HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement
  >();
  private readonly schedd = element('select', 'jc-input');
  private readonly folder = input('Folder', 'the root of the file browser');
  private readonly description = element('pre', 'jc-output');
  private readonly kerberos: HTMLElement;
  private readonly grid: HTMLElement;
  private readonly credentials: { x509: HTMLElement; token: HTMLElement };
  private readonly scratch = element(
    'div',
    'jc-hint',
    'Each job starts in an empty folder. It gets the program, the input files, and the files that its arguments name.',
  );
  private findings: Problem[] = [];
  private readonly fitLine = element('div', 'jc-fit');
  private readonly banners = element('div', '');
  private readonly submit = button('Submit', () => this.send(), 'jc-primary');
  private readonly insert = button('Insert code', () => this.insertCode());

  constructor(
    private readonly store: Store,
    private readonly host: FormHost,
    cwd: string,
  ) {
    super();
    this.addClass('jc-view');
    this.addClass('jc-page');
    const field = (name: string, label: string, example = '', value = ''): HTMLElement =>
      this.add(name, label, Object.assign(input(label, example), { value }));
    const row = (...parts: HTMLElement[]): HTMLElement => element('div', 'jc-fields', ...parts);
    const items = Object.assign(element('textarea', 'jc-input'), {
      rows: 4,
      placeholder: 'Each line is one job. Use it as $(item).',
      spellcheck: false,
    });
    this.folder.value = cwd;
    this.fitLine.role = 'status';
    const box = (name: string, label: string): HTMLElement =>
      this.add(name, label, input(label, '', 'checkbox'));
    this.kerberos = section(
      'Kerberos',
      row(
        box('forward_ticket', 'Forward my ticket'),
        box('reboot_safe', 'Keep running through a reboot'),
      ),
    );
    this.credentials = {
      x509: box('send_proxy', 'Send my X.509 proxy'),
      token: box('send_token', 'Send my bearer token'),
    };
    this.grid = section('Proxy and token', row(this.credentials.x509, this.credentials.token));
    const left = element(
      'div',
      '',
      section(
        'What to run',
        row(field('executable', 'Program', 'a file, or a command on PATH'), field('name', 'Name')),
        field('arguments', 'Arguments', '--seed $(item)'),
        labelled('Folder', this.folder),
      ),
      section(
        'Resources',
        row(
          field('cpus', 'CPUs', '', '1'),
          field('memory', 'Memory', '', '1GB'),
          field('disk', 'Disk', '10GB'),
          field('gpus', 'GPUs'),
          field('time', 'Time', '3h'),
        ),
        row(
          field('container', 'Container', 'docker://…, a .sif file, or host'),
          this.add('schedd', 'Schedd', this.schedd),
        ),
      ),
      section(
        'Files',
        row(
          field('inputs', 'Input files', 'separated by commas'),
          field('outputs', 'Output files', 'default: all new files'),
        ),
        box('send_environment', 'Send my Python and its packages'),
        this.scratch,
      ),
      this.kerberos,
      this.grid,
      section(
        'Many jobs',
        this.add('items', 'Items', items),
        box('header', 'The first line names the columns'),
        element('div', '', box('own_folders', 'Give each job a folder of its own')),
      ),
    );
    const right = section(
      'Preview',
      this.description,
      this.fitLine,
      this.banners,
      element('div', 'jc-toolbar', this.submit, this.insert),
    );
    this.node.append(element('div', 'jc-scroll', element('div', 'jc-columns', left, right)));
    this.restore();
    this.node.addEventListener('input', () => {
      sessionStorage.setItem(DRAFT, JSON.stringify(this.body()));
      this.preview();
    });
    this.node.addEventListener(
      'keydown',
      (event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && this.submit.click(),
    );
    store.changed.connect(() => this.isVisible && this.preview(), this);
    this.preview();
  }

  dispose(): void {
    sessionStorage.removeItem(DRAFT);
    this.store.subscribe(this, false);
    super.dispose();
  }

  protected onActivateRequest(): void {
    this.store.subscribe(this, true);
    this.fields.get('executable')!.focus();
  }

  protected onAfterHide(): void {
    this.store.subscribe(this, false);
  }

  private add(
    name: string,
    label: string,
    control: HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement,
  ): HTMLElement {
    this.fields.set(name, control);
    control.ariaLabel = label;
    return labelled(label, control);
  }

  /** What was typed is kept through a reload, but not after the tab is closed. */
  private restore(): void {
    const draft = JSON.parse(sessionStorage.getItem(DRAFT) ?? 'null') as Draft | null;
    for (const [name, value] of Object.entries(draft?.form ?? {})) {
      if (name === 'schedd' && value) {
        this.schedd.add(new Option(String(value)));
      }
      Object.assign(
        this.fields.get(name) ?? {},
        typeof value === 'string' ? { value } : { checked: value },
      );
    }
    this.folder.value = draft?.cwd ?? this.folder.value;
  }

  private body(): Draft {
    const values = [...this.fields].map(
      ([name, field]) =>
        [
          name,
          field instanceof HTMLInputElement && field.type === 'checkbox'
            ? field.checked
            : field.value,
        ] as const,
    );
    return { form: Object.fromEntries(values), cwd: this.folder.value };
  }

  private readonly preview = coalesced(async () => {
    this.kerberos.hidden = !this.store.ticket.offered;
    const { form } = this.body();
    const { x509, token } = this.credentials;
    x509.hidden = !(form.send_proxy || this.store.credentials.offered('x509'));
    token.hidden = !(form.send_token || this.store.credentials.offered('token'));
    this.grid.hidden = x509.hidden && token.hidden;
    this.scratch.hidden = !(
      form.inputs ||
      form.outputs ||
      form.own_folders ||
      form.send_environment
    );
    const chosen = this.schedd.value;
    const names = [...new Set([...this.store.schedds.map((each) => each.name), chosen])].filter(
      Boolean,
    );
    redraw(this.schedd, names, () => [
      new Option('automatic', ''),
      ...names.map((name) => new Option(name, name, false, name === chosen)),
    ]);
    const hasProgram = !!this.fields.get('executable')!.value;
    let shown: Preview | null = null;
    try {
      shown = hasProgram ? await this.store.api.post<Preview>('preview', this.body()) : null;
      this.findings = shown?.findings ?? [];
      showProblems(
        this.banners,
        this.findings.filter(
          ({ message }) => shown?.fit.slots || !message.startsWith(shown!.fit.text),
        ),
      );
    } catch (error) {
      showProblems(this.banners, [error as Problem]);
    }
    this.description.textContent =
      shown?.description ?? (hasProgram ? '' : 'Enter a program to see the submit description.');
    const mark = shown?.fit.slots ? 'completed' : shown?.fit.elsewhere ? 'held' : 'failed';
    this.fitLine.replaceChildren(...(shown ? [stateLabel(mark, shown.fit.text)] : []));
    this.submit.textContent = shown ? `Submit ${countOf(shown.jobs, 'job')}` : 'Submit';
    this.submit.disabled = this.insert.disabled = !shown;
  }, 150);

  private async send(): Promise<void> {
    try {
      if (await this.host.saveEdits(this.folder.value)) {
        this.host.submitted((await submit(this.store.api, this.body(), this.findings)).jobs);
      }
    } catch (error) {
      showProblems(this.banners, [error as Problem]);
    }
  }

  private async insertCode(): Promise<void> {
    try {
      this.host.insertCode((await this.store.api.post<Preview>('preview', this.body())).code);
    } catch (error) {
      showProblems(this.banners, [error as Problem]);
    }
  }
}
