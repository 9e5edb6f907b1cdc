// The open windows of a job or a queue, and the two ways to close them.
import { post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count, plural, time } from '../lib/format.js';
import { feed } from '../lib/live.js';
import { ask, field } from './dialog.js';
import { badge, button, buttons, card, errorLine, loaded, table } from './widgets.js';

const shown = 20;

/** scope is the part of the body that picks the windows, and n how many it picked when they were listed. */
const rerun = (name, n, scope, joined) => ask({
  title: `Rerun ${plural(n, 'open window')} of ${name}`, verb: 'Rerun',
  text: 'Runs them again, oldest first, with Recovered set. Each closes when its run succeeds.' +
    (joined ? ' A joined range also repeats the successes between its failures.' : ''),
  submit: () => post('job/rerun', { name }, { failed: true, ...scope }).then((request) =>
    `Requested ${plural(request.runs, 'run')}.${request.leftOut ? ` Rerun again for the other ${count(request.leftOut)}.` : ''}`),
});

const dismiss = (name, n, scope) => ask({
  title: `Dismiss ${plural(n, 'open window')} of ${name}`, verb: 'Dismiss', danger: true,
  text: 'Closes them permanently without running them. Their work will not be done.',
  fields: field('reason', 'Reason', {}, 'It goes into the audit trail.'),
  submit: (v) => post('job/dismiss', { name }, { ...scope, reason: v.reason.trim() || undefined })
    .then((reply) => `Dismissed ${plural(reply.dismissed, 'window')}.`),
});

function rangeActions(name, r) {
  const scope = { ...(r.taskID ? { taskID: r.taskID } : { shards: [r.shard] }), from: r.first, to: r.last };
  // Windows whose times are not known cannot be selected separately from the shard's other windows.
  return r.last && buttons(
    button('Rerun', () => rerun(name, r.count, scope, r.joined)),
    button('Dismiss', () => dismiss(name, r.count, scope), { kind: 'danger' }));
}

const list = (name, ranges) => table(ranges, (r) => `${r.taskID ?? r.shard} ${r.since} ${r.first}`, [
  ['Shard or task', (r) => r.taskID ?? `shard ${r.shard}`, 'lead'],
  ['Runs', (r) => (r.last ? [time(r.first), r.last !== r.first && [' to ', time(r.last)]] : 'not known')],
  ['Windows', (r) => [count(r.count), r.joined && badge('joined')], 'number'],
  ['Error', (r) => errorLine(r.error)],
  ['', (r) => rangeActions(name, r), 'actions'],
]);

export function windowsCard(name, openWindows) {
  if (!openWindows) return false;
  const open = feed('job/windows', { name, limit: shown });
  const w = open.data;
  // A run that fails while the dialog is open must not be dismissed unseen.
  const all = w?.total > 0 && buttons(
    button('Rerun all', () => rerun(name, w.count, {}, w.ranges.some((r) => r.joined)), { kind: 'solid' }),
    button('Dismiss all', () => dismiss(name, w.count, { to: w.ranges[0].last && w.last }), { kind: 'danger' }));
  return card('Open windows', h('div.line', null, w?.total > shown && h('span.muted', null, `The oldest ${shown} of ${count(w.total)} ranges`), all),
    loaded(open, (page) => list(name, page.ranges)));
}
