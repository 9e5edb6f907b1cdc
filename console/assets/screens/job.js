import { h } from '../lib/dom.js';
import { ago } from '../lib/format.js';
import { feed } from '../lib/live.js';
import { link } from '../lib/route.js';
import { graphCard } from '../parts/graph.js';
import { backfill, pause, remove, rerun, resume, trigger } from '../parts/job-actions.js';
import { scheduleCard, scheduleText, settingsCard } from '../parts/settings.js';
import { requestsCard, shardsCard } from '../parts/shards.js';
import { errorsCard, timelineCard } from '../parts/timeline.js';
import { whyCard } from '../parts/why.js';
import { badge, button, buttons, empty, flags, loaded, pageSize, reasons } from '../parts/widgets.js';
import { windowsCard } from '../parts/windows.js';

function actions({ spec, paused, kind }) {
  const { name } = spec;
  return buttons(
    button('Trigger', () => trigger(name), { role: 'service' }),
    !spec.broadcast && button('Rerun', () => rerun(name)),
    kind === 'scheduled' && !/@(manual|delay)/i.test(spec.schedule) && button('Backfill', () => backfill(name)),
    paused ? button('Resume', () => resume(name), { kind: 'solid' }) : button('Pause', () => pause(name)),
    button('Delete', () => remove(name), { kind: 'danger' }));
}

/** The top of a job's or a queue's screen. */
export const title = (job, { name, description }, controls, when) => h('div.heading', { 'data-key': 'heading' },
  h('div', null, h('div.line', null, h('h1', null, name), badge(job.health), flags(job)),
    description && h('p.muted.prose', null, description), when && h('p', null, when)),
  controls);

export function job(params) {
  const { name, at, shard, look, offset } = params;
  return loaded(feed('job', { name, shard, look, offset, limit: pageSize }), (j) => {
    if (j.queue) return empty('This is a queue', h('a', { href: link('queue', { name }) }, 'See its tasks'));
    const why = feed('job/why', { name, at, shard });
    const timeline = feed('job/timeline', { name });
    return [
      title(j, j.spec, actions(j), [scheduleText(j.spec), j.next && !j.paused && h('span.muted', null, ' · next run ', ago(j.next))]),
      reasons(j),
      windowsCard(name, j.openWindows),
      whyCard(j, why, params),
      (j.spec.after || j.followers) && graphCard(name, feed('job/graph', { name }), why.data),
      requestsCard(j),
      timelineCard(timeline, params),
      shardsCard(j, params),
      errorsCard(j, timeline.data?.failures),
      h('div.columns', { 'data-key': 'columns' }, scheduleCard(j), settingsCard(j)),
    ];
  });
}
