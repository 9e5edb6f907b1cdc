// What surrounds every screen: the bar, the warning that data is not live, and the sign-in form.
import { hasToken, now, setToken } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { inUTC, span, stamp, zoneName } from '../lib/format.js';
import { allFeeds, outages, redraw, refresh } from '../lib/live.js';
import { link } from '../lib/route.js';
import { field, show } from './dialog.js';
import { facts, tone } from './widgets.js';

/** Each is a screen, its title, the key that goes there after g, and the screen below it. */
export const tabs = [
  ['overview', 'Overview', 'o'], ['map', 'Shard map', 'm'], ['jobs', 'Jobs', 'j', 'job'], ['queues', 'Queues', 'q', 'queue'],
  ['nodes', 'Nodes', 'n'], ['audit', 'Audit', 'a'],
];

const staleAfter = 8000;

const seconds = (ms) => span(1000 * Math.max(1, Math.round(ms / 1000)));

/** Says how old the screen is and, if it is not live, why. Call it once the screen has asked for its feeds. */
export function liveness(status) {
  const age = Date.now() - Math.min(Date.now(), ...allFeeds().map((f) => f.readAt ?? Infinity));
  const failed = allFeeds().find((f) => outages.includes(f.error?.code))?.error;
  if (status.error) return { age, trouble: "The console's server is unreachable.", detail: status.error.message };
  if (status.data?.etcd) return { age, trouble: 'etcd is unreachable.', detail: status.data.etcd };
  if (failed) return { age, trouble: 'Part of this screen cannot be read.', detail: failed.message };
  if (Date.now() - status.readAt > staleAfter) return { age, trouble: 'Reconnecting.' };
  return { age };
}

export const banner = ({ age, trouble, detail }) => trouble && h('div.banner', { 'data-key': 'banner' },
  h('strong', { role: 'alert' }, trouble), ` This screen is out of date: its data was read ${seconds(age)} ago. Trying again.`,
  detail && h('small', null, detail));

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem('rota theme') ?? '';
}

export function toggleTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  if ((localStorage.getItem('rota theme') ?? system) === system) localStorage.setItem('rota theme', system === 'dark' ? 'light' : 'dark');
  else localStorage.removeItem('rota theme');
  applyTheme();
}

export function toggleZone() {
  localStorage.setItem('rota zone', inUTC() ? 'local' : 'UTC');
  redraw();
}

export const help = () => show('Keys', facts([
  ...tabs.map(([, title, key]) => [`g ${key}`, title]),
  ['/', 'Search'], ['j k', 'Next and previous row; Enter opens it'], ['z', 'UTC or local time'], ['t', 'Light or dark'], ['?', 'This list'],
].map(([keys, text]) => [keys.split(' ').map((key) => h('kbd', null, key)), text])));

function signOut() {
  setToken();
  location.reload();
}

const brand = () => h('a.brand', { href: link('overview') }, h('img', { src: 'icon.svg', alt: '', width: 20, height: 20 }), 'Rota');

export function bar(screen, status, { age, trouble }) {
  const caller = status?.caller;
  const freshness = age < 3000 ? 'Live' : `Read ${seconds(age)} ago`;
  return h('header.bar', { 'data-key': 'bar' },
    h('div.line', null, brand(), status && h('span.namespace.clip', { title: 'Namespace' }, status.namespace)),
    h('nav', { 'aria-label': 'Screens' }, tabs.map(([name, title, , below]) =>
      h('a', { href: link(name), 'aria-current': (screen === name || screen === below) && 'page' }, title))),
    h('div.tools', null,
      h('span.pulse', { title: stamp(now()) }, h('span.dot', { class: tone(trouble ? 'failed' : status && 'live') }),
        trouble ? 'Not live' : status ? freshness : 'Connecting'),
      h('button', { onclick: toggleZone, title: 'Switch between UTC and local time (z)' }, zoneName()),
      h('button', { onclick: toggleTheme, title: 'Light or dark (t)', 'aria-label': 'Light or dark' }, '◐'),
      h('button.roomy', { onclick: help, title: 'Keys (?)', 'aria-label': 'Keys' }, '?'),
      caller && h('span.muted.roomy', { title: caller.name }, caller.role),
      hasToken() && h('button', { onclick: signOut }, 'Sign out')));
}

export function signIn() {
  function onsubmit(event) {
    event.preventDefault();
    setToken(new FormData(event.target).get('token').trim());
    refresh();
  }
  return h('form.card.sign-in', { onsubmit, 'data-key': 'sign in' }, brand(),
    h('p.muted', null, 'Open the link that ', h('code', null, 'rota console'), ' printed when it started, or enter a token.'),
    field('token', 'Token', { type: 'password', required: true, autofocus: true, pattern: '\\s*[!-~]+\\s*' }),
    hasToken() && h('p.problem', { role: 'alert' }, 'The token is not accepted. A generated token changes each time the console starts.'),
    h('button.solid', { type: 'submit' }, 'Sign in'));
}
