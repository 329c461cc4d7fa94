// The Timeline tab: each command with what it changed, among the job's other events.

import { fileLink } from './address.js';
import { getJson, jobUrl } from './api.js';
import { h, onAction, patch } from './dom.js';
import { hasEnded } from './follower.js';
import { clock, commandLine, count, duration, moment, sentence, visible } from './format.js';
import { destination } from './policy.js';
import { badge, button, untrusted, loading, note, reason } from './widgets.js';

/** @import { Follower } from './follower.js' */

const PAGE_STEPS = 100;
const PATHS_MAX = 100;
const OPEN_COMMANDS = 5; // the newest show their changes unasked
const SIGNS = /** @type {const} */ ([['added', '+'], ['changed', '~'], ['removed', '−']]);

/** @type {Record<string, (data: JobEvent['data']) => Child[]>} */
const REMARKS = {
  'job.status': (data) => [badge(data.status), ' ',
    data.error ? untrusted(data.error) : `The job ${data.end_reason}`],
  'job.cancellation_requested': () => ['Cancellation was requested'],
  'sandbox.attestation': (data) => (data.policy_version > 1
    ? [`The policy was replaced by version ${data.policy_version}`]
    : [`The sandbox ${data.status === 'succeeded' ? 'was built and attested' : 'was refused'}`]),
  'sandbox.cleanup': (data) => [data.status === 'succeeded'
    ? 'The sandbox was deleted' : `Deleting the sandbox failed: ${data.reason_codes.join(', ')}`],
  'artifact.warning': (data) => [badge('incomplete', 'Warning'), ' ', untrusted(data.path), ': ',
    untrusted(data.reason)],
  'checkpoint.dropped': (data) => [`Checkpoint ${data.number} was dropped`],
  'network.denied': (data) => [badge('denied'), ' ', destination(data)],
  'network.audit': (data) => [badge('audited'), ' ', destination(data)],
  'network.handshake_failed': (data) => ['TLS failed with ', destination(data)],
  'network.lost': (data) => ['The network was lost: ', untrusted(data.reason)],
};

/**
 * @param {Follower} follower
 * @param {Place} _place
 * @param {AbortSignal} signal
 */
export function timelineView(follower, _place, signal) {
  const tab = new Timeline(follower, signal);
  follower.watch(() => tab.draw(), signal);
  return tab.element;
}

class Timeline {
  element = h('section');
  #stepsShown = PAGE_STEPS;

  /** @type {Map<number, boolean>} by command, whether its changes are shown */
  #isOpen = new Map();

  /** @type {Map<number, Changes | string>} by command, its changes or why there are none */
  #changes = new Map();

  /**
   * @param {Follower} follower
   * @param {AbortSignal} signal
   */
  constructor(follower, signal) {
    this.follower = follower;
    this.signal = signal;
    onAction(this.element, (action) => {
      if (action === 'Show earlier') this.#stepsShown += PAGE_STEPS;
      else this.#isOpen.set(Number(action), !this.#isOpen.get(Number(action)));
      this.draw();
    });
  }

  draw() {
    const { events, hasEvents, sorted } = this.follower;
    if (!hasEvents) return patch(this.element, loading('the timeline'));
    const ends = new Map(events.filter(({ type }) => type === 'command.finished')
      .map((event) => [event.data.number, event]));
    for (const number of [...ends.keys()].slice(-OPEN_COMMANDS)) {
      if (!this.#isOpen.has(number)) this.#isOpen.set(number, true);
    }
    const steps = events.filter(isStep);
    const items = steps.slice(-this.#stepsShown).map((event) => h('li',
      { 'data-key': String(event.id), class: event.type === 'command.started' && 'major' },
      h('time', { datetime: event.time, title: moment(event.time) }, clock(event.time)),
      event.type === 'command.started' ? this.#command(event, ends.get(event.data.number), sorted)
        : h('p', {}, ...REMARKS[event.type](event.data))));
    return patch(this.element, steps.length > items.length && button('Show earlier'),
      items.length ? h('ol', { class: 'timeline' }, ...items) : note('Nothing has happened yet.'));
  }

  /**
   * @param {JobEvent} start
   * @param {JobEvent | undefined} end
   * @param {Entry[]} files
   */
  #command(start, end, files) {
    const { number, argv } = start.data;
    const hasChanges = end && SIGNS.some(([name]) => end.data[name] > 0);
    const isOpen = Boolean(hasChanges && this.#isOpen.get(number));
    return h('div', { class: 'step panel' },
      h('div', { class: 'title' },
        h('div', { class: 'row' }, h('h2', {}, `Command ${number}`),
          ...outcome(start, end, this.follower.isLive)),
        end && (hasChanges ? changeCounts(end, isOpen)
          : h('span', { class: 'quiet' }, 'No changes'))),
      h('pre', { class: 'command', tabindex: '0' }, visible(commandLine(argv))),
      isOpen && this.#listChanges(number, files));
  }

  /**
   * @param {number} number
   * @param {Entry[]} files
   */
  #listChanges(number, files) {
    if (!this.#changes.has(number)) this.#readChanges(number);
    const changes = this.#changes.get(number) ?? '';
    if (typeof changes === 'string') return note(untrusted(changes));
    return h('ul', { class: 'changes' },
      ...SIGNS.flatMap(([name, sign]) => changes[name].map((path) => {
        const file = name !== 'removed' && findPath(files, path);
        return h('li', {}, h('span', { class: name, role: 'img', 'aria-label': name }, sign),
          file ? h('a', { href: fileLink(this.follower.id, file.artifact_id) }, untrusted(path))
            : untrusted(path));
      })),
      changes.truncated && h('li', { class: 'quiet' },
        `jobfs diff ${this.follower.id}@${number} lists them all.`));
  }

  /** @param {number} number */
  async #readChanges(number) {
    const url = jobUrl(this.follower.id, `/commands/${number}/changes?limit=${PATHS_MAX}`);
    this.#changes.set(number, 'Loading the changes…');
    this.#changes.set(number, await getJson(url, this.signal).catch(reason));
    if (!this.signal.aborted) this.draw();
  }
}

/** @param {JobEvent} event */
function isStep({ type, data }) {
  if (type === 'job.status') return hasEnded(data);
  if (type === 'sandbox.cleanup') return data.status !== 'started';
  const isRepeat = data.count > 1;
  return type !== 'command.finished' && !isRepeat;
}

/**
 * @param {Entry[]} files by path
 * @param {string} path
 */
function findPath(files, path) {
  let [low, high] = [0, files.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (files[middle].path < path) low = middle + 1;
    else high = middle;
  }
  return files[low]?.path === path && files[low];
}

/**
 * @param {JobEvent} start
 * @param {JobEvent | undefined} end
 * @param {boolean} isLive
 */
function outcome(start, end, isLive) {
  if (!end) return [badge(isLive ? 'running' : 'interrupted')];
  const { exit_code: code, end_reason: how } = end.data;
  const seconds = (Date.parse(end.time) - Date.parse(start.time)) / 1000;
  return [
    badge(code === 0 ? 'success' : 'failure', how === 'exited' ? `Exit ${code}` : sentence(how)),
    h('span', { class: 'quiet' }, duration(seconds)),
  ];
}

/**
 * @param {JobEvent} end
 * @param {boolean} isOpen
 */
function changeCounts({ data }, isOpen) {
  return h('button',
    { class: 'tally', 'data-action': String(data.number), 'aria-expanded': String(isOpen) },
    ...SIGNS.map(([name]) => data[name] > 0
      && h('span', { class: name }, `${count(data[name])} ${name}`)));
}
