// Nodes that came and went, and the shards that moved.
import { h } from '../lib/dom.js';
import { ago, plural } from '../lib/format.js';
import { empty, tone } from './widgets.js';

const descriptions = {
  joined: (e) => ['ok', `${e.node} joined`],
  left: (e) => ['gone', `${e.node} left`],
  leads: (e) => ['leader', `${e.node} became the leader`],
  moved: (e) => ['running', `${plural(e.shards, 'shard')} moved from ${e.from} to ${e.node}`],
};

export function eventList(events) {
  if (!events.length) return empty('Nothing has moved', 'Nodes that join or leave while the console is open show here, with the shards that move.');
  return h('ul.rows', null, events.map((event) => {
    const [word, text] = descriptions[event.kind](event);
    return h('li', null, h('span.dot', { class: tone(word) }), h('span.grow', null, text), h('span.muted', null, ago(event.at)));
  }));
}
