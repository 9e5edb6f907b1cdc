// The overview's charts of runs and lateness.
import { svg } from '../lib/dom.js';
import { count, duration, stamp, wall } from '../lib/format.js';

const height = 150;
const [left, top, bottom] = [52, 8, 22];

/** The least round number that is no less than n, and whose half is round too. */
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return [1, 2, 4, 6, 8, 10].find((step) => step * power >= n) * power;
}

/** marks draws a bar's shapes, given its place and a function from value to height. */
function chart({ bars, width: barSpan }, width, { label, most, format, marks, describe }) {
  const step = (width - left) / bars.length;
  const y = (value) => height - bottom - (value / most) * (height - top - bottom);
  // Labels fall on round times, so that they move with their bars.
  const every = width < 450 ? 24 : 12;
  const labelled = (bar, i) => (Date.parse(bar.at) / (barSpan / 1e6)) % every === 0 && i < bars.length - 2;
  return svg('svg.chart', { width, height, role: 'img', 'aria-label': label },
    [0, most / 2, most].map((value) => [
      svg('line.grid', { x1: left, x2: width, y1: y(value), y2: y(value) }),
      svg('text', { x: left - 6, y: y(value) + 4, 'text-anchor': 'end' }, value ? format(value) : '0'),
    ]),
    bars.map((bar, i) => svg('g', null,
      svg('title', null, `${stamp(bar.at)}\n${describe(bar)}${bar.partial ? '\nSome runs in this period may be missing.' : ''}`),
      svg('rect.backdrop', { class: bar.partial && 'partial', x: left + i * step, width: step, y: top, height: y(0) - top }),
      marks(bar, (kind, from, to) => to > from && svg('rect', {
        class: kind, x: left + i * step + 0.5, width: step - 1, y: Math.min(y(to), y(from) - 2), height: Math.max(y(from) - y(to), 2),
      })),
      labelled(bar, i) && svg('text', { x: left + i * step, y: height - 5, 'text-anchor': 'middle' }, wall(bar.at).slice(11, 16)))));
}

export const runsChart = (activity, width) => chart(activity, width, {
  label: 'Runs over time',
  most: ceiling(Math.max(2, ...activity.bars.map((bar) => bar.succeeded + bar.failed))),
  format: count,
  marks: (bar, mark) => [mark('tone-good', 0, bar.succeeded), mark('tone-bad', bar.succeeded, bar.succeeded + bar.failed)],
  describe: (bar) => `${count(Math.round(bar.succeeded))} succeeded, ${count(Math.ceil(bar.failed))} failed`,
});

export const latenessChart = (activity, width) => chart(activity, width, {
  label: 'Lateness over time',
  most: ceiling(Math.max(2e6, ...activity.bars.map((bar) => bar.lateMax ?? 0))),
  format: duration,
  marks: (bar, mark) => [mark('tone-busy is-waiting', 0, bar.lateMax), mark('tone-busy', 0, bar.lateMean)],
  describe: (bar) => (bar.lateMax ? `mean ${duration(bar.lateMean)}, worst ${duration(bar.lateMax)}` : 'No scheduled run'),
});
