// Nodes against shards. A shard keeps its column, so a failover is cells that slide from one row to another.
import { h, svg } from '../lib/dom.js';
import { count, plural } from '../lib/format.js';
import { feed } from '../lib/live.js';
import { amended, link } from '../lib/route.js';
import { eventList } from '../parts/events.js';
import { card, cardWidth, empty, heading, legend, loaded, looksIn, search, signs, tone } from '../parts/widgets.js';

const [leastStep, greatestStep, rowHeight, slant] = [18, 44, 36, 74];

const shorten = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join('')}…` : text);

function geometry() {
  const left = cardWidth() > 600 ? 150 : 96;
  // The last slanted name needs room to the right.
  const room = cardWidth() - left - (cardWidth() > 600 ? 50 : 24);
  return { left, room, perBand: Math.max(1, Math.floor(room / leastStep)) };
}

function rowsOf(m) {
  const owned = [...m.nodes, {}].map(() => 0);
  for (const column of m.columns) for (const cell of column.cells) owned[cell.row] += cell.shards;
  const role = (n) => (n.gone ? 'gone' : n.drained ? 'drained' : n.draining ? 'draining' : n.leader && 'leader');
  return [...m.nodes.map((n) => ({ name: n.id, role: role(n) })), { name: 'No node', orphans: true }]
    .map((row, i) => ({ ...row, note: row.role === 'gone' ? 'gone' : [count(owned[i]), row.role].filter(Boolean).join(' · ') }));
}

function target(m, column, index) {
  const from = m.from + index * m.perColumn;
  if (m.perColumn > 1) return amended({ from, to: Math.min(from + m.perColumn, m.to) });
  return column.queue ? link('queue', { name: column.job }) : link('job', { name: column.job, shard: column.broadcast ? undefined : column.shard });
}

function cell(m, rows, { column, index, x, step }, c) {
  const single = m.perColumn === 1;
  const size = Math.min(step - 3, 26);
  const what = single ? `${column.job}, shard ${column.shard}: ${c.look}`
    : `${plural(c.shards, 'shard')} from ${column.job}, shard ${column.shard}: at worst ${c.look}`;
  return svg('a.cell', {
    href: target(m, column, index), class: `${tone(c.look)} is-${c.look}${c.moved ? ' moved' : ''}`, tabindex: c.look === 'idle' && single && -1,
    'data-key': single && !column.broadcast ? `${column.shard} ${column.job}` : `${index}:${c.row}`, 'data-node': rows[c.row].name,
    style: `transform: translate(${x + (step - size) / 2}px, ${c.row * rowHeight + (rowHeight - size) / 2}px)`,
  },
  svg('title', null, `${what}\n${rows[c.row].name}${c.moved ? ', just moved here' : ''}`),
  svg('rect', { width: size, height: size, rx: 4 }),
  svg('text', { x: size / 2, y: size / 2 + 4 }, signs[c.look]));
}

/** Names each job above its first column. Columns get shard numbers if they hold several shards, or if there is only one job. */
function header(m, place, i, places) {
  const { column, x, step } = place;
  const oneJob = m.columns[0].job === m.columns.at(-1).job;
  const begins = i === 0 || places[i - 1].column.job !== column.job;
  if (oneJob) {
    const every = Math.ceil((8 + 7 * String(m.columns.at(-1).shard).length) / step);
    return i % every === 0 && !column.broadcast && svg('text', { x: x + step / 2, y: -6, 'text-anchor': 'middle' }, column.shard);
  }
  if (m.perColumn > 1 ? i % 4 !== 0 : !begins) return null;
  const text = shorten(column.job, cardWidth() > 600 ? 16 : 12) + (m.perColumn > 1 && column.shard ? ` ${column.shard}` : '');
  return [
    svg('line.grid', { x1: x, x2: x, y1: 0, y2: (m.nodes.length + 1) * rowHeight }),
    svg('text.job', { transform: `translate(${x + 8}, -5) rotate(${cardWidth() > 600 ? -40 : -62})` }, svg('title', null, column.job), text),
  ];
}

function band(m, rows, first, length) {
  const { left, room } = geometry();
  const step = Math.min(greatestStep, room / length);
  const places = m.columns.slice(first, first + length).map((column, i) => ({ column, index: first + i, x: left + i * step, step }));
  const top = m.columns[0].job === m.columns.at(-1).job ? 22 : slant;
  return svg('svg.map', { width: cardWidth(), height: top + rows.length * rowHeight, 'aria-label': 'Shards by node' },
    svg('g', { transform: `translate(0, ${top})` },
      svg('g', null, rows.map((row, i) => svg('g.lane', { class: row.orphans ? 'orphans' : row.role, transform: `translate(0, ${i * rowHeight})` },
        svg('title', null, row.name),
        svg('rect', { y: 1, width: cardWidth(), height: rowHeight - 2, rx: 5 }),
        svg('text.node', { x: 8, y: 15 }, shorten(row.name, Math.floor((left - 10) / 7))),
        svg('text', { x: 8, y: 29 }, row.note)))),
      svg('g', null, places.map((place, i) => header(m, place, i, places))),
      svg('g', null, places.map((place) => place.column.cells.map((c) => cell(m, rows, place, c))))));
}

function matrix(m) {
  const rows = rowsOf(m);
  const bands = Math.ceil(m.columns.length / geometry().perBand);
  const length = Math.ceil(m.columns.length / bands);
  return h('div.pad', null,
    Array.from({ length: bands }, (_, i) => band(m, rows, i * length, length)),
    legend([...looksIn(m.looks).map((look) => [look, `${count(m.looks[look])} ${look}`, signs[look]]), ['moved', 'just moved']]));
}

export function map({ job, q, from, to }) {
  const { perBand } = geometry();
  const shards = feed('map', { job, q, from, to, columns: perBand * (perBand > 30 ? 2 : 6) });
  const narrowed = (m) => m.to - m.from < m.total;
  const scope = (m) => h('div.line', null,
    h('span.muted', null, narrowed(m) ? `${count(m.to - m.from)} of ` : '', plural(m.total, 'shard'),
      m.perColumn > 1 && `, ${count(m.perColumn)} per column. A cell shows its worst shard; select it to zoom in.`),
    narrowed(m) && h('a.button', { href: amended({ from: undefined, to: undefined }) }, 'Zoom out'));
  return [
    heading('Shard map', job ? chosenJob(job) : search('q', 'Filter by job')),
    loaded(shards, (m) => [
      card('Shards by node', scope(m), m.columns.length ? matrix(m)
        : empty('No shards', job || q || from ? 'No job matches.' : 'Each job’s shards show here, in the row of the node that owns them.')),
      card('Moves', null, eventList(m.events)),
    ]),
  ];
}

const chosenJob = (name) => h('div.line', null, h('a', { href: link('job', { name }) }, name), h('a.button', { href: link('map') }, 'All jobs'));
