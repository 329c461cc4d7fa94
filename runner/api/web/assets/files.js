// The Files tab. However many files a job has, only a page of them is in the document.

import { jobLink, remember, withQuery } from './address.js';
import { brokenPictures, card } from './card.js';
import { h, onAction, patch } from './dom.js';
import { count, counted, sentence } from './format.js';
import { button, choice, empty, loading, searchBox } from './widgets.js';

/** @import { Follower } from './follower.js' */

const PAGE_CARDS = 60;
const KINDS = ['image', 'table', 'document', 'dataset', 'notebook', 'text', 'archive', 'other'];

/** @type {WeakMap<Follower, {link: string, opened: string, top: number}>} */
const departures = new WeakMap();

/**
 * The way back from a file to the cards as they were left.
 * @param {Follower} follower
 */
export function filesLink(follower) {
  return departures.get(follower)?.link ?? jobLink(follower.id);
}

/**
 * @param {Follower} follower
 * @param {Place} place
 * @param {AbortSignal} signal
 */
export function filesView(follower, place, signal) {
  brokenPictures.clear();
  const tab = new FilesTab(follower, place.query);
  follower.watch(() => tab.draw(), signal);
  queueMicrotask(() => tab.resume()); // once it is in the document
  return tab.element;
}

class FilesTab {
  #choices = h('div', { class: 'choices', role: 'group', 'aria-label': 'Kinds' });
  #cards = h('ul', { class: 'cards', 'aria-label': 'Files' });
  #toolbar = h('div', { class: 'toolbar' });
  #footer = h('div');
  #follower;

  /** `from` is the path at which the page starts, so files that come before it don't move it. */
  #filter;

  /** @type {Entry[]} */
  #matches = [];
  #start = 0;

  /** How far the held card is below its place, since the window scrolls only by whole pixels. */
  #drift = 0;

  /**
   * @param {Follower} follower
   * @param {URLSearchParams} query
   */
  constructor(follower, query) {
    const [q, kind, from] = ['q', 'kind', 'from'].map((name) => query.get(name) ?? '');
    this.#follower = follower;
    this.#filter = { q, kind, from };
    const search = searchBox('Search files', q, (text) => this.#change({ q: text }));
    this.#toolbar.append(search, this.#choices);
    this.element = h('section', {}, this.#toolbar, this.#cards, this.#footer);

    onAction(this.#choices, (action) => this.#change({ kind: action === 'all' ? '' : action }));
    onAction(this.#footer, (action) => this.#turn(action));
    this.#cards.addEventListener('keydown', moveByArrow);
    this.#cards.addEventListener('click', ({ target }) => this.#depart(cardOf(target)));
    this.#cards.addEventListener('error', ({ target }) => {
      brokenPictures.add(/** @type {Element} */ (target).getAttribute('src') ?? '');
      this.draw();
    }, { capture: true });
  }

  get #link() {
    return withQuery(jobLink(this.#follower.id), this.#filter);
  }

  /** @param {HTMLElement | null} opened */
  #depart(opened) {
    departures.set(this.#follower,
      { link: this.#link, opened: opened?.dataset.key ?? '', top: scrollY });
  }

  /** Goes back to the card that was opened, if that is where the user comes from. */
  resume() {
    const left = departures.get(this.#follower);
    departures.delete(this.#follower);
    if (left?.link !== this.#link) return;
    scrollTo(0, left.top);
    nameOf(this.#cards.querySelector(`[data-key="${left.opened}"]`))?.focus();
  }

  /** @param {{q?: string, kind?: string, from?: string}} change */
  #change(change) {
    Object.assign(this.#filter, { from: '' }, change);
    remember(this.#link);
    this.#cards.replaceChildren();
    this.draw();
  }

  /** @param {string} action */
  #turn(action) {
    const last = Math.floor((this.#matches.length - 1) / PAGE_CARDS) * PAGE_CARDS;
    const starts = { Previous: this.#start - PAGE_CARDS, Next: this.#start + PAGE_CARDS };
    const start = { ...starts, Last: last }[action] ?? 0;
    this.#change({ from: start > 0 ? this.#matches[start].path : '' });
    nameOf(this.#cards.firstElementChild)?.focus({ preventScroll: true });
    this.element.scrollIntoView();
  }

  draw() {
    const { q, kind } = this.#filter;
    const found = matching(this.#follower.sorted, q);
    this.#matches = kind ? found.filter((file) => file.kind === kind) : found;
    this.#toolbar.hidden = !this.#follower.isLive && this.#follower.files.size === 0;
    patch(this.#choices, ...kindChoices(found, kind));

    const held = heldCard(this.#cards);
    const top = (held?.getBoundingClientRect().top ?? 0) - this.#drift;
    this.#start = this.#findStart(held);
    const shown = this.#matches.slice(this.#start, this.#start + PAGE_CARDS);
    patch(this.#cards, ...shown.map((file) => card(this.#follower.id, file)));
    patch(this.#footer, shown.length ? this.#pager(shown.length) : this.#nothing());
    if (held?.isConnected && scrollY > 0) this.#keepAt(held, top);
  }

  /**
   * Scrolls a card back to its place. The next draw makes up for the rounding, or it would add up.
   * @param {HTMLElement} held
   * @param {number} top
   */
  #keepAt(held, top) {
    scrollBy(0, held.getBoundingClientRect().top - top);
    const drift = held.getBoundingClientRect().top - top;
    this.#drift = Math.abs(drift) < 1 ? drift : 0; // more means that the page is at its end
  }

  /** @param {HTMLElement | null} held new files mustn't push it off the page */
  #findStart(held) {
    const matches = this.#matches;
    let start = matches.findIndex((file) => file.path >= this.#filter.from);
    if (start < 0) {
      return this.#follower.isListed ? Math.max(0, matches.length - PAGE_CARDS) : matches.length;
    }
    const index = held ? matches.findIndex((file) => file.artifact_id === held.dataset.key) : -1;
    if (held && index >= start + PAGE_CARDS) {
      start = index - [...this.#cards.children].indexOf(held);
      this.#filter.from = matches[start].path;
      remember(this.#link);
    }
    return start;
  }

  /** @param {number} shown */
  #pager(shown) {
    const [start, total] = [this.#start, this.#matches.length];
    if (shown === total && this.#follower.isListed) return null;
    const range = `${count(start + 1)}–${count(start + shown)} of ${counted(total, 'file')}`;
    return h('nav', { class: 'pager', 'aria-label': 'Pages' },
      h('span', { class: 'quiet' }, range, !this.#follower.isListed && ' so far'),
      button('First', start > 0), button('Previous', start > 0),
      button('Next', start + shown < total), button('Last', start + shown < total));
  }

  #nothing() {
    const { isListed, isLive, files } = this.#follower;
    if (!isListed) return loading('files');
    if (files.size) return empty('search', 'No file matches', 'Paths and titles are searched.');
    return empty('other', isLive ? 'No files yet' : 'No files',
      isLive ? 'They appear here as the job writes them to ' : 'The job left none to list in ',
      h('code', {}, '/artifacts'), '. Links and ignored paths, such as node_modules, get no card.');
  }
}

/**
 * @param {Entry[]} files
 * @param {string} text
 */
function matching(files, text) {
  const wanted = text.toLowerCase();
  return !wanted ? files : files.filter(({ path, title }) => path.toLowerCase().includes(wanted)
    || title?.toLowerCase().includes(wanted));
}

/**
 * @param {Entry[]} files
 * @param {string} chosen
 */
function kindChoices(files, chosen) {
  const counts = new Map(KINDS.map((kind) => [kind, 0]));
  for (const { kind } of files) counts.set(kind, (counts.get(kind) ?? 0) + 1);
  const kinds = [...counts].filter(([kind, number]) => number > 0 || kind === chosen);
  return kinds.length === 0 ? [] : [
    choice('all', !chosen, 'All'),
    ...kinds.map(([kind, number]) => choice(kind, kind === chosen, sentence(kind),
      h('span', { class: 'quiet' }, count(number)))),
  ];
}

/**
 * @param {EventTarget | null} target
 * @returns {HTMLElement | null}
 */
function cardOf(target) {
  return target instanceof Element ? target.closest('.card') : null;
}

/**
 * @param {Element | null | undefined} element a card
 * @returns {HTMLElement | null | undefined}
 */
function nameOf(element) {
  return element?.querySelector('.name');
}

/**
 * The card that the user is at: the focused one, or the first in sight once they have scrolled.
 * @param {HTMLElement} cards
 */
function heldCard(cards) {
  const focused = cardOf(document.activeElement);
  if (focused || cards.getBoundingClientRect().top >= 0) return focused;
  return cardOf([...cards.children].find((each) => each.getBoundingClientRect().top >= 0) ?? null);
}

/** @param {KeyboardEvent} event */
function moveByArrow(event) {
  const from = cardOf(event.target);
  if (!from?.parentElement || event.altKey || event.metaKey || event.ctrlKey) return;
  const cards = /** @type {HTMLElement[]} */ ([...from.parentElement.children]);
  const columns = cards.filter((each) => each.offsetTop === cards[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  const to = step ? nameOf(cards[cards.indexOf(from) + step]) : null;
  if (!to) return;
  event.preventDefault();
  to.focus({ preventScroll: true });
  cardOf(to)?.scrollIntoView({ block: 'nearest' });
}
