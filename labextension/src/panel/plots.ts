/** Two small SVG plots, in the theme's colours. */

import { element } from '../shared/dom';
import { clock, countOf } from '../shared/format';

export interface Bin {
  from: number;
  to: number;
  jobs: number;
}

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [380, 140, 58, 370, 14, 118];
const MAX_SCALE = 4;
type Format = (value: number) => string;

function shape(
  tag: string,
  attributes: Record<string, string | number>,
  ...children: (Node | string)[]
): SVGElement {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, String(value)));
  node.append(...children);
  return node;
}

function label(x: number, y: number, anchor: string, text: string): SVGElement {
  return shape('text', { x, y, 'text-anchor': anchor }, text);
}

/** `edges` are the labels at the left, right, bottom and top. `summary` describes the plot. */
function figure(title: string, summary: string, edges: string[], marks: SVGElement[]): HTMLElement {
  const [left = '', right = '', bottom = '', top = ''] = edges;
  const picture = shape(
    'svg',
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: 'img', 'aria-label': `${title}: ${summary}` },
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
    element('span', 'jc-hint', summary),
  );
  return element('figure', 'jc-plot', caption, ...(marks.length ? [picture] : []));
}

/** Usage over time, as steps, against the request as a dashed line. */
export function usagePlot(
  title: string,
  points: [number, number][],
  request: number,
  format: Format,
): HTMLElement {
  const [first, last] = [points[0], points.at(-1)];
  if (!first || !last) {
    return figure(title, 'not measured yet', [], []);
  }
  const peak = Math.max(...points.map(([, value]) => value));
  const maximum = Math.max(peak, request) || 1;
  const x = (time: number): number =>
    LEFT + ((time - first[0]) / (last[0] - first[0] || 1)) * (RIGHT - LEFT);
  const y = (value: number): number => BOTTOM - (value / maximum) * (BOTTOM - TOP);
  const line = `M${LEFT},${y(first[1])}${points.map(([time, value]) => `H${x(time)}V${y(value)}`).join('')}H${RIGHT}`;
  const marks = [
    shape('path', { class: 'jc-area', d: `${line}V${BOTTOM}H${LEFT}Z` }),
    shape('path', { class: 'jc-curve', d: line }),
    shape('path', { class: 'jc-request', d: `M${LEFT},${y(request)}H${RIGHT}` }),
    label(RIGHT, y(request) - 4, 'end', 'request'),
  ];
  const summary = `at most ${format(peak)}, of ${format(request)} requested`;
  return figure(title, summary, [clock(first[0]), clock(last[0]), '0', format(maximum)], marks);
}

/** How many jobs used how much, against the request as a dashed line. */
export function histogram(
  title: string,
  summary: string,
  bins: Bin[],
  request: number | null,
  format: Format,
): HTMLElement {
  const last = bins.at(-1);
  if (!last) {
    return figure(title, 'not measured yet', [], []);
  }
  const maximum = Math.max(...bins.map((bin) => bin.jobs));
  // A request that is further off would squeeze the bars into one.
  const fits = !!request && request <= MAX_SCALE * last.to;
  const end = Math.max(last.to, fits ? request : 0);
  const x = (value: number): number => LEFT + (value / end) * (RIGHT - LEFT);
  const marks = bins.map(({ from, to, jobs }) => {
    const height = jobs && Math.max((jobs / maximum) * (BOTTOM - TOP), 1);
    const place = { x: x(from) + 1, y: BOTTOM - height, width: x(to) - x(from) - 2, height };
    const tip = `${format(from)} to ${format(to)}: ${countOf(jobs, 'job')}`;
    return shape('rect', place, shape('title', {}, tip));
  });
  if (fits) {
    marks.push(shape('path', { class: 'jc-request', d: `M${x(request)},${TOP}V${BOTTOM}` }));
    marks.push(label(RIGHT, TOP - 4, 'end', `request: ${format(request)}`));
  } else if (request) {
    marks.push(label(RIGHT, TOP - 4, 'end', `request: ${format(request)} →`));
  }
  return figure(title, summary, ['0', format(end), '0', countOf(maximum, 'job')], marks);
}
