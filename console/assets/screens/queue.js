import { post } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { fromWall, plural, relative, time, wall } from '../lib/format.js';
import { feed } from '../lib/live.js';
import { amended, link } from '../lib/route.js';
import { area, ask, field, show, timeField } from '../parts/dialog.js';
import { pause, remove, resume } from '../parts/job-actions.js';
import { badge, button, buttons, chips, empty, errorLine, errorText, facts, loaded, pageSize, reasons, search, table } from '../parts/widgets.js';
import { windowsCard } from '../parts/windows.js';
import { title } from './job.js';

const create = (queue) => ask({
  title: `New task in ${queue}`, verb: 'Create',
  text: 'A task that has this ID and has not started is replaced.',
  fields: [
    field('id', 'ID', { required: true }),
    timeField('at', 'Due', {}, 'Blank means now, or the next time of its schedule.'),
    area('param', 'Parameter'),
    field('schedule', 'Schedule', { placeholder: '0 9 * * MON' }, 'Makes it recur until it is cancelled.'),
    field('timeZone', "The schedule's time zone", { placeholder: 'UTC' }),
  ],
  submit: (v) => post('tasks', { queue }, { tasks: [{ ...v, id: v.id.trim(), at: fromWall(v.at) }] }).then(() => 'Created.'),
});

const reschedule = (queue, { id, due }) => ask({
  title: `Reschedule ${id}`, verb: 'Reschedule', text: 'It keeps its parameter.',
  fields: timeField('at', 'Due', { required: true, value: wall(due) }),
  submit: (v) => post('task/reschedule', { queue, id }, { at: fromWall(v.at) }).then(() => 'Rescheduled.'),
});

const cancel = (queue, { id, schedule }) => ask({
  title: `Cancel ${id}`, verb: 'Cancel it', danger: true,
  text: schedule ? 'A run that has started will finish, and there will be no later runs.' : 'If this succeeds, the task has not started and never will.',
  submit: () => post('task/cancel', { queue, id }).then(() => 'Cancelled.'),
});

const retry = (queue, { id, openWindows }) => ask({
  title: `Retry ${id}`, verb: 'Retry',
  text: `${openWindows ? 'Reruns each open window' : 'Runs it again now'}, with the same run ID and a fresh set of retries.`,
  submit: () => post('task/retry', { queue, id }).then(() => 'It runs again now.'),
});

const discard = (queue, { id }) => ask({
  title: `Delete ${id}`, verb: 'Delete', danger: true, text: 'Permanently removes the task. Its work will not be done.',
  submit: () => post('task/delete', { queue, id }).then(() => 'Deleted.'),
});

function actions(queue, task) {
  const fresh = task.state === 'pending' && !task.failures;
  return buttons(
    (fresh || task.schedule) && button('Reschedule', () => reschedule(queue, task), { role: 'service' }),
    (task.state === 'failed' || task.openWindows > 0) && button('Retry', () => retry(queue, task)),
    (fresh || task.schedule) && button('Cancel', () => cancel(queue, task), { role: 'service', kind: 'danger' }),
    !fresh && task.state !== 'running' && button('Delete', () => discard(queue, task), { kind: 'danger' }));
}

const details = (task) => show(task.id, facts([
  ['State', badge(task.state)], ['Due', time(task.due)], task.schedule && ['Schedule', `${task.schedule} (${task.timeZone || 'UTC'})`],
  ['Parameter', task.param ? h('pre', null, task.param) : 'none'], ['Failures', task.failures], task.error && ['Error', errorText(task.error)],
]));

const list = (queue, tasks) => table(tasks, (task) => task.id, [
  ['Task', (t) => [h('button.link', { onclick: () => details(t) }, t.id), errorLine(t.error)], 'lead'],
  ['State', (t) => [badge(t.state), t.schedule && badge('recurs'), t.openWindows > 0 && h('div.muted', null, plural(t.openWindows, 'open window')),
    t.failures > 0 && h('div.muted', null, plural(t.failures, 'failure'))]],
  ['Due', (t) => [time(t.due), t.due && h('span.muted', null, ` ${relative(t.due)}`)]],
  ['Parameter', (t) => t.param && h('code.clip', null, t.param.slice(0, 200))],
  ['', (t) => actions(queue, t), 'actions'],
]);

export function queue({ name, prefix, state, after }) {
  const tasks = feed('tasks', { queue: name, prefix, state, after, limit: pageSize });
  const none = prefix || state || after ? empty('No task matches', 'The search matches the start of an ID, in the same letter case.')
    : empty('No tasks', 'A task shows here from its submission until it has succeeded.');
  return loaded(feed('queue', { name }), (q) => [
    title(q, q, buttons(
      button('New task', () => create(name), { role: 'service', kind: 'solid' }),
      q.paused ? button('Resume', () => resume(name)) : button('Pause', () => pause(name)),
      h('a.button', { href: link('map', { job: name }) }, 'Map'),
      button('Delete', () => remove(name, true), { kind: 'danger' }))),
    reasons(q),
    windowsCard(name, q.openWindows),
    h('section.card', { 'data-key': 'tasks', 'aria-label': 'Tasks' },
      h('header', null,
        chips('state', [[undefined, 'All', q.tasks.pending + q.tasks.running + q.tasks.failed], ...Object.entries(q.tasks).map(([s, n]) => [s, s, n])]),
        search('prefix', 'Task ID starts with')),
      loaded(tasks, (page) => [
        page.tasks.length ? list(name, page.tasks) : none,
        (after || page.next) && h('nav.pager', { 'aria-label': 'Pages' }, h('span.muted', null, 'In order of ID'),
          after && h('a.button', { href: amended({ after: undefined }) }, 'First'),
          page.next && h('a.button', { href: amended({ after: page.next }), 'data-key': 'next' }, 'Next')),
      ])),
  ]);
}
