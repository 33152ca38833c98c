/** The graph of a pipeline's steps, in which one step is marked. */

import { element, redraw } from './dom';
import { graph } from './graph';
import type { RunStatus } from './run';

export interface PipelineStatus {
  name: string;
  text: string;
  svg: string;
  notes: string[];
  steps: { state: string; run: RunStatus }[];
}

/** The step that the user most likely wants to see. */
export function mostUrgent({ steps }: PipelineStatus): RunStatus | undefined {
  const inState = (state: string): RunStatus | undefined =>
    steps.find((step) => step.state === state)?.run;
  const urgent = ['held', 'failed', 'running', 'idle', 'waiting'].map(inState).find(Boolean);
  return urgent ?? steps[steps.length - 1]?.run;
}

export class PipelineGraph {
  readonly node = element('div', 'jc-pipeline');

  constructor(private readonly open: (run: string) => void) {}

  show({ name, text, svg, notes }: PipelineStatus, marked?: string): void {
    redraw(this.node, [svg, notes, marked], () => {
      const picture = graph(svg, 'run', this.open);
      for (const box of picture.querySelectorAll('[data-run]')) {
        box.ariaCurrent = String(box.getAttribute('data-run') === marked);
      }
      const title = element('strong', '', `Pipeline ${name}`);
      return [
        element('div', 'jc-line', title, element('span', 'jc-progress', text)),
        ...notes.map((note) => element('div', 'jc-hint', note)),
        picture,
      ];
    });
  }
}
