// A job's shards one by one, and the requests that they have not finished.
import { h } from '../lib/dom.js';
import { ago, count, duration, shardList, time } from '../lib/format.js';
import { may } from '../lib/live.js';
import { amended, link } from '../lib/route.js';
import { cancelRequest, kill, pause, reset, resume, trigger } from './job-actions.js';
import { badge, button, buttons, card, chips, empty, errorLine, looksIn, pager, sum, table } from './widgets.js';

const inProgress = ['running', 'waiting', 'retrying', 'stuck', 'parked'];

function actions(job, s) {
  const { name } = job.spec;
  const held = s.state === 'parked' || (s.paused && !job.paused);
  return buttons(
    inProgress.includes(s.state) && button('Kill', () => kill(name, s.shard, s.next), { kind: 'danger' }),
    button('Trigger', () => trigger(name, [s.shard]), { role: 'service' }),
    held ? button('Resume', () => resume(name, [s.shard])) : button('Pause', () => pause(name, [s.shard])),
    button('Reset', () => reset(name, s.shard)));
}

function state(s) {
  const details = [
    s.look !== s.state && s.state !== 'idle' && s.state, s.paused && s.state !== 'paused' && 'paused', s.cause,
    s.attempt > 1 && `attempt ${s.attempt}`, s.checkpoint && `checkpoint ${s.checkpoint}`,
  ].filter(Boolean).join(', ');
  return [badge(s.look), s.started && h('span.muted', null, ' started ', ago(s.started)), details && h('div.muted.clip', { title: details }, details)];
}

const lastRun = (s) => [
  s.lastOutcome ? [s.lastOutcome, ' ', h('span.muted', null, ago(s.lastStarted), `, took ${duration(s.lastTook)}`)] : h('span.muted', null, 'none yet'),
  errorLine(s.lastError),
];

export function shardsCard(job, params) {
  const { name, broadcast } = job.spec;
  const filters = params.shard && !broadcast ? h('a.button', { href: amended({ shard: undefined }) }, 'All shards')
    : chips('look', [[undefined, 'All', sum(job.looks)], ...looksIn(job.looks).map((look) => [look, look, job.looks[look]])]);
  const shard = (s) => [h('a', { href: amended({ shard: s.shard, look: undefined, offset: undefined }) }, `shard ${s.shard}`),
    s.param && h('div.muted.clip', { title: s.param }, s.param)];
  const rows = broadcast ? job.shards.toSorted((a, b) => (a.node ?? '').localeCompare(b.node)) : job.shards;
  return card('Shards', h('div.line', null, filters, h('a.button', { href: link('map', { job: name }) }, 'Map')),
    rows.length ? table(rows, (s, i) => (broadcast ? i : s.shard), [
      !broadcast && ['Shard', shard, 'lead'],
      ['Node', (s) => s.node ?? h('span.muted', null, 'none'), broadcast && 'lead'],
      ['State', state],
      ['Last run', lastRun],
      ['Due', (s) => ago(s.due)],
      ['Succeeded', (s) => count(s.successes), 'number'],
      ['Failed', (s) => count(s.failures), 'number'],
      !broadcast && may('service') && ['', (s) => actions(job, s), 'actions'],
    ]) : empty('No shards', sum(job.looks) ? 'None matches the filter.' : 'No live node declares this job.'),
    pager(job.total));
}

export const requestsCard = ({ spec, requests }) => requests && card('Waiting requests',
  requests.length > 20 && h('span.muted', null, `The first 20 of ${count(requests.length)}`),
  table(requests.slice(0, 20), (r) => r.id, [
    ['Request', (r) => r.cause, 'lead'],
    ['Scheduled times', (r) => [time(r.first), r.last !== r.first && [' to ', time(r.last)]]],
    ['Shards', (r) => (r.shards ? shardList(r.shards) : 'all')],
    ['Runs made', (r) => [h('progress', { max: r.runs, value: r.made }), ` ${count(r.made)} of ${count(r.runs)}`]],
    ['', (r) => buttons(button('Cancel', () => cancelRequest(spec.name, r), { kind: 'danger' })), 'actions'],
  ]));
