// A Markdown file, rendered by the daemon. Its HTML is harmless already. All the same it is parsed
// into a document where nothing runs or loads, and only what is listed here is copied from that.

import { fileLink } from './address.js';
import { contentUrl, getJson, jobUrl } from './api.js';
import { h, patch } from './dom.js';
import { counted, visible } from './format.js';
import { pollDelay } from './pace.js';
import { untrusted, loading, note, scroller, showFailure, warning } from './widgets.js';

/** @import { Follower } from './follower.js' */

const REFRESH_MS = 1000;
const HTML_MAX = 4 * 2 ** 20;
const ELEMENTS_MAX = 20_000; // a browser takes seconds to lay out many more
const UNRESOLVED_SHOWN = 5;

const PLAIN_TAGS = new Set(('blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre section '
  + 'strong sub sup table tbody td th thead tr ul').split(' '));
const PLAIN_ATTRIBUTES = {
  align: /^(left|center|right)$/, class: /^footnotes$/, start: /^\d{1,9}$/,
};
const WEB_LINK = /^(https?:\/\/|mailto:)/i;
const DATA_PICTURE = /^data:image\/(png|jpeg|gif|webp);base64,/i;
const CONTENT = /^\/v1\/jobs\/[\w.-]+\/artifacts\/(art_[0-9a-f]{32})\/content$/;

const asItIs = { createHTML: (/** @type {string} */ html) => html };
const inert = window.trustedTypes?.createPolicy('inert', asItIs) ?? asItIs;

/**
 * The file is rendered anew as the job's files change, since those may be its figures.
 * @param {Follower} follower
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function markdownView(follower, id, signal) {
  const element = h('div', {}, loading('the text'));
  element.addEventListener('click', (event) => jumpWithin(element, event));
  track(follower, id, element, signal).catch(showFailure(element, 'It can’t be rendered', signal));
  return element;
}

/**
 * @param {Follower} follower
 * @param {string} id
 * @param {Element} element
 * @param {AbortSignal} signal
 */
async function track(follower, id, element, signal) {
  for (;;) {
    const [files, start] = [follower.sorted, performance.now()];
    await getJson(jobUrl(follower.id, `/artifacts/${id}/rendered`), signal)
      .then((rendered) => patch(element, ...describe(follower, rendered)))
      .catch(showFailure(element, 'It can’t be rendered', signal));
    await pollDelay(Math.max(REFRESH_MS, 10 * (performance.now() - start)), signal);
    await follower.until(() => follower.isListed && follower.sorted !== files, signal);
  }
}

/**
 * @param {Follower} follower
 * @param {Rendered} rendered
 */
function describe(follower, { html, unresolved }) {
  const parsed = new DOMParser()
    .parseFromString(inert.createHTML(html.slice(0, HTML_MAX)), 'text/html');
  const isCut = truncate(parsed.body) || html.length > HTML_MAX;
  const targets = unresolved.slice(0, UNRESOLVED_SHOWN).map((target) => target.slice(0, 200));
  return [
    unresolved.length > 0 && warning(`${counted(unresolved.length, 'reference')} to no file: `,
      untrusted(targets.join(', ')), unresolved.length > targets.length && ', …'),
    isCut && note('This is only the start of it. ', h('code', {}, 'jobfs report'),
      ' renders the whole.'),
    copyChildren(follower, parsed.body, h('article', { class: 'markdown panel' })),
  ];
}

/**
 * Removes every element past the limit, and returns whether there were any.
 * @param {Element} body
 */
function truncate(body) {
  const surplus = body.getElementsByTagName('*').item(ELEMENTS_MAX);
  if (!surplus) return false;
  const tail = new Range();
  tail.selectNodeContents(body);
  tail.setStartBefore(surplus);
  tail.deleteContents();
  return true;
}

/**
 * @param {Follower} follower
 * @param {Element} from
 * @param {HTMLElement} to
 */
function copyChildren(follower, from, to) {
  for (const node of from.childNodes) {
    if (node instanceof Text) to.append(visible(node.data));
    if (!(node instanceof Element)) continue;
    const element = safeCopy(follower, node);
    // As an `id`, this could shadow one of the page's own.
    const anchor = node.getAttribute('id');
    if (anchor) element.dataset.anchor = anchor;
    copyChildren(follower, node, element);
    to.append(node.localName === 'table' ? scroller('Table', element) : element);
  }
  return to;
}

/**
 * @param {Follower} follower
 * @param {Element} node
 * @returns {HTMLElement}
 */
function safeCopy(follower, node) {
  const tag = node.localName;
  if (tag === 'a') return link(follower, node.getAttribute('href') ?? '');
  if (tag === 'img') return figure(follower, node);
  if (tag === 'input') {
    return h('input', { type: 'checkbox', disabled: true, checked: node.hasAttribute('checked') });
  }
  if (!PLAIN_TAGS.has(tag)) return h('span');
  const element = document.createElement(tag);
  for (const [name, values] of Object.entries(PLAIN_ATTRIBUTES)) {
    const value = node.getAttribute(name) ?? '';
    if (values.test(value)) element.setAttribute(name, value);
  }
  return element;
}

/**
 * @param {Follower} follower
 * @param {string} href
 */
function link(follower, href) {
  const artifact = CONTENT.exec(href)?.[1];
  if (artifact) return h('a', { href: fileLink(follower.id, artifact) });
  if (WEB_LINK.test(href)) return h('a', { href, target: '_blank', rel: 'noreferrer' });
  if (href.startsWith('#')) return h('a', { href: location.hash, 'data-to': href.slice(1) });
  return h('span');
}

/**
 * @param {Follower} follower
 * @param {Element} node
 */
function figure(follower, node) {
  const [given, alt] = ['src', 'alt'].map((name) => node.getAttribute(name) ?? '');
  const artifact = CONTENT.exec(given)?.[1];
  if (!artifact && !DATA_PICTURE.test(given)) return h('span', {}, alt);
  const file = artifact && follower.files.get(artifact);
  const own = artifact && jobUrl(follower.id, `/artifacts/${artifact}/content`);
  const src = file ? contentUrl(follower.id, file) : own ?? given;
  return h('img', { loading: 'lazy', alt, src });
}

/**
 * The URL's fragment is taken, so a link to a heading or a footnote is followed here.
 * @param {Element} element
 * @param {MouseEvent} event
 */
function jumpWithin(element, event) {
  const to = /** @type {Element} */ (event.target).closest('[data-to]')?.getAttribute('data-to');
  if (typeof to !== 'string') return;
  event.preventDefault();
  const anchors = /** @type {NodeListOf<HTMLElement>} */ (
    element.querySelectorAll('[data-anchor]'));
  const target = [...anchors].find(({ dataset: { anchor = '' } }) => to === anchor
    || to.toLowerCase() === encodeURI(anchor).toLowerCase());
  if (!target) return;
  if (!(target instanceof HTMLAnchorElement)) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}
