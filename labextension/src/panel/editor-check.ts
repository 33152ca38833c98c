/** The mistakes of a submit file, above its editor, as it is typed. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { MainAreaWidget } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { Widget } from '@lumino/widgets';

import { coalesced, element, showProblems } from '../shared/dom';
import type { Problem } from '../shared/model';
import type { Api } from './api';

export interface Mistake extends Problem {
  file: string;
  line: number;
}

export function addEditorCheck(app: JupyterFrontEnd, api: Api): void {
  app.docRegistry.addWidgetExtension('Editor', {
    createNew(editor, context) {
      const types = app.docRegistry.getFileTypesForPath(context.path);
      if (!types.some(({ name }) => name === 'htcondor-submit')) {
        return;
      }
      const banners = element('div', 'jc-view jc-mistakes');
      const strip = new Widget({ node: element('div', '', banners) });
      const { contentHeader } = editor as unknown as MainAreaWidget;
      contentHeader.addWidget(strip);
      const check = coalesced(async () => {
        const body = { description: context.model.toString(), cwd: PathExt.dirname(context.path) };
        const found = await api.post<{ findings: Mistake[] }>('check', body).then(
          ({ findings }) => findings.map(placed),
          (error: Problem) => (error.code === 'invalid_submit' ? [error] : []),
        );
        showProblems(banners, found);
        strip.node.style.minHeight = `${Math.min(56 * found.length, 168)}px`;
        contentHeader.fit();
      }, 700);
      context.model.contentChanged.connect(check, strip);
      void context.ready.then(check);
      // A missing file can be made, or a program made executable, without an edit here.
      const again = (): unknown =>
        banners.children.length && editor.isVisible && !document.hidden && check();
      const timer = setInterval(again, 3000);
      strip.disposed.connect(() => clearInterval(timer));
      return strip;
    },
  });
}

export function placed({ file, line, ...rest }: Mistake): Problem {
  const where = file === 'the description' ? `Line ${line}` : `${file}, line ${line}`;
  return { ...rest, message: line ? `${where}: ${rest.message}` : rest.message };
}
