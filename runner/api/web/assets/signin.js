// Signing in. The address stays as it is, so the user then goes on where they were.

import { send } from './api.js';
import { h, patch } from './dom.js';
import { untrusted, reason, setTitle, warning } from './widgets.js';

/**
 * @param {Place} place
 * @param {() => void} onSignedIn
 * @param {AbortSignal} signal
 */
export function signInView(place, onSignedIn, signal) {
  const key = h('input', {
    id: 'key', type: 'password', autocomplete: 'off', required: true, autofocus: true,
  });
  const problem = h('div', { role: 'alert' }, place.query.has('failed')
    && warning('That link has been used, or has expired.'));
  const form = h('form', {}, h('label', { for: 'key' }, 'Or paste a key'),
    h('div', { class: 'row' }, key, h('button', { class: 'button primary' }, 'Sign in')));
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    send('POST', '/v1/session', { key: key.value.trim() })
      .then(onSignedIn, (error) => patch(problem, warning(untrusted(reason(error)))));
  });

  // The link opens in a tab of its own, and its cookie is this tab's too.
  document.addEventListener('visibilitychange', async () => {
    const response = !document.hidden && await fetch('/v1/session', { signal }).catch(() => null);
    if (response && response.ok) onSignedIn();
  }, { signal });

  setTitle('Sign in');
  return h('section', { class: 'signin panel' }, h('h1', {}, 'Sign in'), problem,
    h('p', {}, 'Run this on the daemon’s host, and follow the link that it prints.'),
    h('pre', { class: 'command' }, 'jobfs serve'), form);
}
