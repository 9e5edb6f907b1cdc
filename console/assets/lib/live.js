// Keeps what a screen reads up to date. A screen is a function that calls feed() for what it needs; whatever the latest
// drawing asked for is fetched each second, while the page is visible.
import { call } from './api.js';
import { query } from './route.js';

const pollInterval = 1000;
const statusTimeout = 6000;
/** Error codes that mean that the server or etcd is down, and not that the request is wrong. */
export const outages = ['offline', 'unavailable'];

let feeds = new Map();
let previous = new Map();
let draw;
let scheduled = false;

/** Returns { data, error, readAt }. Until a new filter's answer has come, data is that of the filter before. */
export function feed(path, params = {}) {
  const key = `${path}?${query(params)}`;
  const subject = JSON.stringify([path, params.name, params.queue, params.job]);
  if (!feeds.has(key)) {
    const similar = [...previous.values()].find((f) => f.subject === subject);
    feeds.set(key, previous.get(key) ?? { path, params, subject, data: similar?.data, readAt: similar?.readAt, pending: true });
    if (!previous.has(key)) load(feeds.get(key));
  }
  return feeds.get(key);
}

async function load(f) {
  if (f.loading) return;
  f.loading = true;
  try {
    const { data, age } = await call('GET', f.path, f.params, undefined, f.path === 'status' ? statusTimeout : undefined);
    Object.assign(f, { data, error: undefined, readAt: Date.now() - age });
  } catch (error) {
    f.error = error;
    if (f.pending || !outages.includes(error.code)) f.data = f.readAt = undefined;
  }
  f.loading = f.pending = false;
  redraw();
}

export const allFeeds = () => [...feeds.values()];

export function redraw() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    [previous, feeds] = [feeds, new Map()];
    draw();
  });
}

export function refresh() {
  if (document.hidden) return;
  feeds.forEach(load);
  redraw();
}

export function start(drawPage) {
  draw = drawPage;
  setInterval(refresh, pollInterval);
  document.addEventListener('visibilitychange', refresh);
  window.addEventListener('resize', redraw);
  redraw();
}

/** Tells whether the caller has a role. The server enforces it; this only hides what would be refused. */
export function may(role) {
  const roles = ['viewer', 'service', 'operator'];
  return roles.indexOf(feed('status').data?.caller.role) >= roles.indexOf(role);
}
