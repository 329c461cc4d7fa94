// The small parts that several views have.

import { withQuery } from './address.js';
import { h } from './dom.js';
import { oneLine, sentence } from './format.js';
import { icon } from './icons.js';

/** @type {Record<string, string>} */
const TONES = {
  available: 'good', strict: 'good', succeeded: 'good', success: 'good',
  pending: 'busy', running: 'busy', submitted: 'busy',
  audited: 'doubtful', incomplete: 'doubtful', interrupted: 'doubtful', reduced: 'doubtful',
  denied: 'bad', failed: 'bad', failure: 'bad', rejected: 'bad',
};

/**
 * Shows untrusted text, in its own writing direction and with no character hidden.
 * @param {string} text
 */
export function untrusted(text) {
  return h('bdi', {}, oneLine(text));
}

/**
 * @param {string} status
 * @param {string} [text]
 */
export function badge(status, text = sentence(status)) {
  return h('span', { class: `badge ${TONES[status] ?? ''}` }, text);
}

/**
 * A job's labels, each as a link to the jobs that have it.
 * @param {Job} job
 */
export function labels(job) {
  return Object.entries(job.labels).map(([key, value]) => h('a',
    { class: 'label', href: withQuery('#/', { label: `${key}=${value}` }) },
    h('span', { class: 'quiet' }, untrusted(key)), ' ', untrusted(value)));
}

/**
 * The placeholder for a view with nothing to show.
 * @param {string} picture
 * @param {string} heading
 * @param {Child[]} words
 */
export function empty(picture, heading, ...words) {
  return h('div', { class: 'empty', 'data-key': heading },
    icon(picture), h('h2', {}, heading), h('p', {}, ...words));
}

/** @param {string} what */
export function loading(what) {
  return h('p', { class: 'loading', role: 'status' }, `Loading ${what}…`);
}

/** @param {Child[]} words */
export function note(...words) {
  return h('p', { class: 'note' }, ...words);
}

/** @param {Child[]} words */
export function warning(...words) {
  return h('p', { class: 'warning' }, icon('warning'), h('span', {}, ...words));
}

/** @param {unknown} error */
export function reason(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Returns a handler for a view's `catch`. It shows the error, unless the view has been left.
 * @param {Element} parent
 * @param {string} heading
 * @param {AbortSignal} signal
 * @returns {(error: unknown) => void}
 */
export function showFailure(parent, heading, signal) {
  return (error) => {
    if (signal.aborted) return;
    const failure = empty('warning', heading, untrusted(reason(error)));
    parent.replaceChildren(h('div', { role: 'alert' }, failure));
  };
}

/**
 * Names with their values. Those without one are left out.
 * @param {Record<string, Child>} values
 * @param {string} [layout]
 */
export function facts(values, layout = 'facts') {
  return h('dl', { class: layout }, ...Object.entries(values).map(([name, value]) => value
    && h('div', { 'data-key': name }, h('dt', {}, name), h('dd', {}, value))));
}

/**
 * A scrolling box for content that may overflow, which the keyboard can focus.
 * @param {string} name
 * @param {Child[]} children
 */
export function scroller(name, ...children) {
  return h('div', { class: 'scroller', tabindex: '0', role: 'region', 'aria-label': name },
    ...children);
}

/**
 * @param {string} name
 * @param {string} value
 * @param {(value: string) => void} onChange
 */
export function searchBox(name, value, onChange) {
  const input = h('input', {
    type: 'search', value, placeholder: name, 'aria-label': name, 'aria-keyshortcuts': '/',
    maxlength: '200', spellcheck: 'false', autocapitalize: 'off',
  });
  input.addEventListener('input', () => onChange(input.value.trim()));
  return h('label', { class: 'search' }, icon('search'), input);
}

/**
 * One of a row of choices, for onAction().
 * @param {string} action
 * @param {boolean} isChosen
 * @param {Child[]} words
 */
export function choice(action, isChosen, ...words) {
  return h('button', {
    class: 'choice', 'data-key': action, 'data-action': action, 'aria-pressed': String(isChosen),
  }, ...words);
}

/**
 * A button for onAction(). It is never `disabled`, which would drop the focus.
 * @param {string} name
 * @param {boolean} [isEnabled]
 */
export function button(name, isEnabled = true) {
  return h('button', {
    class: 'button', 'data-key': name, 'data-action': name, 'aria-disabled': String(!isEnabled),
  }, name);
}

/** @param {string[]} parts from the narrowest */
export function setTitle(...parts) {
  document.title = [...parts.map(oneLine), 'jobfs'].join(' · ');
}
