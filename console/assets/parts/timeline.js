// A job's latest runs by scheduled time and shard, and the errors among them.
import { now } from '../lib/api.js';
import { h, svg } from '../lib/dom.js';
import { shardList, stamp, time, wall, zoneName } from '../lib/format.js';
import { amended } from '../lib/route.js';
import { rerun } from './job-actions.js';
import { badge, button, buttons, card, cardWidth, empty, errorText, legend, loaded, outcomeOf, tone } from './widgets.js';

const marks = { succeeded: '', mended: '↻', closed: '·', skipped: '–', failed: '×' };
const legends = { mended: 'failed, then rerun successfully', closed: 'failed, then dismissed or superseded' };
const [step, size] = [23, 20];

function rowName(t, first) {
  const last = Math.min(first + t.perRow, t.shards) - 1;
  if (t.nodes) return last > first ? `${t.nodes[first]} +${last - first}` : t.nodes[first];
  return last > first ? `${first}–${last}` : `shard ${first}`;
}

function grid(t, params) {
  const left = Math.min(130, 12 + 7 * Math.max(6, ...t.rows.map((first) => rowName(t, first).length)));
  const fires = t.fires.slice(0, Math.floor((cardWidth() - left) / step)).reverse();
  const bottom = t.rows.length * step;
  const days = wall(fires[0].at).slice(0, 10) !== wall(now()).slice(0, 10);
  const label = (at) => (days ? wall(at).slice(5, 16).replace('T', ' ') : wall(at).slice(11));
  const cell = (fire, outcome, row) => {
    const shard = t.perRow === 1 && !t.nodes ? String(t.rows[row]) : undefined;
    const chosen = fire.at === params.at && (params.shard ?? shard) === shard;
    return svg('a.cell', {
      href: amended({ at: fire.at, shard }), class: `${tone(outcome)} is-${outcome}`, 'data-key': row,
      'aria-current': chosen && 'true', tabindex: outcome === 'succeeded' && -1,
    },
    svg('title', null, `${rowName(t, t.rows[row])}: ${legends[outcome] ?? outcome}\n${stamp(fire.at)}${fire.cause ? `, ${fire.cause}` : ''}`),
    svg('rect', { y: row * step + 2, width: size, height: size, rx: fire.cause ? size / 2 : 4 }),
    svg('text', { x: size / 2, y: row * step + 16 }, marks[outcome]));
  };
  return svg('svg.timeline', { width: cardWidth(), height: bottom + 20, 'aria-label': 'Runs by shard' },
    t.rows.map((first, row) => svg('text', { x: left - 8, y: row * step + 16, 'text-anchor': 'end' }, rowName(t, first))),
    fires.map((fire, i) => svg('g', { transform: `translate(${left + i * step})`, 'data-key': fire.at },
      fire.cells.map((outcome, row) => outcome && cell(fire, outcome, row)),
      (fires.length - 1 - i) % 4 === 0 && svg('text', { x: size, y: bottom + 16, 'text-anchor': 'end' }, label(fire.at)))));
}

export const timelineCard = (timeline, params) => card('Runs', h('span.muted', null, `By scheduled time, in ${zoneName()}. Select a run to see what happened.`),
  loaded(timeline, (t) => (t.fires.length
    ? h('div.pad', null, grid(t, params),
      legend([...Object.entries(marks).map(([word, sign]) => [word, legends[word] ?? word, sign]), ['triggered', 'triggered']]))
    : empty('No runs yet', 'They show here as they end. Trigger the job to see one now.'))));

export const errorsCard = (job, failures) => failures?.length > 0 && card('Errors', null,
  h('ul.findings.capped', null, failures.map((f) => h('li', { 'data-key': `${f.at} ${f.shards[0]} ${outcomeOf(f)} ${f.error}` },
    h('div.line', null,
      badge(outcomeOf(f)), time(f.at), !job.spec.broadcast && h('span.muted', null, shardList(f.shards)),
      buttons(h('a.button', { href: amended({ at: f.at, shard: undefined }) }, 'Why'),
        !f.closed && !job.spec.broadcast && button('Rerun', () => rerun(job.spec.name, f.at, f.shards)))),
    errorText(f.error)))));
