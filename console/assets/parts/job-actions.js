// What an operator can do to a job. Each takes the job's name, and opens a dialog.
import { call, now, post } from '../lib/api.js';
import { h, patch } from '../lib/dom.js';
import { asWritten, fromWall, parseShards, plural, ranges, relative, wall } from '../lib/format.js';
import { link } from '../lib/route.js';
import { area, ask, check, field, timeField } from './dialog.js';

const shardsField = (shards = [], blank = 'all') =>
  field('shards', 'Shards', { value: ranges(shards), placeholder: blank }, `Such as 0-3,7. Blank means ${blank}.`);

const requested = (request) => `Requested ${plural(request.runs, 'run')}.`;

// One key for each dialog, so that pressing the button again after a timeout starts nothing new.
const newKey = () => `console-${crypto.getRandomValues(new Uint32Array(4)).join('-')}`;

export const trigger = (name, shards, idempotencyKey = newKey()) => ask({
  title: `Trigger ${name}`, verb: 'Trigger',
  text: 'Runs each shard once, now, with an empty window. The schedule does not change. If you trigger all shards, follow-ups run too.',
  fields: [shardsField(shards), area('param', 'Parameter', '', "Blank means the job's own parameter.")],
  submit: (v) => post('job/trigger', { name }, { shards: parseShards(v.shards), param: v.param || undefined, idempotencyKey }).then(requested),
});

export const rerun = (name, at, shards) => ask({
  title: `Rerun ${name}`, verb: 'Rerun',
  text: 'Repeats past runs, with the same ID and window, and with Recovered set. If they succeed, waiting follow-ups run.',
  fields: [
    field('at', 'Scheduled time', { value: at, placeholder: '2027-01-31T02:00:00Z' }, 'Blank means the latest time with a failure.'),
    shardsField(shards, 'those that failed'), check('all', 'All shards, even those that succeeded'),
  ],
  submit: (v) => post('job/rerun', { name }, { at: v.at.trim() || undefined, shards: parseShards(v.shards), all: !!v.all }).then(requested),
});

export const backfill = (name) => ask({
  title: `Backfill ${name}`, verb: 'Backfill',
  text: 'Makes a run for each past scheduled time in the range, oldest first, whether or not it ran before.',
  fields: [timeField('from', 'From', { required: true }), timeField('to', 'To', { required: true, value: wall(now()) }), shardsField()],
  submit: (v) => post('job/backfill', { name }, { from: fromWall(v.from), to: fromWall(v.to), shards: parseShards(v.shards) }).then(requested),
});

export const pause = (name, shards) => ask({
  title: `Pause ${name}`, verb: 'Pause',
  text: 'Runs in progress will finish, and each shard may still start one more run. A pause survives deploys.',
  fields: shardsField(shards, 'the whole job'),
  submit: (v) => post('job/pause', { name }, { shards: parseShards(v.shards) }).then(() => 'Paused.'),
});

export const resume = (name, shards) => ask({
  title: `Resume ${name}`, verb: 'Resume',
  text: "Scheduled times in the pause get no run; the next run's window covers them. A parked shard that you name tries its run again.",
  fields: [shardsField(shards, "the job's own pause"), check('catchUp', "Catch up: apply the job's CatchUp policy to the times in the pause")],
  submit: (v) => post('job/resume', { name }, { shards: parseShards(v.shards), catchUp: !!v.catchUp }).then(() => 'Resumed.'),
});

export const kill = (name, shard, scheduledAt) => ask({
  title: `Kill the run of ${name}, shard ${shard}`, verb: 'Kill', danger: true,
  text: `Fails the run for ${asWritten(scheduledAt)}, with no retry. The schedule moves on. If that run has ended, nothing is killed.`,
  submit: () => post('job/kill', { name }, { shard, scheduledAt }).then(() => "The shard's owner has been told to kill the run."),
});

export const reset = (name, shard) => ask({
  title: `Reset ${name}, shard ${shard}`, verb: 'Reset', danger: true,
  text: 'Makes the shard start over from the present, and drops its current run. Use this if its record is corrupt, ' +
    'or if a wrong clock has moved its progress into the future.',
  submit: () => post('job/reset', { name }, { shard }).then(() => "The shard's owner has been told to reset it."),
});

export const cancelRequest = (name, request) => ask({
  title: `Cancel this ${request.cause} of ${name}`, verb: 'Cancel it', danger: true,
  text: `Cancels the remaining ${plural(request.runs - request.made, 'run')}. A run that has started will finish.`,
  submit: () => post('job/request/cancel', { name, id: request.id }).then(() => 'Cancelled.'),
});

export const restore = (name) => ask({
  title: `Restore ${name}`, verb: 'Restore',
  text: 'Drops all overrides, so that the settings in the code apply again.',
  submit: () => post('job/restore', { name }).then(() => 'Restored.'),
});

export const remove = (name, queue) => ask({
  title: `Delete ${name}`, verb: 'Delete', danger: true,
  text: `Permanently removes ${queue ? 'the queue and all its tasks' : 'the job with its records and history'}. ` +
    'If a node still registers it, it is created again, empty.',
  fields: field('name', 'Type its name to confirm', { required: true }),
  async submit(v) {
    if (v.name.trim() !== name) throw new Error('The name does not match.');
    await post('job/delete', { name });
    location.assign(link(queue ? 'queues' : 'jobs'));
    return 'Deleted.';
  },
});

export const timeList = (fires) =>
  h('ol.fires', null, fires.map((at) => h('li', null, h('time', { datetime: at }, asWritten(at)), h('span.muted', null, relative(at)))));

export function override(spec) {
  const { name } = spec;
  const preview = h('div.preview', { 'aria-live': 'polite' });
  let latest = 0;
  async function oninput({ schedule, timeZone }) {
    const turn = ++latest;
    const { data } = await call('GET', 'job/fires', { name, schedule, timeZone }).catch((error) => ({ data: { invalid: error.message } }));
    if (turn !== latest) return;
    patch(preview, data.invalid ? [h('p.problem', null, data.invalid)]
      : [h('span.muted', null, data.fires.length ? 'It would run at' : 'It would run only when triggered.'), timeList(data.fires)]);
  }
  ask({
    title: `Override ${name}`, verb: 'Override', oninput: !spec.after && oninput,
    text: 'Your changes replace the settings in the code, and survive deploys, until you restore them. A new schedule applies only to the future.',
    fields: [
      !spec.after && field('schedule', 'Schedule', { value: spec.schedule, required: true }),
      field('timeZone', 'Time zone', { value: spec.timeZone || 'UTC', required: true }),
      !spec.after && preview,
      !spec.broadcast && [
        field('shards', 'Shards', { type: 'number', min: 1, value: spec.shards, required: true }, 'A change starts a resize.'),
        area('shardParams', 'Shard parameters', spec.shardParams?.join('\n'), 'One on each line, from shard 0.'),
      ],
      area('param', 'Parameter', spec.param),
    ],
    submit(v) {
      // A text area turns every line break into \n, which must not count as a change.
      const changed = (key, was = '') => v[key] !== undefined && v[key] !== String(was).replace(/\r\n?/g, '\n');
      return post('job/override', { name }, {
        schedule: changed('schedule', spec.schedule) ? v.schedule : undefined,
        timeZone: changed('timeZone', spec.timeZone || 'UTC') ? v.timeZone.trim() : undefined,
        shards: changed('shards', spec.shards) ? Number(v.shards) : undefined,
        shardParams: changed('shardParams', spec.shardParams?.join('\n')) ? lines(v.shardParams) : undefined,
        param: changed('param', spec.param) ? v.param : undefined,
      }).then(() => 'Overridden.');
    },
  });
}

const lines = (text) => (text.trim() ? text.replace(/\n+$/, '').split('\n') : []);
