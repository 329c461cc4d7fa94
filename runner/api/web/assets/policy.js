// The Policy tab: what the job was denied, what its sandbox was found to be, and what it may do.

import { h, patch } from './dom.js';
import { count, size } from './format.js';
import { layOutJson } from './json.js';
import { badge, facts, untrusted, loading, note, scroller } from './widgets.js';

/** @import { Follower } from './follower.js' */
/** @typedef {JobEvent['data']} Data */

/**
 * @param {Follower} follower
 * @param {Place} _place
 * @param {AbortSignal} signal
 */
export function policyView(follower, _place, signal) {
  const element = h('div', { class: 'policy' });
  follower.watch(() => {
    const { job, events, hasEvents } = follower;
    if (!job || !hasEvents) return patch(element, loading('the policy'));
    const attestation = events.findLast(({ type }) => type === 'sandbox.attestation');
    const policy = JSON.stringify(job.policy, null, 2);
    return patch(element,
      h('section', { class: 'wide' }, h('h2', {}, 'Denials'), denialTable(denials(events)),
        denialNote(job, events)),
      h('section', {}, h('h2', {}, 'Attestation'),
        attestation ? findings(attestation.data) : note('No sandbox has been attested.')),
      h('section', {}, h('h2', {}, 'Policy'),
        layOutJson(policy) ?? h('pre', { class: 'source panel' }, policy)));
  }, signal);
  return element;
}

/**
 * The newest event for each denied or audited destination, which has the count.
 * @param {JobEvent[]} events
 */
export function denials(events) {
  const found = events.filter(({ type }) => type === 'network.denied' || type === 'network.audit');
  return [...new Map(found.map((event) => [
    JSON.stringify([event.type, { ...event.data, count: 0 }]), event,
  ])).values()];
}

/** @param {Data} data */
export function destination({ host, port, method, path }) {
  const place = `${host ?? 'other hosts'}${port ? `:${port}` : ''}${path ?? ''}`;
  return h('code', {}, untrusted(method ? `${method} ${place}` : place));
}

/**
 * Only a job's proxy records denials, and a job with no network has none.
 * @param {Job} job
 * @param {JobEvent[]} events
 */
function denialNote(job, events) {
  if (events.some(({ type }) => type === 'network.lost')) {
    return note('The job lost its network. Requests since then have failed, and aren’t recorded.');
  }
  if (Object.keys(job.policy?.network_policies ?? {}).length === 0) {
    return note('The job’s policy grants no network, so every request fails. '
      + 'Attempts aren’t recorded for a job that has never had one.');
  }
  if (denials(events).length > 0) return null;
  return note(events.some(({ data }) => data.policy_version > 1)
    ? 'No denial was recorded. The policy was replaced: if the job began with no network, '
      + 'the requests of its earlier commands failed unrecorded.'
    : 'No request to the network was denied.');
}

/** @param {JobEvent[]} events */
function denialTable(events) {
  if (events.length === 0) return null;
  const headings = ['Verdict', 'Destination', 'Program', 'Reason'];
  return scroller('Denials', h('table', { class: 'data' },
    h('thead', {}, h('tr', {}, ...headings.map((name) => h('th', {}, name)),
      h('th', { class: 'number' }, 'Times'))),
    h('tbody', {}, ...events.map(({ type, data }) => h('tr', {},
      h('td', {}, badge(type === 'network.denied' ? 'denied' : 'audited')),
      h('td', {}, destination(data)),
      h('td', {}, h('code', {}, untrusted(data.binary ?? ''))),
      h('td', {}, untrusted(data.reason ?? ''), data.rule && untrusted(` (${data.rule})`)),
      h('td', { class: 'number' }, count(data.count)))))));
}

/** @param {unknown} value absent if the sandbox was never built */
function finding(value) {
  if (typeof value === 'boolean') return value ? 'Yes' : 'No';
  if (Array.isArray(value)) return value.join(', ') || 'None';
  return value === undefined ? null : String(value ?? 'None');
}

/** @param {Data} data */
function findings(data) {
  const { memory, cpus, pids, scratch } = data.limits ?? {};
  const list = facts({
    Result: h('span', { class: 'row' }, badge(data.status), data.reason_code),
    Assurance: badge(data.assurance),
    Namespaces: finding(data.namespaces),
    'User and group': 'uid' in data && `${data.uid}, ${data.gid}`,
    Root: data.root,
    Capabilities: finding(data.capabilities),
    'No new privileges': finding(data.no_new_privs),
    'Read-only root': finding(data.read_only_root),
    Seccomp: finding(data.seccomp),
    'Landlock ABI': finding(data.landlock_abi),
    'Unix sockets guarded': finding(data.unix_sockets_guarded),
    'Memory limit': finding(memory && size(memory)),
    'CPU limit': finding(cpus),
    'Process limit': finding(pids && count(pids)),
    'Scratch limit': finding(scratch && size(scratch)),
    'Policy version': finding(data.policy_version),
    'Policy hash': h('code', {}, data.policy_hash),
  }, 'pairs');
  return h('div', { class: 'panel' }, list);
}
