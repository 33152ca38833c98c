import type { Problem } from './model';

type Child = Node | string;

/** Makes an element. Strings become text nodes, so they can never be markup. */
export function element<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  className: string,
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** A button that is off while its work goes on. */
export function button(label: string, work: () => unknown, kind = ''): HTMLButtonElement {
  const made = element('button', `jc-button ${kind}`, label);
  made.type = 'button';
  made.addEventListener('click', () => {
    if (made.ariaBusy !== 'true') {
      made.ariaBusy = 'true';
      void Promise.resolve(work()).finally(() => (made.ariaBusy = null));
    }
  });
  return made;
}

export function input(label: string, placeholder = '', type = 'text'): HTMLInputElement {
  const made = element('input', 'jc-input');
  return Object.assign(made, { type, placeholder, ariaLabel: label, spellcheck: false });
}

export function labelled(label: string, control: HTMLElement): HTMLElement {
  const text = element('span', '', label);
  return control instanceof HTMLInputElement && control.type === 'checkbox'
    ? element('label', 'jc-check', control, text)
    : element('label', 'jc-field', text, control);
}

export function section(title: string, ...children: Child[]): HTMLElement {
  return element('section', 'jc-section', element('h3', 'jc-heading', title), ...children);
}

const drawn = new WeakMap<Element, string>();

/** Redraws only if `data` has changed, so that focus, selections and clicks survive a refresh. */
export function redraw(node: Element, data: unknown, draw: () => Child[]): void {
  const signature = JSON.stringify(data);
  if (drawn.get(node) !== signature) {
    drawn.set(node, signature);
    const focused =
      node.contains(document.activeElement) && (document.activeElement as HTMLElement).dataset.key;
    node.replaceChildren(...draw());
    if (focused) {
      node
        .querySelector<HTMLElement>(`[data-key="${CSS.escape(focused)}"]`)
        ?.focus({ preventScroll: true });
    }
  }
}

export function showProblems(node: Element, problems: Problem[]): void {
  const texts = problems.map(({ message, hint, advertised, error, pending }) => {
    const counts = Object.entries(advertised ?? {}).filter(([, count]) => count > 0);
    const listed = counts
      .map(([status, count]) => `${count.toLocaleString()} ${status}`)
      .join(', ');
    const said = message + (listed && ` The collector counts ${listed} there, for all users.`);
    return pending
      ? ['jc-pending', 'Waiting for HTCondor to answer. Some jobs may not be shown yet.', '']
      : [error === false ? 'jc-warning' : '', said, hint];
  });
  const distinct = [...new Map(texts.map((each) => [each.join(), each])).values()];
  redraw(node, distinct, () =>
    distinct.map(([tone = '', message = '', hint = '']) => {
      const banner = element('div', `jc-problem ${tone}`, message, element('div', 'jc-hint', hint));
      banner.role = tone === 'jc-pending' ? 'status' : 'alert';
      return banner;
    }),
  );
}

/** Runs `work` at most once at a time, and once more if it was asked for meanwhile. */
export function coalesced(work: () => Promise<unknown>, pause = 0): () => void {
  let running = false;
  let again = false;
  const run = async (): Promise<void> => {
    running = true;
    try {
      do {
        again = false;
        await work();
        await new Promise((resolve) => setTimeout(resolve, pause));
      } while (again);
    } finally {
      running = false;
    }
  };
  return () => (running ? void (again = true) : void run());
}
