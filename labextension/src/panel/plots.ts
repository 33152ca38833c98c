/** Two small SVG plots, in the theme's colours. */

import { element } from '../shared/dom';
import { clock, countOf } from '../shared/format';

export interface Bin {
  from: number;
  to: number;
  jobs: number;
}

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [380, 140, 58, 370, 14, 118];
type Words = (value: number) => string;

function shape(
  tag: string,
  attributes: Record<string, string | number>,
  ...children: (Node | string)[]
): SVGElement {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, String(value)));
  made.append(...children);
  return made;
}

function label(x: number, y: number, anchor: string, text: string): SVGElement {
  return shape('text', { x, y, 'text-anchor': anchor }, text);
}

/** `edges` are the labels at the left, right, bottom and top. `told` says it all in words. */
function figure(title: string, told: string, edges: string[], marks: SVGElement[]): HTMLElement {
  const [left = '', right = '', bottom = '', top = ''] = edges;
  const picture = shape(
    'svg',
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: 'img', 'aria-label': `${title}: ${told}` },
    ...marks,
    shape('path', { class: 'jc-axis', d: `M${LEFT},${TOP}V${BOTTOM}H${RIGHT}` }),
    label(LEFT, HEIGHT - 6, 'start', left),
    label(RIGHT, HEIGHT - 6, 'end', right),
    label(LEFT - 6, BOTTOM, 'end', bottom),
    label(LEFT - 6, TOP + 4, 'end', top),
  );
  const caption = element(
    'figcaption',
    '',
    element('strong', '', title),
    ' ',
    element('span', 'jc-hint', told),
  );
  return element('figure', 'jc-plot', caption, ...(marks.length ? [picture] : []));
}

/** Use over time, as steps, against the request as a dashed line. */
export function usePlot(
  title: string,
  points: [number, number][],
  request: number,
  words: Words,
): HTMLElement {
  const [first, last] = [points[0], points.at(-1)];
  if (!first || !last) {
    return figure(title, 'not measured yet', [], []);
  }
  const peak = Math.max(...points.map(([, value]) => value));
  const most = Math.max(peak, request) || 1;
  const x = (time: number): number =>
    LEFT + ((time - first[0]) / (last[0] - first[0] || 1)) * (RIGHT - LEFT);
  const y = (value: number): number => BOTTOM - (value / most) * (BOTTOM - TOP);
  const line = `M${LEFT},${y(first[1])}${points.map(([time, value]) => `H${x(time)}V${y(value)}`).join('')}H${RIGHT}`;
  const marks = [
    shape('path', { class: 'jc-area', d: `${line}V${BOTTOM}H${LEFT}Z` }),
    shape('path', { class: 'jc-curve', d: line }),
    shape('path', { class: 'jc-request', d: `M${LEFT},${y(request)}H${RIGHT}` }),
    label(RIGHT, y(request) - 4, 'end', 'request'),
  ];
  const told = `at most ${words(peak)}, of ${words(request)} requested`;
  return figure(title, told, [clock(first[0]), clock(last[0]), '0', words(most)], marks);
}

export function histogram(title: string, bins: Bin[], words: Words): HTMLElement {
  const most = Math.max(...bins.map((bin) => bin.jobs));
  const commonest = bins.find((bin) => bin.jobs === most);
  if (!commonest) {
    return figure(title, 'not measured yet', [], []);
  }
  const span = (bin: Bin): string => `${words(bin.from)} to ${words(bin.to)}`;
  const step = (RIGHT - LEFT) / bins.length;
  const marks = bins.map((bin, at) => {
    const height = (bin.jobs / most) * (BOTTOM - TOP);
    const place = { x: LEFT + at * step + 1, y: BOTTOM - height, width: step - 2, height };
    return shape('rect', place, shape('title', {}, `${span(bin)}: ${countOf(bin.jobs, 'job')}`));
  });
  return figure(
    title,
    `most often ${span(commonest)}`,
    ['0', words(bins.at(-1)!.to), '0', countOf(most, 'job')],
    marks,
  );
}
