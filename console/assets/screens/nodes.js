import { post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { ago, count } from '../lib/format.js';
import { feed } from '../lib/live.js';
import { link } from '../lib/route.js';
import { ask } from '../parts/dialog.js';
import { badge, button, buttons, empty, heading, loaded, stack, sum, table } from '../parts/widgets.js';

const drain = (name) => ask({
  title: `Drain ${name}`, verb: 'Drain',
  text: 'The node hands over each shard when its run ends, and takes no more, even after a restart. Jobs that no other node declares will wait.',
  submit: () => post('node/drain', { name }).then(() => 'Draining.'),
});

const undrain = (name) => ask({
  title: `Undrain ${name}`, verb: 'Undrain', text: 'The node will take shards again.',
  submit: () => post('node/undrain', { name }).then(() => 'Undrained.'),
});

function state(n) {
  if (n.gone) return [badge('gone'), ' ', h('span.muted', null, ago(n.gone))];
  if (n.standby) return [badge('standby'), h('div.muted', null, 'waits for older nodes to stop')];
  return [badge(n.drained ? 'drained' : n.draining ? 'draining' : 'live'), n.leader && badge('leader'), n.draining && h('div.muted', null, n.draining)];
}

function list(all) {
  const most = Math.max(1, ...all.map((n) => sum(n.looks)));
  const action = (n) => (n.drained ? button('Undrain', () => undrain(n.id)) : button('Drain', () => drain(n.id)));
  return table(all, (n) => n.lease || n.id, [
    ['Node', (n) => [h('strong', null, n.id), n.host && h('div.muted', null, `${n.host}, pid ${n.pid}`)], 'lead'],
    ['State', state],
    ['Shards', (n) => h('span.line.tight', null, stack(n.looks, most), count(sum(n.looks)))],
    ['Planned', (n) => h('span', { title: 'Shards that the leader has assigned to it, not counting broadcasts' }, count(n.planned)), 'number'],
    ['Running', (n) => h('span', { title: 'Runs and tasks in progress' }, count(n.running)), 'number'],
    ['Weight', (n) => n.weight || '', 'number'],
    all.some((n) => n.labels) && ['Labels', (n) => Object.entries(n.labels ?? {}).map((pair) => badge('', pair.join('=')))],
    ['Build', (n) => n.build && h('code', null, n.build)],
    ['Joined', (n) => ago(n.joined), 'when'],
    ['', (n) => !n.gone && buttons(action(n)), 'actions'],
  ]);
}

export const nodes = () => [
  heading('Nodes', h('a', { href: link('map') }, 'See their shards on the map')),
  h('section.card', null, loaded(feed('nodes'), (reply) => (reply.nodes.length ? list(reply.nodes)
    : empty('No node is running', 'Each replica of your service shows here while its ', h('code', null, 'Node.Run'), ' is running.')))),
];
