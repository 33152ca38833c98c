import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

import type { Page, Problem } from './model';

export class ApiError extends Error implements Problem {
  constructor(
    readonly code: string,
    message: string,
    readonly hint: string,
  ) {
    super(message);
  }
}

/** The server extension's REST API. Every failure is an ApiError. */
export class Api {
  constructor(private readonly settings: ServerConnection.ISettings) {}

  async jobs(offset: number, limit: number): Promise<Page> {
    return { ...(await this.get<Page>(`jobs?offset=${offset}&limit=${limit}`)), offset };
  }

  private async get<T>(route: string): Promise<T> {
    const url = `${URLExt.join(this.settings.baseUrl, 'condor/api/v1')}/${route}`;
    const response = await ServerConnection.makeRequest(url, {}, this.settings).catch(() => {
      throw new ApiError('offline', 'The Jupyter server does not answer.', 'Trying again…');
    });
    const body = (await response.json().catch(() => ({}))) as Partial<Problem>;
    if (response.ok) {
      return body as T;
    }
    if (response.status === 404 && !body.code) {
      throw new ApiError(
        'no_extension',
        'The jupyter-condor server extension is not running.',
        'Run "jupyter server extension enable jupyter_condor" and restart JupyterLab.',
      );
    }
    throw new ApiError(body.code ?? 'failed', body.message ?? response.statusText, body.hint ?? '');
  }
}
