import { Dialog, showDialog } from '@jupyterlab/apputils';
import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';
import { Widget } from '@lumino/widgets';

import type {
  Action,
  Backend,
  Explanation,
  Outcome,
  OutputPart,
  Problem,
  Stream,
} from '../shared/model';
import { Failure } from '../shared/model';
import { showingWaits } from './site';

/** The route of a job or batch, from its full id. */
export function routeOf(kind: 'jobs' | 'batches', id: string): string {
  const [schedd = '', local = ''] = id.split('#');
  return `schedds/${encodeURIComponent(schedd)}/${kind}/${local}`;
}

/** The server extension's REST API. Every failure is a Failure. */
export class Api implements Backend {
  constructor(private readonly settings: ServerConnection.ISettings) {}

  async get<T>(route: string, query: object = {}): Promise<T> {
    return (await this.request(route, query, {})).json() as Promise<T>;
  }

  async post<T>(route: string, body: object): Promise<T> {
    return (
      await this.request(route, {}, { method: 'POST', body: JSON.stringify(body) })
    ).json() as Promise<T>;
  }

  async put<T>(route: string, body: object): Promise<T> {
    const init = { method: 'PUT', body: JSON.stringify(body) };
    return (await this.request(route, {}, init)).json() as Promise<T>;
  }

  async delete<T = void>(route: string, query: object = {}): Promise<T> {
    const response = await this.request(route, query, { method: 'DELETE' });
    return (response.status === 204 ? undefined : response.json()) as T;
  }

  async download(route: string, query: object, name: string): Promise<void> {
    const text = await (await this.request(route, query, {})).text();
    // Excel reads UTF-8 only after a byte-order mark.
    const href = URL.createObjectURL(new Blob(['\ufeff', text], { type: 'text/csv' }));
    Object.assign(document.createElement('a'), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  stream(allUsers: boolean): WebSocket {
    const { wsUrl, token, appendToken } = this.settings;
    const query = new URLSearchParams({
      all_users: String(allUsers),
      ...(appendToken && token ? { token } : {}),
    });
    return new this.settings.WebSocket(`${URLExt.join(wsUrl, 'condor/api/v1/stream')}?${query}`);
  }

  async act(action: Action, ids: string[], options: object): Promise<Outcome[]> {
    const bySchedd = new Map<string, string[]>();
    for (const [schedd = '', local = ''] of ids.map((id) => id.split('#'))) {
      bySchedd
        .set(schedd, bySchedd.get(schedd) ?? [])
        .get(schedd)!
        .push(local);
    }
    // One schedd's failure must not hide the results from the others.
    const replies = [...bySchedd].map(([schedd, jobs]) =>
      this.post<{ results: Outcome[] }>(`schedds/${encodeURIComponent(schedd)}/actions`, {
        action,
        jobs,
        ...options,
      }).then(
        ({ results }) => results,
        ({ code, message, hint }: Problem): Outcome[] =>
          jobs.map((job) => ({
            id: `${schedd}#${job}`,
            ok: false,
            changed: false,
            code,
            message: code === 'invalid_input' ? message : `${message} ${hint}`,
            hint,
          })),
      ),
    );
    // A release can wait for a sign-in, if the site has lost a token.
    const all = Promise.all(replies);
    return (await (['release', 'fix'].includes(action) ? showingWaits(this, all) : all)).flat();
  }

  explain(id: string): Promise<Explanation> {
    return this.get(`${routeOf('jobs', id)}/explanation`);
  }

  output(id: string, stream: Stream, offset: number): Promise<OutputPart> {
    return this.get(`${routeOf('jobs', id)}/output/${stream}`, { offset });
  }

  async confirm(
    title: string,
    node: HTMLElement,
    label: string,
    danger: boolean,
  ): Promise<boolean> {
    const buttons = [
      Dialog.cancelButton(),
      (danger ? Dialog.warnButton : Dialog.okButton)({ label }),
    ];
    const focus = node.querySelector('input') ? { focusNodeSelector: 'input' } : {};
    const body = new Widget({ node });
    return (await showDialog({ title, body, buttons, defaultButton: danger ? 0 : 1, ...focus }))
      .button.accept;
  }

  async inform(title: string, node: HTMLElement): Promise<void> {
    await showDialog({ title, body: new Widget({ node }), buttons: [Dialog.okButton()] });
  }

  /** Returns the label of the button that was pressed, or null for Cancel. The last is the default. */
  async choose(title: string, node: HTMLElement, labels: string[]): Promise<string | null> {
    const buttons = [Dialog.cancelButton(), ...labels.map((label) => Dialog.okButton({ label }))];
    const { button } = await showDialog({ title, body: new Widget({ node }), buttons });
    return button.accept ? button.label : null;
  }

  private async request(route: string, query: object, init: RequestInit): Promise<Response> {
    const search = new URLSearchParams(query as Record<string, string>);
    const url = `${URLExt.join(this.settings.baseUrl, 'condor/api/v1')}/${route}?${search}`;
    const response = await ServerConnection.makeRequest(url, init, this.settings).catch(() => {
      throw new Failure(
        'offline',
        'The Jupyter server does not answer.',
        'The panel keeps trying to connect. Check that the server is still running.',
      );
    });
    if (response.ok) {
      return response;
    }
    const body = (await response.json().catch(() => ({}))) as Partial<Problem>;
    if (response.status === 404 && !body.code) {
      throw new Failure(
        'no_extension',
        'The jupyter-condor server extension is not running.',
        'Run "jupyter server extension enable jupyter_condor" and restart JupyterLab.',
      );
    }
    throw new Failure(
      body.code ?? 'failed',
      body.message ?? response.statusText,
      body.hint,
      body.key,
    );
  }
}
