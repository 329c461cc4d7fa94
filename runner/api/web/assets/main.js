// Shows the view that the address names, or the way to sign in.
//
// A view is a function that returns an element at once, and keeps it current until its signal is
// aborted. dom.js is all the framework there is. follower.js knows a job, and its tabs draw that.

import { currentPlace, remember } from './address.js';
import { connection, getJson, jobUrl, send } from './api.js';
import { h, onAction, patch } from './dom.js';
import { jobView } from './job.js';
import { jobsView } from './jobs.js';
import { signalSwitcher } from './pace.js';
import { signInView } from './signin.js';
import { button, empty, untrusted, loading, reason, setTitle, showFailure } from './widgets.js';

const [main, account, outage] = ['main', '#account', '#outage']
  .map((selector) => /** @type {HTMLElement} */ (document.querySelector(selector)));
const nextView = signalSwitcher();

/** @type {Session | null | undefined} undefined until it is known */
let session;

/** @type {ReturnType<typeof jobView> | null} it lasts from one of its tabs to the next */
let shownJob = null;

/** @param {(signal: AbortSignal) => Element} view */
function show(view) {
  shownJob = null;
  main.replaceChildren(view(nextView()));
  scrollTo(0, 0);
  const first = /** @type {HTMLElement | null} */ (main.querySelector('input[autofocus]'));
  (first ?? main).focus({ preventScroll: true });
}

function navigate() {
  if (session === undefined) return;
  if (session && currentPlace().view === 'signin') remember('#/');
  const place = currentPlace();
  if (!session) show((signal) => signInView(place, start, signal));
  else if (place.view === 'jobs') show((signal) => jobsView(place, signal));
  else if (place.job === 'latest') show(findLatest);
  else if (place.view === 'job') showJob(place);
  else show(nowhere);
}

/** @param {Place} place */
function showJob(place) {
  if (shownJob?.id !== place.job) {
    show((signal) => (shownJob = jobView(place.job, signal)).element);
  }
  shownJob?.go(place);
}

/**
 * Puts the latest job's own id in the address, or Cancel could reach a job that started later.
 * @param {AbortSignal} signal
 */
function findLatest(signal) {
  getJson(jobUrl('latest'), signal).then((/** @type {Job} */ job) => {
    remember(location.hash.replace('latest', job.job_id));
    navigate();
  }, showFailure(main, 'The newest job can’t be shown', signal));
  return loading('the newest job');
}

function nowhere() {
  setTitle('No such page');
  return empty('search', 'No such page', h('a', { href: '#/' }, 'See all jobs'));
}

/** @param {Session | null} known */
function setSession(known) {
  if (session === known) return;
  session = known;
  patch(account, session && h('span', { class: 'quiet' }, h('span', { class: 'word' }, 'Tenant '),
    untrusted(session.tenant)),
    session && button('Sign out'));
  navigate();
}

function start() {
  session = undefined;
  show((signal) => {
    getJson('/v1/session', signal)
      .then(setSession, showFailure(main, 'The page can’t start', signal));
    return loading('jobfs');
  });
}

/** @param {KeyboardEvent} event */
function focusSearch(event) {
  if (event.key !== '/' || event.ctrlKey || event.metaKey || event.altKey) return;
  const search = /** @type {HTMLElement | null} */ (main.querySelector('input[type=search]'));
  if (!search || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.focus();
}

/** @param {string} text */
function announce(text) {
  patch(outage, text && h('p', {}, text));
}

connection.addEventListener('refused', () => setSession(null));
connection.addEventListener('found', () => announce(''));
connection.addEventListener('lost', () => announce(
  'The daemon doesn’t answer, so this may be out of date. Trying again…'));
onAction(account, () => send('DELETE', '/v1/session').then(() => setSession(null),
  (error) => alert(`You are still signed in. ${reason(error)}`)));
addEventListener('hashchange', navigate);
addEventListener('keydown', focusSearch);
start();
