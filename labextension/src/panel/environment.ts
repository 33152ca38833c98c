/** The Python environment that is sent to nodes, and the cache of its layers. */

import { Widget } from '@lumino/widgets';

import { button, element, section, showProblems } from '../shared/dom';
import { clock, fileSize } from '../shared/format';
import type { Problem } from '../shared/model';
import type { Api } from './api';
import { showingWaits } from './site';

interface Report {
  python: string;
  title: string;
  reason: string;
  layers: { kind: string; holds: string; files: number; size: number | null }[];
  packages: { name: string; version: string; origin: string; size: number; state: string }[];
  warnings: string[];
}

interface Layer {
  name: string;
  python: string;
  size: number;
  used: number;
  used_by: string[];
}

function table(heads: string[], rows: (string | HTMLElement)[][]): HTMLElement {
  const head = element('tr', '', ...heads.map((text) => element('th', '', text)));
  const body = rows.map((row) => element('tr', '', ...row.map((cell) => element('td', '', cell))));
  return element(
    'table',
    'jc-plain-table',
    element('thead', '', head),
    element('tbody', '', ...body),
  );
}

export class EnvironmentPage extends Widget {
  private readonly banners = element('div', '');
  private readonly content = element('div', '', 'Looking at your packages…');

  constructor(private readonly api: Api) {
    super();
    this.addClass('jc-view');
    this.addClass('jc-page');
    const build = (): Promise<unknown> => showingWaits(api, api.post('environment', {}));
    const top = element(
      'div',
      'jc-toolbar',
      element('div', 'jc-title', element('h2', '', 'Environment')),
      button('Refresh', () => this.load()),
      button('Build now', () => this.load(build)),
      button('Delete unused layers', () => this.load(() => api.delete('layers'))),
    );
    this.node.append(element('div', 'jc-scroll', top, this.banners, this.content));
  }

  protected onAfterAttach(): void {
    this.onAfterShow();
  }

  protected onAfterShow(): void {
    if (this.isVisible) {
      void this.load();
    }
  }

  private async load(first?: () => Promise<unknown>): Promise<void> {
    try {
      await first?.();
      const report = await this.api.get<Report>('environment');
      const { layers } = await this.api.get<{ layers: Layer[] }>('layers');
      this.content.replaceChildren(...this.draw(report, layers));
      const warning = { code: 'warning', hint: '', error: false };
      showProblems(
        this.banners,
        report.warnings.map((message) => ({ ...warning, message })),
      );
    } catch (error) {
      showProblems(this.banners, [error as Problem]);
    }
  }

  private draw(report: Report, stored: Layer[]): HTMLElement[] {
    const layers = report.layers.map(({ kind, holds, files, size }) => [
      kind,
      holds,
      files ? fileSize(files) : '',
      size === null ? 'not built' : fileSize(size),
    ]);
    const cached = stored.map(({ name, size, used, used_by }) => [
      name,
      fileSize(size),
      clock(used),
      used_by.join(', ') ||
        button('Delete', () => this.load(() => this.api.delete(`layers/${name}`))),
    ]);
    const packages = report.packages.map(({ name, version, origin, size, state }) => [
      name,
      version,
      origin,
      fileSize(size),
      state,
    ]);
    const hint = 'To leave packages out, name them in the setting exclude_packages.';
    return [
      element('p', '', `${report.title}: ${report.python}`),
      element('p', '', report.reason),
      section('What a job takes', table(['Layer', 'Holds', 'Files', 'To send'], layers)),
      ...(stored.length
        ? [section('In the cache', table(['Layer', 'Size', 'Last used', 'Needed by'], cached))]
        : []),
      section(
        'Packages',
        element('div', 'jc-hint', hint),
        table(['Package', 'Version', 'From', 'Files', 'State'], packages),
      ),
    ];
  }
}
