import { h } from '../lib/dom.js';
import { ago, count } from '../lib/format.js';
import { feed } from '../lib/live.js';
import { amend, jobLink, link } from '../lib/route.js';
import { scheduleText } from '../parts/settings.js';
import { badge, chips, empty, flags, heading, loaded, pageSize, pager, search, stack, table } from '../parts/widgets.js';

const healths = ['invalid', 'parked', 'stuck', 'overdue', 'failed', 'blocked', 'no node', 'retrying', 'disputed', 'paused', 'overridden', 'ok'];
const kinds = ['scheduled', 'follow-up', 'broadcast'];

export const nameCell = (job) => [
  h('a', { href: jobLink(job) }, job.name),
  job.description && h('div.muted.clip', { title: job.description }, job.description),
];

const list = (jobs) => table(jobs, (job) => job.name, [
  ['Job', nameCell, 'lead'],
  ['Health', (job) => [badge(job.health), flags(job)]],
  ['Schedule', (job) => (job.kind === 'queue' ? 'queue' : [scheduleText(job), job.kind === 'broadcast' && h('span.muted', null, ' on every node')])],
  ['Shards', (job) => h('span.line.tight', null, stack(job.looks), count(job.shards))],
  ['Last run', (job) => ago(job.lastStarted), 'when'],
  ['Next run', (job) => ago(job.paused ? undefined : job.next), 'when'],
]);

export function jobs({ q, health, kind, offset }) {
  const found = feed('jobs', { q, health, kind, offset, limit: pageSize });
  const counts = found.data?.healths ?? {};
  const chip = (value, text = value === 'disputed' ? 'nodes disagree' : value) => (counts[value] > 0 || value === health) && [value, text, counts[value] ?? 0];
  const onchange = ({ target }) => amend({ kind: target.value, offset: undefined });
  const none = q || health || kind ? empty('No job matches', h('a', { href: link('jobs') }, 'Clear the filters'))
    : empty('No jobs yet', 'A job shows here as soon as a running node registers it.');
  return [
    heading('Jobs', h('div.line', null, search('q', 'Search jobs'),
      h('select', { 'aria-label': 'Kind', onchange }, h('option', { value: '' }, 'All kinds'),
        kinds.map((value) => h('option', { value, selected: value === kind }, value))))),
    h('section.card', null,
      h('header', null, chips('health', [[undefined, 'All'], chip('attention', 'Needs attention'), ...healths.map((value) => chip(value))])),
      loaded(found, (page) => [page.jobs.length ? list(page.jobs) : none, pager(page.total)])),
  ];
}
