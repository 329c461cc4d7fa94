// One job: its heading, Cancel, and the tabs.

import { jobLink } from './address.js';
import { jobUrl, send } from './api.js';
import { h, onAction, patch } from './dom.js';
import { fileView } from './file.js';
import { filesView } from './files.js';
import { Follower, hasEnded } from './follower.js';
import { commandLine, count, duration, moment, sentence, size } from './format.js';
import { icon } from './icons.js';
import { logsView } from './logs.js';
import { signalSwitcher } from './pace.js';
import { denials, policyView } from './policy.js';
import { reportView } from './report.js';
import { timelineView } from './timeline.js';
import {
  badge, button, empty, facts, untrusted, labels, loading, reason, setTitle, showFailure, warning,
} from './widgets.js';

/** @typedef {(follower: Follower, place: Place, signal: AbortSignal) => Element} Tab */

/** @type {Map<string, Tab>} */
const TABS = new Map([
  ['files', filesView], ['report', reportView], ['logs', logsView], ['timeline', timelineView],
  ['policy', policyView],
]);

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function jobView(id, signal) {
  const follower = new Follower(id);
  const heading = h('header', { class: 'job-heading' }, loading('the job'));
  const tabs = h('nav', { class: 'tabs', 'aria-label': 'Parts of the job' });
  const body = h('div', { class: 'tab', tabindex: '-1' });
  const dialog = cancelDialog(id);
  const element = h('article', {}, heading, tabs, body, dialog);
  const nextTab = signalSwitcher(signal);
  let current = '';

  function draw() {
    element.classList.toggle('unknown', !follower.job);
    if (follower.job) patch(heading, ...describe(follower.job));
    patch(tabs, ...[...TABS.keys()].map((name) => tabLink(follower, name, name === current)));
  }

  /** @param {Place} place */
  function go(place) {
    const view = place.file ? fileView : TABS.get(place.tab) ?? noSuchTab;
    const hadFocus = body.contains(document.activeElement);
    current = place.tab;
    setTitle(sentence(current), id);
    body.replaceChildren(view(follower, place, nextTab()));
    if (hadFocus) body.focus({ preventScroll: true });
    if (tabs.getBoundingClientRect().top < 0) tabs.scrollIntoView();
    draw();
  }

  onAction(heading, () => dialog.showModal());
  follower.watch(draw, signal);
  follower.follow(signal).catch((error) => {
    nextTab();
    showFailure(element, error.status === 404 ? 'No such job' : 'The job can’t be shown',
      signal)(error);
  });
  return { id, element, go };
}

function noSuchTab() {
  return empty('search', 'No such page', 'A job has the tabs above.');
}

/**
 * @param {Follower} follower
 * @param {string} name
 * @param {boolean} isCurrent
 */
function tabLink(follower, name, isCurrent) {
  const files = name === 'files' && follower.isListed ? follower.files.size : 0;
  const denied = name === 'policy' ? denials(follower.events).length : 0;
  return h('a', { href: jobLink(follower.id, name), 'aria-current': isCurrent && 'page' },
    sentence(name), files > 0 && h('span', { class: 'count' }, count(files)),
    denied > 0 && h('span', { class: 'count bad', title: 'Denials' }, count(denied)));
}

/** @param {Job} job */
function describe(job) {
  const { artifacts = 0, quotas_reached: quotas = [] } = job.usage;
  return [
    h('div', { class: 'title' },
      h('div', { class: 'row' }, h('h1', {}, job.job_id),
        h('span', { class: 'row', role: 'status' }, badge(job.status)),
        h('span', { class: 'row' }, ...labels(job))),
      h('div', { class: 'row' },
        artifacts > 0 && h('a', { class: 'button', href: jobUrl(job.job_id, '/archive.zip'),
          download: true }, icon('download'), 'Download all'),
        !hasEnded(job) && button('Cancel'))),
    job.command.length > 0
      && h('code', { class: 'line quiet' }, untrusted(commandLine(job.command))),
    figures(job),
    job.error && warning(untrusted(job.error)),
    quotas.length > 0 && warning(`It reached ${quotas.join(', ')}.`),
  ];
}

/** @param {Job} job */
function figures(job) {
  const { seconds, bytes, cpu_seconds: cpu, peak_memory_bytes: memory } = job.usage;
  return facts({
    Started: moment(job.created_at),
    Image: job.image && untrusted(job.image),
    Duration: seconds !== undefined && duration(seconds),
    Size: bytes !== undefined && size(bytes),
    CPU: cpu ? duration(cpu) : null,
    Memory: memory ? size(memory) : null,
    Ending: ending(job),
  }, 'figures');
}

/** @param {Job} job */
function ending({ end_reason: how, exit_code: code }) {
  return how && (how === 'exited' ? `Exit code ${code}` : sentence(how));
}

/** @param {string} id */
function cancelDialog(id) {
  const problem = h('div', { role: 'alert' });
  const confirm = button('Cancel the job');
  confirm.classList.add('danger');
  const dialog = h('dialog', { class: 'panel', 'aria-labelledby': 'question' },
    h('h2', { id: 'question' }, `Cancel ${id}?`),
    h('p', {}, 'All that runs in it is killed. Its files are kept, and those that are still being '
      + 'written are marked incomplete.'),
    problem, h('div', { class: 'row' }, button('Keep running'), confirm));
  onAction(dialog, async (action) => {
    confirm.ariaDisabled = 'true';
    try {
      if (action === confirm.dataset.action) await send('POST', jobUrl(id, '/cancel'));
      patch(problem);
      dialog.close();
    } catch (error) {
      patch(problem, warning(untrusted(reason(error))));
    }
    confirm.ariaDisabled = 'false';
  });
  return dialog;
}
