/** A graph that the server has drawn as SVG. */

import { element } from './dom';

/** `open` gets the `data-<kind>` of the box that was clicked. */
export function graph(svg: string, kind: string, open: (id: string) => void): HTMLElement {
  // The server has escaped every name in it.
  const picture = new DOMParser().parseFromString(svg, 'image/svg+xml').documentElement;
  const onChoice = ({ target }: Event): void => {
    const id = (target as Element).closest(`[data-${kind}]`)?.getAttribute(`data-${kind}`);
    return id ? open(id) : undefined;
  };
  picture.addEventListener('click', onChoice);
  picture.addEventListener('keydown', (event) => event.key === 'Enter' && onChoice(event));
  return element('div', 'jc-dag', picture);
}
