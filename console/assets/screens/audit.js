import { h } from '../lib/dom.js';
import { time } from '../lib/format.js';
import { feed } from '../lib/live.js';
import { link } from '../lib/route.js';
import { empty, heading, loaded, pageSize, pager, search, table } from '../parts/widgets.js';

function target({ action, target: name }) {
  if (action.endsWith('drain')) return link('nodes');
  return link(action.endsWith(' task') ? 'queue' : 'job', { name });
}

const list = (entries) => table(entries, (_, i) => i, [
  ['When', (e) => time(e.at), 'lead'],
  ['Who', (e) => e.actor],
  ['Action', (e) => h('strong', null, e.action)],
  ['Target', (e) => h('a', { href: target(e) }, e.target)],
  ['Detail', (e) => e.detail && h('code', null, e.detail)],
]);

export function audit({ q, offset }) {
  const none = q ? empty('No action matches', 'The audit trail holds the last 1,000 actions.')
    : empty('No actions yet', 'Triggers, pauses, overrides and the like show here, whether from the console, the command line or code.');
  return [
    heading('Audit trail', search('q', 'Search the trail')),
    h('section.card', null,
      loaded(feed('audit', { q, offset, limit: pageSize }), (page) => [page.entries.length ? list(page.entries) : none, pager(page.total)])),
  ];
}
