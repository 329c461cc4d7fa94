// The list of jobs.

import { jobLink, remember, withQuery } from './address.js';
import { getJson } from './api.js';
import { h, onAction, patch } from './dom.js';
import { ago, commandLine, count, duration, moment, size, sentence } from './format.js';
import { pollDelay, sleep, signalSwitcher } from './pace.js';
import {
  badge, choice, empty, untrusted, labels, loading, searchBox, setTitle, showFailure,
} from './widgets.js';

const PAGE_JOBS = 50;
const POLL_MS = 2000;
const TYPING_MS = 150;
const STATUSES = ['', 'running', 'success', 'failure', 'interrupted'];

/** @typedef {{q: string, status: string, label: string, cursor: string}} Filter */
/** @typedef {{jobs: Job[], next_cursor: string | null}} Page */

/**
 * @param {Place} place
 * @param {AbortSignal} signal
 */
export function jobsView({ query }, signal) {
  const [q, status, label, cursor] = ['q', 'status', 'label', 'cursor']
    .map((name) => query.get(name) ?? '');
  const filter = { q, status, label, cursor };
  const choices = h('div', { class: 'choices', role: 'group', 'aria-label': 'Filters' });
  const results = h('div', {}, loading('jobs'));
  const nextSearch = signalSwitcher(signal);

  /**
   * @param {Partial<Filter>} change
   * @param {number} [delay]
   */
  function search(change, delay = 0) {
    const turn = nextSearch();
    Object.assign(filter, { cursor: '' }, change);
    remember(withQuery('#/', filter));
    patch(choices, ...filterChoices(filter));
    sleep(delay, turn).then(() => poll(filter, results, turn))
      .catch(showFailure(results, 'The jobs can’t be listed', turn));
  }

  onAction(choices, (action) => search(
    action === 'label' ? { label: '' } : { status: action === 'all' ? '' : action }));
  search({ cursor });
  setTitle('Jobs');
  return h('section', {}, h('h1', {}, 'Jobs'), h('div', { class: 'toolbar' },
    searchBox('Search jobs', q, (text) => search({ q: text }, TYPING_MS)), choices), results);
}

/** @param {Filter} filter */
function filterChoices({ status, label }) {
  return [
    ...STATUSES.map((each) => choice(each || 'all', each === status, sentence(each || 'all'))),
    label && choice('label', true, untrusted(label), h('span', { 'aria-hidden': 'true' }, '×')),
  ];
}

/**
 * @param {Filter} filter
 * @param {Element} results
 * @param {AbortSignal} signal
 */
async function poll(filter, results, signal) {
  const url = withQuery('/v1/jobs', { ...filter, limit: String(PAGE_JOBS) })
    + (filter.status === 'running' ? '&status=submitted' : '');
  for (;;) {
    /** @type {Page} */
    const page = await getJson(url, signal);
    patch(results, page.jobs.length ? table(page.jobs) : nothing(filter), pager(filter, page));
    await pollDelay(POLL_MS, signal);
  }
}

/** @param {Filter} filter */
function nothing(filter) {
  if (Object.values(filter).some(Boolean)) {
    return empty('search', 'No job matches', h('a', { href: '#/' }, 'See all jobs'));
  }
  return empty('terminal', 'No jobs yet', 'They appear here as they start. Try ',
    h('code', {}, 'jobfs run -- sh -c \'date > today.txt\''));
}

/** @param {Job[]} jobs */
function table(jobs) {
  const headings = ['Job', 'Status', 'Files', 'Size', 'Duration', 'Started'];
  return h('div', { class: 'panel' }, h('table', { class: 'jobs' },
    h('thead', {}, h('tr', {}, ...headings.map((name) => h('th', { scope: 'col' }, name)))),
    h('tbody', {}, ...jobs.map(row))));
}

/** @param {Job} job */
function row(job) {
  const { artifacts, bytes, seconds } = job.usage;
  return h('tr', { 'data-key': job.job_id },
    h('td', {},
      h('div', { class: 'row' },
        h('a', { class: 'name', href: jobLink(job.job_id) }, job.job_id), ...labels(job)),
      job.command.length > 0
        && h('code', { class: 'line quiet' }, untrusted(commandLine(job.command).slice(0, 300)))),
    h('td', {}, badge(job.status)),
    h('td', { 'data-unit': artifacts === 1 ? 'file' : 'files' },
      artifacts === undefined ? '?' : count(artifacts)),
    h('td', {}, bytes !== undefined && size(bytes)),
    h('td', {}, seconds !== undefined && duration(seconds)),
    h('td', {}, h('time', { datetime: job.created_at, title: moment(job.created_at) },
      ago(job.created_at))));
}

/**
 * @param {Filter} filter
 * @param {Page} page
 */
function pager(filter, { next_cursor: older }) {
  /**
   * @param {string} name
   * @param {string} cursor
   */
  const link = (name, cursor) => h('a',
    { class: 'button', href: withQuery('#/', { ...filter, cursor }) }, name);
  return (older || filter.cursor) && h('nav', { class: 'pager', 'aria-label': 'Pages' },
    filter.cursor && link('Newest', ''), older && link('Older', older));
}
