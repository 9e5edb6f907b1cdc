// The small pieces that screens are made of.
import { h } from '../lib/dom.js';
import { count, shardList } from '../lib/format.js';
import { may } from '../lib/live.js';
import { amend, amended, route } from '../lib/route.js';
import { show } from './dialog.js';

const tones = {
  good: ['ok', 'idle', 'succeeded', 'mended', 'live'],
  busy: ['running', 'waiting', 'pending', 'leader'],
  warn: ['retrying', 'disputed', 'skipped', 'draining', 'drained', 'resizing', 'deleting', 'nodes disagree'],
  late: ['overdue', 'no node'],
  bad: ['failed', 'lost', 'gone', 'blocked'],
  dire: ['stuck', 'parked', 'invalid'],
};

/** The class that colours a state, health, outcome or verdict. */
export const tone = (word) => `tone-${Object.keys(tones).find((name) => tones[name].includes(word)) ?? 'calm'}`;

/** A shard's display statuses ("looks" in the API), from best to worst, each with a sign for those who cannot tell the colours apart. */
export const signs = {
  idle: '', waiting: '…', running: '›', paused: '‖', retrying: '↻', 'no node': '?', blocked: 'B', failed: '×', overdue: '!',
  stuck: 'S', parked: 'P', invalid: '#',
};

export const looksIn = (looks) => Object.keys(signs).filter((look) => looks[look]);

export const sum = (looks) => Object.values(looks).reduce((a, b) => a + b, 0);

export const badge = (word, text = word === 'mended' ? 'fixed by a rerun' : word) => h('span.badge', { class: tone(word) }, text);

/** The word for a past run: its outcome, unless its failure has been dealt with. */
export const outcomeOf = (run) => (run.mended ? 'mended' : run.closed ? 'closed' : run.outcome);

export const flags = (job) => [
  job.disputed && badge('nodes disagree'),
  job.paused && job.health !== 'paused' && badge('paused'),
  job.overridden && badge('overridden'),
  job.resizing && badge('resizing'),
  job.deleting && badge('deleting'),
];

/** Why a job or queue has its health, worst first. */
export const reasons = (job) => job.reasons && h('section.card', { 'data-key': 'reasons', 'aria-label': 'Health' },
  h('ul.rows', null, job.reasons.map((r) => h('li.trouble', { 'data-key': r.kind }, h('span', null, badge(r.health)),
    h('div.grow', null, r.shards && !job.spec.broadcast && h('strong', null, `${shardList(r.shards)}: `), r.text)))));

export const describeCounts = (looks) => looksIn(looks).map((look) => `${count(looks[look])} ${look}`).join(', ');

/** A bar of shards by display status. Its length is their share of whole. */
export const stack = (looks, whole = sum(looks)) =>
  h('span.stack', { role: 'img', title: describeCounts(looks), 'aria-label': describeCounts(looks) },
    looksIn(looks).map((look) => h('span', { class: tone(look), style: `width: ${(100 * looks[look]) / whole}%` })));

export const legend = (entries) =>
  h('ul.legend', null, entries.map(([word, text, sign]) => h('li', null, h('span.swatch', { class: `${tone(word)} is-${word}` }, sign), text)));

export const heading = (title, ...rest) => h('div.heading', { 'data-key': 'heading' }, h('h1', null, title), rest);

export const card = (title, aside, ...body) =>
  h('section.card', { 'data-key': title, 'aria-label': title }, h('header', null, h('h2', null, title), aside), body);

export const empty = (title, ...hint) => h('div.empty', null, h('strong', null, title), h('p', null, hint));

export const errorText = (text) => text && h('pre.error', { tabindex: 0 }, text);

/** An error's first line, which shows the whole error when clicked. */
export const errorLine = (text) => text && h('button.link.clip.bad', { title: text, onclick: () => show('Error', errorText(text)) }, text);

/** Draws a feed's data once there is some, and else says why there is none. */
export function loaded(feed, draw) {
  if (feed.data) return draw(feed.data);
  if (!feed.error) return h('div.empty.loading', null, 'Loading…');
  return empty(feed.error.code === 'not_found' ? 'Not found' : 'This cannot be shown', feed.error.message);
}

/** Columns are [title, cell, class]. On a phone each row becomes a block, with the titles as labels. */
export function table(rows, key, columns) {
  columns = columns.filter(Boolean);
  return h('div.scroll', null, h('table', null,
    h('thead', null, h('tr', null, columns.map(([title, , kind]) => h('th', { class: kind, scope: 'col' }, title)))),
    h('tbody', null, rows.map((row, i) => h('tr', { 'data-key': key(row, i) },
      columns.map(([title, cell, kind]) => h('td', { class: kind, 'data-label': title }, cell(row))))))));
}

export const pageSize = 50;

export function pager(total) {
  const offset = Number(route().params.offset ?? 0);
  return (total > pageSize || offset > 0) && h('nav.pager', { 'aria-label': 'Pages' },
    h('span.muted', null, `${count(Math.min(offset + 1, total))}–${count(Math.min(offset + pageSize, total))} of ${count(total)}`),
    offset > 0 && h('a.button', { href: amended({ offset: Math.max(0, offset - pageSize) || undefined }) }, 'Previous'),
    offset + pageSize < total && h('a.button', { href: amended({ offset: offset + pageSize }), 'data-key': 'next' }, 'Next'));
}

const firstPage = { offset: undefined, after: undefined, from: undefined, to: undefined };
let typing;

export function search(param, label) {
  const oninput = ({ target }) => {
    const { value } = target;
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && amend({ [param]: value, ...firstPage }), 150);
  };
  return h('input', { type: 'search', 'data-key': param, placeholder: label, 'aria-label': label, value: route().params[param], oninput });
}

/** Links that set a parameter. Choices are [value, text, count]; the first is the default. */
export function chips(param, choices) {
  choices = choices.filter(Boolean);
  const current = route().params[param] ?? choices[0][0];
  return h('div.chips', null, choices.map(([value, text, n]) =>
    h('a', { href: amended({ [param]: value, ...firstPage }), 'aria-current': value === current && 'true', 'data-key': text },
      text, n !== undefined && h('span.muted', null, count(n)))));
}

/** A button that only callers with the role see. */
export const button = (text, onclick, { role = 'operator', kind } = {}) =>
  may(role) && h('button', { type: 'button', class: kind, onclick, 'data-key': text }, text);

export const buttons = (...all) => h('div.buttons', null, all);

export const facts = (pairs) => h('dl.facts', null, pairs.filter(Boolean).map(([name, value]) => [h('dt', null, name), h('dd', null, value)]));

/** The width, in pixels, inside a card that spans the page. */
export function cardWidth() {
  const page = Math.max(document.documentElement.clientWidth, 280); // A window that is being resized can measure less.
  return Math.min(page, 1400) - (page > 720 ? 82 : 50);
}
