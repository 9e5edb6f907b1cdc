// A job's schedule, and its settings with where each comes from.
import { h } from '../lib/dom.js';
import { count, duration, time } from '../lib/format.js';
import { link } from '../lib/route.js';
import { timeList, override, restore } from './job-actions.js';
import { badge, button, buttons, card, facts, table } from './widgets.js';

const code = (text) => h('code', null, text);
const yes = () => 'yes';
const list = (items) => code(items.slice(0, 20).join(', ') + (items.length > 20 ? `, … (${count(items.length)} in all)` : ''));

// Each is its key in a spec, its name, how to show it, and its default if that is worth a row.
const settings = [
  ['schedule', 'Schedule', code], ['after', 'After', list], ['timeZone', 'Time zone', String, 'UTC'],
  ['start', 'Start', time], ['end', 'End', time], ['exclude', 'Excluded dates', list], ['jitter', 'Jitter', duration],
  ['shards', 'Shards', count], ['shardParams', 'Shard parameters', list], ['broadcast', 'Broadcast', yes], ['param', 'Parameter', code],
  ['catchUp', 'Catch-up', String, 'once'], ['maxLateness', 'Max lateness', duration], ['cancelOverrun', 'Cancel overrun', yes],
  ['timeout', 'Timeout', duration, 'none'], ['retries', 'Retries', count, 'none'],
  ['backoff', 'Back-off', (b) => `${duration(b.min)} to ${duration(b.max)}`], ['atMostOnce', 'At most once', yes], ['supersede', 'Supersede', yes],
  ['maxPerNode', 'Max per node', count], ['strategy', 'Placement', String, 'sticky'],
  ['selector', 'Selector', (labels) => list(Object.entries(labels).map((pair) => pair.join('=')))],
];

export function settingsCard({ spec, declared, overridden = [], disputed }) {
  const value = (from, [key, , show, otherwise = 'none']) => (from[key] ? show(from[key]) : otherwise);
  function source(setting) {
    const [key, , , otherwise] = setting;
    if (overridden.includes(key)) return [badge('disputed', 'override'), h('div.muted', null, 'The code says ', value(declared ?? spec, setting))];
    return h('span.muted', null, spec[key] && spec[key] !== otherwise ? 'code' : 'default');
  }
  const rows = settings.filter(([key, , , otherwise]) => spec[key] || otherwise || overridden.includes(key))
    .filter(([key]) => !(spec.broadcast && ['shards', 'strategy'].includes(key)));
  return card('Settings', buttons(button('Override', () => override(spec)), overridden.length > 0 && button('Restore', () => restore(spec.name))),
    disputed && h('p.pad.muted', null, 'The nodes declare different settings. The settings below apply until all nodes agree.'),
    table(rows, ([key]) => key, [['Setting', ([, name]) => name, 'lead'], ['Value', (setting) => value(spec, setting)], ['From', source]]));
}

export const scheduleText = (job) =>
  (job.after ? `after ${job.after.join(', ')}` : [code(job.schedule), job.timeZone && job.timeZone !== 'UTC' && h('span.muted', null, ` ${job.timeZone}`)]);

export function scheduleCard({ spec, fires, next, paused }) {
  const coming = fires.length ? timeList(fires) : next ? time(next) : 'None. It runs only when triggered.';
  return card('Schedule', paused && badge('paused'), h('div.pad', null, facts(spec.after
    ? [['Runs after', spec.after.map((name) => h('div', null, h('a', { href: link('job', { name }) }, name)))]]
    : [['Schedule', code(spec.schedule)], ['Time zone', spec.timeZone || 'UTC'], [paused ? 'If resumed' : 'Next runs', coming]])));
}
