// The jobs before and after this one, left to right, and the upstreams that a run is waiting for.
import { h, svg } from '../lib/dom.js';
import { shardList, time } from '../lib/format.js';
import { link } from '../lib/route.js';
import { card, loaded, tone } from './widgets.js';

const box = { width: 200, height: 54 };
const pitch = { x: 256, y: 68 };

/** Puts each job one column past its deepest upstream. */
function arrange(jobs) {
  const byName = new Map(jobs.map((job) => [job.name, job]));
  const depths = new Map();
  function depth(name) {
    if (!depths.has(name)) {
      depths.set(name, 0); // Ends a cycle, which an invalid job can be part of.
      depths.set(name, Math.max(0, ...(byName.get(name).after ?? []).filter((up) => byName.has(up)).map((up) => depth(up) + 1)));
    }
    return depths.get(name);
  }
  const filled = [];
  return new Map(jobs.toSorted((a, b) => (a.name < b.name ? -1 : 1)).map((job) => {
    const column = depth(job.name);
    filled[column] = (filled[column] ?? 0) + 1;
    return [job.name, { job, x: column * pitch.x, y: (filled[column] - 1) * pitch.y }];
  }));
}

function waitReason(upstream) {
  if (upstream.failed) return `waits: ${shardList(upstream.failed)} failed`;
  return upstream.missing ? `waits for ${shardList(upstream.missing)}` : 'waits for its run';
}

function edge(from, to, verdict) {
  const [x1, y1, x2, y2] = [from.x + box.width, from.y + box.height / 2, to.x, to.y + box.height / 2];
  const middle = (x1 + x2) / 2;
  return svg('path', {
    class: verdict && `${tone(verdict)} is-${verdict}`, d: `M${x1},${y1} C${middle},${y1} ${middle},${y2} ${x2 - 2},${y2} m-6,-5 l6,5 l-6,5`,
  });
}

function drawing(name, jobs, why) {
  const places = arrange(jobs);
  const all = [...places.values()];
  const upstreams = new Map((why?.at ? why.upstreams ?? [] : []).map((up) => [up.job, up]));
  const [width, height] = [Math.max(...all.map((p) => p.x)) + box.width, Math.max(...all.map((p) => p.y)) + box.height];
  return h('div.graph', { style: `width: ${width}px; height: ${height}px` },
    svg('svg', { width, height, 'aria-hidden': 'true' }, all.map((to) => (to.job.after ?? []).map((up) =>
      places.has(up) && edge(places.get(up), to, to.job.name === name && upstreams.get(up)?.verdict)))),
    all.map(({ job, x, y }) => {
      const upstream = upstreams.get(job.name);
      const waits = upstream && upstream.verdict !== 'succeeded';
      return h('a.vertex', {
        href: link('job', { name: job.name }), class: tone(waits ? upstream.verdict : job.health), title: job.name, 'data-key': job.name,
        'aria-current': job.name === name && 'true', style: `left: ${x}px; top: ${y}px; width: ${box.width}px; height: ${box.height}px`,
      }, h('strong', null, job.name), h('small', null, waits ? waitReason(upstream) : job.health));
    }));
}

export const graphCard = (name, graph, why) =>
  card('Flow', why?.upstreams && why.at && h('span.muted', null, 'For the run at ', time(why.at)),
    loaded(graph, ({ jobs, cut }) => h('div.scroll.pad', null,
      drawing(name, jobs, why), cut && h('p.muted', null, `Only the nearest ${jobs.length} jobs are shown.`))));
