// Picks the screen for the address, and draws it whenever its data changes.
import { setToken } from './lib/api.js';
import { h, patch } from './lib/dom.js';
import { allFeeds, feed, redraw, refresh, start } from './lib/live.js';
import { link, route } from './lib/route.js';
import { applyTheme, banner, bar, liveness, signIn, tabs } from './parts/frame.js';
import { onKey } from './parts/keys.js';
import { empty } from './parts/widgets.js';
import { audit } from './screens/audit.js';
import { job } from './screens/job.js';
import { jobs } from './screens/jobs.js';
import { map } from './screens/map.js';
import { nodes } from './screens/nodes.js';
import { overview } from './screens/overview.js';
import { queue } from './screens/queue.js';
import { queues } from './screens/queues.js';

const screens = new Map(Object.entries({ overview, map, jobs, job, queues, queue, nodes, audit }));
const notFound = () => empty('There is no such screen', h('a', { href: link('overview') }, 'Go to the overview'));
const app = document.getElementById('app');
let shown;

function draw() {
  const status = feed('status');
  if (status.error?.code === 'unauthorized') return patch(app, [signIn()]);

  const { screen, params } = route();
  const place = `${screen} ${params.name ?? ''}`;
  const content = (screens.get(screen) ?? notFound)(params);
  const live = liveness(status);
  const outdated = allFeeds().some((f) => f.pending && f.data);
  const main = h('main', { class: live.trouble && 'stale', 'aria-busy': outdated && 'true', 'data-key': place }, content);
  patch(app, [bar(screen, status.data, live), banner(live), main]);

  const title = params.name ?? tabs.find(([name]) => name === screen)?.[1];
  document.title = [live.trouble && 'Not live', title, status.data?.namespace, 'Rota'].filter(Boolean).join(' · ');
  if (shown !== place) window.scrollTo(0, 0);
  shown = place;
}

// A token in the fragment reaches no server's log, and is removed from the address at once.
function takeToken() {
  const [, token] = location.hash.match(/^#token=(.+)$/) ?? [];
  if (!token) return;
  setToken(token);
  history.replaceState(null, '', link('overview'));
  refresh();
}

applyTheme();
start(draw);
takeToken();
window.addEventListener('hashchange', () => {
  takeToken();
  document.getElementById('dialog').close();
  redraw();
});
document.addEventListener('keydown', onKey);
