// The thumbnail of a text or a table: its first lines.
//
// <file-excerpt src type> is to text what <img loading=lazy> is to a picture. It loads once it is
// in sight, and keeps what it got in its shadow, where patch() leaves it alone. Until then, and if
// there is nothing to show, its children stand in.

import { DELIMITERS, parseCsv } from './csv.js';
import { h } from './dom.js';
import { oneLine, visible } from './format.js';
import { sleep, signalSwitcher } from './pace.js';
import { readStart } from './text.js';

const EXCERPT_BYTES = 1024;
const LINES = 8;
const COLUMNS = 4;
const SETTLE_MS = 50; // a card that only passes by, as files pour in, costs no request

const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) /** @type {Excerpt} */ (target).load();
  }
}, { rootMargin: '200px' });

class Excerpt extends HTMLElement {
  static observedAttributes = ['src'];

  #root = this.attachShadow({ mode: 'open' });
  #nextLoad = signalSwitcher();

  connectedCallback() {
    if (!this.#root.firstChild) this.#root.append(h('slot'));
    sight.observe(this);
  }

  attributeChangedCallback() {
    if (this.isConnected) sight.observe(this);
  }

  disconnectedCallback() {
    sight.unobserve(this);
    this.#nextLoad();
  }

  async load() {
    const [src, type] = ['src', 'type'].map((name) => this.getAttribute(name) ?? '');
    const signal = this.#nextLoad();
    sight.unobserve(this);
    // A file that can't be read says why when it is opened.
    const text = await sleep(SETTLE_MS, signal)
      .then(() => readStart(src, EXCERPT_BYTES, signal)).catch(() => '');
    if (!signal.aborted) this.#root.replaceChildren(text.trim() ? layOut(text, type) : h('slot'));
  }
}

customElements.define('file-excerpt', Excerpt);

/**
 * @param {string} text
 * @param {string} type
 */
function layOut(text, type) {
  if (!(type in DELIMITERS)) {
    return h('pre', { part: 'text' }, visible(text.split('\n', LINES).join('\n')));
  }
  const rows = parseCsv(text, DELIMITERS[type], true).rows.slice(0, LINES);
  return h('table', { part: 'table' }, ...rows.map((row, index) => h('tr', {},
    ...row.slice(0, COLUMNS).map((cell) => h('td', { part: index ? 'cell' : 'cell head' },
      oneLine(cell))))));
}
