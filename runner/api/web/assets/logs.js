// The Logs tab: the ends of stdout and stderr, as they grow.

import { PLAIN, paint } from './ansi.js';
import { getBytes, getSize, jobUrl } from './api.js';
import { h, patch } from './dom.js';
import { size } from './format.js';
import { icon } from './icons.js';
import { pollDelay } from './pace.js';
import { scroller, showFailure } from './widgets.js';

/** @import { Follower } from './follower.js' */

const TAIL_BYTES = 256 * 2 ** 10;
const POLL_MS = 500;

/**
 * @param {Follower} follower
 * @param {Place} _place
 * @param {AbortSignal} signal
 */
export function logsView(follower, _place, signal) {
  return h('div', { class: 'logs' }, ...['stdout', 'stderr'].map((name) => {
    const tail = new Tail(name, jobUrl(follower.id, `/logs/${name}`));
    tail.follow(follower, signal)
      .catch(showFailure(tail.element, `The job’s ${name} can’t be read`, signal));
    return tail.element;
  }));
}

/** A log's end. On reaching twice TAIL_BYTES, it starts afresh with the last TAIL_BYTES. */
class Tail {
  #heading = h('header', { class: 'title' });
  #lines = h('pre');
  #unfinished = h('span'); // the last line, which is drawn again until it has its end
  #unfinishedText = '';
  #decoder = new TextDecoder();
  #pen = PLAIN;
  #start = 0;
  #end = 0;

  /**
   * @param {string} name
   * @param {string} url
   */
  constructor(name, url) {
    this.name = name;
    this.url = url;
    this.pane = scroller(name, this.#lines);
    this.element = h('section', { class: 'log panel' }, this.#heading, this.pane);
    this.#lines.append(this.#unfinished);
    this.#describe('Loading…');
  }

  /**
   * @param {Follower} follower
   * @param {AbortSignal} signal
   */
  async follow(follower, signal) {
    for (;;) {
      const { isLive } = follower; // first, so that the last read comes after the job's end
      await this.#read(signal);
      if (this.#end === 0) this.#describe(isLive ? 'Nothing yet' : 'Empty');
      else if (this.#start === 0) this.#describe(size(this.#end));
      else this.#describe(`The last ${size(this.#end - this.#start)} of ${size(this.#end)}`);
      if (!isLive) return;
      await pollDelay(POLL_MS, signal);
    }
  }

  /** @param {string} state */
  #describe(state) {
    this.pane.hidden = this.#end === 0;
    patch(this.#heading,
      h('div', { class: 'row' }, h('h2', {}, this.name), h('span', { class: 'quiet' }, state)),
      this.#end > 0 && h('a', {
        class: 'action', href: this.url, download: `${this.name}.txt`,
        'aria-label': `Download ${this.name}`,
      }, icon('download'), 'Download'));
  }

  /** @param {AbortSignal} signal */
  async #read(signal) {
    const total = await getSize(this.url, signal);
    if (total === this.#end) return;
    // A crash of the daemon can shorten a log.
    const isAfresh = total < this.#end
      || total - this.#start > (this.#end === 0 ? 1 : 2) * TAIL_BYTES;
    const from = isAfresh ? Math.max(0, total - TAIL_BYTES) : this.#end;
    const bytes = await getBytes(this.url, from, total, signal);
    const { pane } = this;
    const isAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 8;
    if (isAfresh) this.#clear(from);
    const brokenLine = isAfresh && from > 0 ? bytes.subarray(0, 4096).indexOf(10) + 1 : 0;
    this.#append(this.#decoder.decode(bytes.subarray(brokenLine), { stream: true }));
    this.#end = from + bytes.length;
    pane.hidden = false;
    if (isAtEnd) pane.scrollTop = pane.scrollHeight;
  }

  /** @param {number} start */
  #clear(start) {
    this.#lines.replaceChildren(this.#unfinished);
    this.#unfinishedText = '';
    this.#decoder = new TextDecoder();
    this.#pen = PLAIN;
    this.#start = start;
  }

  /** @param {string} more */
  #append(more) {
    const text = this.#unfinishedText + more;
    const length = text.lastIndexOf('\n') + 1;
    const { element, pen } = paint(text.slice(0, length), this.#pen);
    if (length > 0) this.#unfinished.before(element);
    this.#pen = pen;
    this.#unfinishedText = text.slice(length);
    this.#unfinished.replaceChildren(paint(this.#unfinishedText, pen).element);
  }
}
