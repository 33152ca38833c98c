/** How long a run's inputs took, and what one of them printed. */

import { button, element, input, redraw } from './dom';
import { countOf, duration } from './format';
import type { Problem } from './model';

export interface Times {
  histogram: { label: string; count: number }[];
  slowest: { index: number; seconds: number }[];
}

export class RunTimes {
  private readonly bars = element('div', 'jc-histogram');
  private readonly slowest = element('div', 'jc-legend');
  private readonly index = input('Index of an input', 'Index');
  private readonly printed = element('div', '');
  readonly node = element(
    'details',
    'jc-times',
    element('summary', '', 'Times and output of the inputs'),
    this.bars,
    this.slowest,
    element(
      'div',
      'jc-actions',
      this.index,
      button('Show what it printed', () => this.showOutput()),
    ),
    this.printed,
  );

  constructor(private readonly read: (index: number) => Promise<{ text: string }>) {
    this.index.addEventListener('keydown', ({ key }) => key === 'Enter' && void this.showOutput());
  }

  show({ histogram, slowest }: Times): void {
    const most = Math.max(...histogram.map(({ count }) => count));
    redraw(this.bars, histogram, () =>
      histogram.flatMap(({ label, count }) => {
        const bar = element('div', 'jc-histogram-bar');
        bar.style.width = count ? `max(2px, ${(100 * count) / most}%)` : '0';
        const counted = element('span', 'jc-hint', count ? countOf(count, 'input') : '');
        return [element('span', '', label), element('div', '', bar), counted];
      }),
    );
    redraw(this.slowest, slowest, () => [
      element('span', 'jc-hint', 'Slowest:'),
      ...slowest.map(({ index, seconds }) => {
        const took = seconds < 10 ? `${+seconds.toPrecision(2)} s` : duration(seconds);
        const open = (): Promise<void> => this.showOutput((this.index.value = `${index}`));
        return button(`input ${index} (${took})`, open, 'jc-link');
      }),
    ]);
  }

  private async showOutput(typed = this.index.value.trim()): Promise<void> {
    const say = (kind: string, text: string): void =>
      this.printed.replaceChildren(element('div', kind, text));
    if (!/^\d{1,9}$/.test(typed)) {
      return say('jc-problem', 'Type the index of an input. The first has the index 0.');
    }
    try {
      const { text } = await this.read(+typed);
      if (text) {
        this.printed.replaceChildren(element('pre', '', text));
      } else {
        say('jc-hint', `Input ${typed} printed nothing.`);
      }
    } catch (error) {
      const { message, hint } = error as Problem;
      say('jc-problem', `${message} ${hint ?? ''}`);
    }
  }
}
