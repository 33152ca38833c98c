/** The job table of both the panel and the widget. Only the visible rows are in the DOM. */

import { element } from './dom';
import type { JobRow, Page, Problem, Status } from './model';

const ROW_HEIGHT = 24;
const STEP = 25;
const COLUMNS = ['Job', 'Name', 'Status', 'Detail'];
// A status is never told by its colour alone.
const MARKS: Record<Status | 'failed', string> = {
  idle: '○',
  running: '▶',
  held: '‖',
  completed: '✓',
  failed: '✗',
  removed: '–',
  transferring: '⇅',
  suspended: '◌',
};

export class JobTable {
  readonly node: HTMLElement;
  private readonly problems = element('div', 'jc-problems');
  private readonly summary = element('div', 'jc-summary');
  private readonly rows = element('div', 'jc-rows');
  private readonly scroller = element('div', 'jc-scroller', this.rows);
  private readonly table: HTMLElement;
  private asked = '';

  /** `onWindow` is told which rows are needed, and answers by calling `show`. */
  constructor(private readonly onWindow: (offset: number, limit: number) => void) {
    const head = line(
      COLUMNS.map((name) => element('span', '', name)),
      'columnheader',
    );
    head.classList.add('jc-head');
    this.table = element('div', 'jc-table', head, this.scroller);
    this.table.role = 'table';
    this.table.ariaLabel = 'HTCondor jobs';
    this.summary.role = 'status';
    this.scroller.tabIndex = 0;
    this.node = element('div', 'jc-jobs', this.problems, this.summary, this.table);
    this.scroller.addEventListener('scroll', () => this.askForWindow());
    new ResizeObserver(() => this.askForWindow()).observe(this.scroller);
  }

  show(page: Page): void {
    this.showProblems(page.problems);
    this.summary.textContent = summarise(page);
    this.table.hidden = page.total === 0;
    this.table.ariaRowCount = String(page.total + 1);
    this.rows.style.height = `${page.total * ROW_HEIGHT}px`;
    this.rows.style.paddingTop = `${page.offset * ROW_HEIGHT}px`;
    const manySchedds = new Set(page.jobs.map((job) => job.schedd)).size > 1;
    this.rows.replaceChildren(...page.jobs.map((job) => jobLine(job, manySchedds)));
  }

  showProblems(problems: Problem[]): void {
    this.problems.replaceChildren(
      ...problems.map(({ message, hint }) => {
        const banner = element('div', 'jc-problem', message, element('div', 'jc-hint', hint));
        banner.role = 'alert';
        return banner;
      }),
    );
  }

  private askForWindow(): void {
    const first = Math.floor(this.scroller.scrollTop / ROW_HEIGHT / STEP) * STEP;
    const visible = Math.ceil(this.scroller.clientHeight / ROW_HEIGHT / STEP) * STEP;
    const [offset, limit] = [Math.max(first - STEP, 0), visible + 2 * STEP];
    if (this.asked !== `${offset},${limit}`) {
      this.asked = `${offset},${limit}`;
      this.onWindow(offset, limit);
    }
  }
}

function summarise({ total, counts, problems }: Page): string {
  if (total === 0) {
    return problems.length ? '' : 'No jobs in the queue.';
  }
  const parts = Object.entries(counts)
    .filter(([, count]) => count > 0)
    .map(([status, count]) => `${count.toLocaleString()} ${status}`);
  return `${total.toLocaleString()} ${total === 1 ? 'job' : 'jobs'}: ${parts.join(', ')}`;
}

function jobLine(job: JobRow, withSchedd: boolean): HTMLElement {
  const state = job.failed ? 'failed' : job.status;
  const schedd = withSchedd ? `${job.schedd.split(/[@.]/)[0]}#` : '';
  const cells = [
    element('span', '', `${schedd}${job.cluster}.${job.proc}`),
    element('span', '', job.name),
    element('span', `jc-status jc-${state}`, `${MARKS[state]} ${state}`),
    element('span', '', job.stale ? `(stale) ${job.detail}` : job.detail),
  ];
  const made = line(cells, 'cell');
  made.title = [job.id, `${job.name} ${job.arguments}`, job.detail].join('\n').trim();
  made.classList.toggle('jc-stale', job.stale);
  return made;
}

function line(cells: HTMLElement[], role: string): HTMLElement {
  cells.forEach((cell) => (cell.role = role));
  const made = element('div', 'jc-row', ...cells);
  made.role = 'row';
  return made;
}
