import { h } from '../lib/dom.js';
import { ago, count, duration, plural, zoneName } from '../lib/format.js';
import { feed } from '../lib/live.js';
import { jobLink, link } from '../lib/route.js';
import { latenessChart, runsChart } from '../parts/chart.js';
import { eventList } from '../parts/events.js';
import { badge, card, cardWidth, chips, empty, legend, loaded, looksIn, pageSize, stack, sum } from '../parts/widgets.js';

function trouble(job) {
  const looks = looksIn(job.looks).filter((look) => !['idle', 'waiting', 'running', 'paused'].includes(look)).reverse();
  const noun = job.kind === 'queue' ? 'partition' : 'shard';
  const shards = looks.map((look) => `${count(job.looks[look])} ${look === 'no node' ? 'with no node' : look}`).join(', ');
  const text = [
    shards && `${plural(job.shards, noun)}: ${shards}`, ...(job.reasons ?? []).map((r) => r.alert && r.text),
    job.disputed && 'the nodes declare different settings',
  ];
  const word = ['ok', 'paused'].includes(job.health) ? 'nodes disagree' : job.health;
  return item(word, jobLink(job), job.name, text.filter(Boolean).join('; '), job.error);
}

const item = (word, href, name, text, error) => h('li.trouble', { 'data-key': href }, h('span', null, badge(word)),
  h('div.grow', null, h('a', { href }, name), ' · ', h('span.muted', null, text), error && h('div.clip.bad', { title: error }, error)));

function attention(o) {
  const all = o.troubled > o.attention.length && h('a', { href: link('jobs', { health: 'attention' }) }, `All ${count(o.troubled)}`);
  if (o.troubled) return card('Needs attention', all, h('ul.rows', null, o.attention.map(trouble)));
  return h('section.card.all-well', { 'data-key': 'well' }, h('span.dot.tone-good'), h('strong', null, 'Nothing needs attention'),
    h('span.muted', null, 'Every job and queue is ok or paused, and the nodes agree.'));
}

const tile = (href, name, n, note) => h('a.card.tile', { href }, h('span.muted', null, name), h('strong', null, count(n)), h('small.muted', null, note));

function charts(activity) {
  const width = cardWidth() > 800 ? (cardWidth() - 24) / 2 : cardWidth();
  const unknown = activity.bars.some((bar) => bar.partial) && [['unknown', 'may be incomplete']];
  return h('div.charts.pad', null,
    h('figure', null, h('figcaption', null, `Runs ended per ${duration(activity.width)}`), runsChart(activity, width),
      legend([['succeeded', 'succeeded'], ['failed', 'failed'], ...(unknown || [])])),
    h('figure', null, h('figcaption', null, 'Lateness of scheduled runs'), latenessChart(activity, width),
      legend([['running', 'mean'], ['waiting', 'worst']])));
}

const welcome = (o) => h('section.card', null, empty('No jobs in this namespace yet',
  o.nodes ? `${plural(o.nodes, 'node')} joined, with nothing registered. ` : 'No node has joined it. ',
  'A job shows here as soon as a running node registers it. If you expected some, check that the namespace at the top is your service’s.'));

export function overview(params) {
  const queues = feed('queues', { limit: pageSize }).data?.queues ?? [];
  const activity = feed('activity', { span: params.span });
  return loaded(feed('overview'), (o) => (o.jobs + o.queues === 0 ? welcome(o) : [
    attention(o),
    h('div.tiles', { 'data-key': 'tiles' },
      tile(link('jobs'), 'Jobs', o.jobs, `${count(o.paused)} paused`),
      tile(link('map'), 'Shards', sum(o.looks), stack(o.looks)),
      tile(link('nodes'), 'Nodes', o.nodes, o.nodes ? 'live' : 'nothing can run'),
      tile(link('queues'), 'Pending tasks', queues.reduce((n, q) => n + q.tasks.pending, 0),
        `in ${queues.length < o.queues ? `${count(queues.length)} of ` : ''}${plural(o.queues, 'queue')}`)),
    card('Activity', h('div.line', null, h('span.muted', null, zoneName()), chips('span', [[undefined, '5 min'], ['1h', '1 h'], ['24h', '24 h']])),
      loaded(activity, charts)),
    h('div.columns', { 'data-key': 'columns' },
      card('Coming up', null, o.coming.length
        ? h('ul.rows', null, o.coming.map((job) =>
          h('li', { 'data-key': job.name }, h('span.grow', null, h('a', { href: jobLink(job) }, job.name)), h('span.muted', null, ago(job.next)))))
        : empty('No runs are scheduled', 'The jobs are paused, or run only when triggered.')),
      card('Moves', h('a', { href: link('map') }, 'Shard map'), eventList(o.events))),
  ]));
}
