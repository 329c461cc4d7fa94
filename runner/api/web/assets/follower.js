// What is known of one job, kept current.
//
// The follower notes the newest event, lists the files, and then streams from that event. So no
// change falls between the two, and a file that both report is kept once, by its id. No event
// reports a file that is still open, or a rejected one that goes away. The job's totals then differ
// from the known files, and the follower starts over.

import { getJson, jobUrl } from './api.js';
import { coalesced, next, pollDelay, sleep, whenVisible } from './pace.js';

const POLL_MS = 1500;
const RECONNECT_MS = 500;
const FIRST_PAGE_FILES = 500;
const PAGE_FILES = 10_000;

// A large job is listed less often: no more than this part of the time goes into it.
const LISTING_SHARE = 1 / 20;

const KEPT_EVENT_TYPES = [
  'job.status', 'job.cancellation_requested', 'sandbox.attestation', 'sandbox.cleanup',
  'command.started', 'command.finished', 'artifact.warning', 'checkpoint.dropped',
  'network.denied', 'network.audit', 'network.handshake_failed', 'network.lost',
];

/** @param {{status?: string}} job */
export function hasEnded({ status }) {
  return status !== 'submitted' && status !== 'running';
}

/**
 * @param {Entry} artifact
 * @returns {Entry}
 */
function toEntry({ artifact_id, path, kind, mime_type, size_bytes, sha256, title, status }) {
  return { artifact_id, path, kind, mime_type, size_bytes, sha256, title, status };
}

/**
 * @param {Entry} one
 * @param {Entry} other
 */
function byPath(one, other) {
  // Two names that aren't UTF-8 can look alike.
  if (one.path === other.path) return one.artifact_id < other.artifact_id ? -1 : 1;
  return one.path < other.path ? -1 : 1;
}

export class Follower extends EventTarget {
  /** @type {Job | null} */
  job = null;

  /** @type {Map<string, Entry>} by id */
  files = new Map();

  /** @type {JobEvent[]} all but the files' updates and removals */
  events = [];

  /** Whether `events`, and then `files`, have been read to their ends. */
  hasEvents = false;
  isListed = false;

  /** @type {Entry[] | null} */
  #sorted = null;
  #lastEvent = 0;
  #nextListing = 0;

  /** @type {string | null} #surplus() when the files were listed; null to list them again */
  #knownSurplus = null;

  #changed = coalesced(() => this.dispatchEvent(new Event('change')));

  /** @param {string} id */
  constructor(id) {
    super();
    this.id = id;
  }

  /** The same array for as long as no file changes. */
  get sorted() {
    return (this.#sorted ??= [...this.files.values()].sort(byPath));
  }

  get isLive() {
    return !this.job || !hasEnded(this.job);
  }

  /**
   * Calls `draw` now, and soon after each change.
   * @param {() => void} draw
   * @param {AbortSignal} signal
   */
  watch(draw, signal) {
    this.addEventListener('change', draw, { signal });
    draw();
  }

  /**
   * Waits until the condition holds.
   * @param {() => unknown} condition
   * @param {AbortSignal} signal
   */
  async until(condition, signal) {
    while (!condition()) await next(this, 'change', signal);
  }

  /**
   * Returns when the job has ended and all is known.
   * @param {AbortSignal} signal
   */
  async follow(signal) {
    for (;;) {
      await this.#readJob(signal);
      if (!this.isLive || this.#isDueForListing()) {
        await this.#readEvents(signal);
        await this.#readFiles(signal);
      }
      if (!this.isLive) return;
      await whenVisible(signal);
      await this.#listen(signal);
    }
  }

  /** @param {AbortSignal} signal */
  async #readJob(signal) {
    this.job = await getJson(jobUrl(this.id), signal);
    this.#changed();
  }

  /** @param {AbortSignal} signal */
  async #readEvents(signal) {
    const url = jobUrl(this.id, `/events?limit=1000&type=${KEPT_EVENT_TYPES.join('&type=')}`);
    for (let after = this.#lastEvent; after !== null;) {
      const page = await getJson(`${url}&after=${after}`, signal);
      for (const event of page.events) this.#apply(event);
      after = page.next_after;
      if (after === null) this.#lastEvent = Math.max(this.#lastEvent, page.last_event_id);
    }
    this.hasEvents = true;
    this.#changed();
  }

  /** @param {AbortSignal} signal */
  async #readFiles(signal) {
    const start = performance.now();
    // The first listing is shown as it comes, and a later one when it is whole.
    const files = this.isListed ? new Map() : this.files;
    for (let query = `limit=${FIRST_PAGE_FILES}`; query;) {
      const page = await getJson(jobUrl(this.id, `/artifacts?${query}`), signal);
      for (const artifact of page.artifacts) files.set(artifact.artifact_id, toEntry(artifact));
      query = page.next_cursor
        && `limit=${PAGE_FILES}&cursor=${encodeURIComponent(page.next_cursor)}`;
      if (!this.isListed) this.#filesChanged();
    }
    this.files = files;
    this.isListed = true;
    this.#filesChanged();
    this.#knownSurplus = this.#surplus();
    this.#nextListing = start + (performance.now() - start) / LISTING_SHARE;
  }

  #filesChanged() {
    this.#sorted = null;
    this.#changed();
  }

  /** What the job's totals have beyond the files that are known. */
  #surplus() {
    let { artifacts = 0, bytes = 0 } = this.job?.usage ?? {};
    for (const file of this.files.values()) {
      artifacts -= 1;
      bytes -= file.size_bytes;
    }
    return `${artifacts} ${bytes}`;
  }

  #isDueForListing() {
    return performance.now() >= this.#nextListing && (this.#surplus() !== this.#knownSurplus
      || this.sorted.some((file) => file.status === 'pending'));
  }

  /**
   * Streams until there is a reason to start over. A hidden tab is such a reason, since a browser
   * has only six connections to a host for all its tabs.
   * @param {AbortSignal} signal
   */
  async #listen(signal) {
    const over = new AbortController();
    const stop = () => over.abort();
    const stream = new EventSource(jobUrl(this.id, `/stream/${this.#lastEvent}`));
    over.signal.addEventListener('abort', () => stream.close());
    for (const type of [...KEPT_EVENT_TYPES, 'artifact.update', 'artifact.removed']) {
      stream.addEventListener(type, ({ data }) => {
        this.#apply(JSON.parse(data));
        if (type === 'job.status') stop();
      });
    }
    // An EventSource doesn't say why it failed, but the next request will.
    stream.addEventListener('error', () => {
      stream.close();
      sleep(RECONNECT_MS, over.signal).then(stop, stop);
    });
    document.addEventListener('visibilitychange', stop, { signal: over.signal });
    signal.addEventListener('abort', stop, { signal: over.signal });
    await this.#pollJob(over.signal).then(stop, stop);
  }

  /** @param {AbortSignal} signal */
  async #pollJob(signal) {
    do {
      await pollDelay(POLL_MS, signal);
      await this.#readJob(signal);
    } while (this.isLive && !this.#isDueForListing());
  }

  /** @param {JobEvent} event */
  #apply(event) {
    this.#lastEvent = event.id;
    if (event.type === 'artifact.update') {
      this.files.set(event.data.artifact_id, toEntry(/** @type {Entry} */ (event.data)));
      this.#filesChanged();
    } else if (event.type === 'artifact.removed') {
      this.files.delete(event.data.artifact_id);
      this.#filesChanged();
    } else {
      if (event.type === 'artifact.warning') this.#knownSurplus = null;
      this.events.push(event);
      this.#changed();
    }
  }
}
