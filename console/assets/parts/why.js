// What happened to the runs of one scheduled time, in the words of `rota why`.
import { h } from '../lib/dom.js';
import { duration, plural, shardList, time } from '../lib/format.js';
import { feed } from '../lib/live.js';
import { amended } from '../lib/route.js';
import { rerun } from './job-actions.js';
import { badge, button, buttons, card, errorText, loaded, outcomeOf, table } from './widgets.js';

function finding(job, f, at) {
  return h('li', null,
    h('div.line', null, badge(f.verdict), f.shards && h('strong', null, shardList(f.shards)),
      f.verdict === 'failed' && f.shards && buttons(button('Rerun', () => rerun(job.spec.name, f.rerunAt ?? at, f.shards), { kind: 'solid' }))),
    h('p.prose', null, f.text),
    f.advice && h('p.muted', null, f.advice, ' ', f.command && h('code.command', null, f.command)));
}

/** Offers to rerun the upstream shards that a follow-up waits for. */
function upstreamReruns({ at, upstreams = [] }) {
  const offers = upstreams.filter((up) => up.failed)
    .map((up) => button(`Rerun ${shardList(up.failed)} of ${up.job}`, () => rerun(up.job, at, up.failed), { kind: 'solid' }));
  return offers.some(Boolean) && h('div.buttons.offers', null, offers);
}

const runTable = ({ runs }) => runs.length > 0 && table(runs, (_, i) => i, [
  ['Run', (r) => [badge(outcomeOf(r)), r.cause && badge(r.cause)]],
  ['Node', (r) => r.node],
  ['Started', (r) => time(r.started)],
  ['Late', (r) => r.late && duration(r.late), 'number'],
  ['Took', (r) => r.took && duration(r.took), 'number'],
  ['Attempts', (r) => r.attempts, 'number'],
  runs.some((r) => r.error) && ['Error', (r) => errorText(r.error), 'wide'],
]);

export function whyCard(job, why, { at, shard }) {
  const runs = at && shard && feed('job/runs', { name: job.spec.name, shard, from: at, to: at, limit: 10 });
  const aside = h('div.line', null,
    why.data?.at && h('span.muted', null, at ? 'The run at ' : 'The latest run, at ', time(why.data.at), shard && `, shard ${shard}`),
    (at || shard) && h('a.button', { href: amended({ at: undefined, shard: undefined }) }, 'Latest, all shards'));
  // While this time is loading, hide the previous findings, so that nobody reads or reruns them by
  // mistake.
  return card('Why', aside, loaded(why.pending ? {} : why, (e) => [
    h('ul.findings', null, [...e.findings, ...(e.notes ?? [])].map((f) => finding(job, f, e.at)),
      e.more > 0 && h('li.muted', null, `And ${plural(e.more, 'less severe finding')}. Select a shard to see its findings.`)),
    upstreamReruns(e),
    runs?.data && !runs.pending && runTable(runs.data),
  ]));
}
