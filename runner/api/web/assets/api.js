// The daemon's HTTP API. A read is retried until it is answered, so it survives a daemon restart.

import { pollDelay } from './pace.js';

const RETRY_MAX_MS = 2000;
const BREAKS_MAX = 3;
const UNAVAILABLE = [0, 502, 503]; // no answer, a proxy that got none, a stopping daemon
const BUSY = 429;

/** Emits `lost` and `found` as the daemon goes and returns, and `refused` for a bad cookie. */
export const connection = new EventTarget();
let isLost = false;

class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @param {boolean} now */
function setLost(now) {
  if (now === isLost) return;
  isLost = now;
  connection.dispatchEvent(new Event(isLost ? 'lost' : 'found'));
}

/**
 * @template T
 * @param {string} url
 * @param {RequestInit} options
 * @param {(response: Response) => Promise<T>} read
 */
async function request(url, options, read) {
  try {
    const response = await fetch(url, options);
    if (response.ok) return await read(response);
    const body = await response.json().catch(() => null);
    if (response.status === 401) connection.dispatchEvent(new Event('refused'));
    throw new ApiError(response.status, body?.detail ?? `The daemon answered ${response.status}.`);
  } catch (error) {
    throw error instanceof TypeError ? new ApiError(0, 'The daemon doesn’t answer.') : error;
  }
}

/**
 * @template T
 * @param {string} url
 * @param {RequestInit & {signal: AbortSignal}} options
 * @param {(response: Response) => Promise<T>} read
 */
async function requestWithRetries(url, options, read) {
  for (let pause = 100, breaks = 0; ; pause = Math.min(2 * pause, RETRY_MAX_MS)) {
    try {
      const answer = await request(url, options, read);
      options.signal.throwIfAborted();
      setLost(false);
      return answer;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      const isBroken = error.status === 0 && await isReachable(options.signal);
      setLost(!isBroken && UNAVAILABLE.includes(error.status));
      // The daemon breaks an answer off if the store is damaged, and would do so for ever.
      if (isBroken && ++breaks === BREAKS_MAX) throw new ApiError(0, 'The answer broke off.');
      if (![...UNAVAILABLE, BUSY].includes(error.status)) throw error;
    }
    await pollDelay(pause, options.signal);
  }
}

/** @param {AbortSignal} signal */
async function isReachable(signal) {
  const response = await fetch('/healthz', { signal, method: 'HEAD' }).catch(() => null);
  signal.throwIfAborted();
  return response !== null;
}

/**
 * @param {string} url
 * @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
export function getJson(url, signal) {
  return requestWithRetries(url, { signal }, (response) => response.json());
}

/**
 * @param {string} url
 * @param {AbortSignal} signal
 */
export function getSize(url, signal) {
  return requestWithRetries(url, { signal, method: 'HEAD' },
    async (response) => Number(response.headers.get('Content-Length')));
}

/**
 * The bytes from `start` up to `end`, or fewer if the file ends before that.
 * @param {string} url
 * @param {number} start
 * @param {number} end
 * @param {AbortSignal} signal
 */
export async function getBytes(url, start, end, signal) {
  if (end <= start) return new Uint8Array();
  const headers = { Range: `bytes=${start}-${end - 1}` };
  return new Uint8Array(await requestWithRetries(url, { signal, headers, cache: 'no-store' },
    (response) => response.arrayBuffer()));
}

/**
 * Makes a change, and tries only once.
 * @param {string} method
 * @param {string} url
 * @param {object} [body]
 */
export async function send(method, url, body) {
  const json = body && {
    body: JSON.stringify(body), headers: { 'Content-Type': 'application/json' },
  };
  await request(url, { method, ...json }, (response) => response.text());
}

/**
 * @param {string} job
 * @param {string} [below]
 */
export function jobUrl(job, below = '') {
  return `/v1/jobs/${job}${below}`;
}

/**
 * The version means nothing to the daemon. It makes the browser load a rewritten picture anew.
 * @param {string} job
 * @param {Entry} file
 */
export function contentUrl(job, file) {
  const version = file.sha256?.slice(0, 16) ?? file.size_bytes;
  return jobUrl(job, `/artifacts/${file.artifact_id}/content?v=${version}`);
}

/**
 * @param {string} job
 * @param {Entry} file
 */
export function downloadUrl(job, file) {
  return jobUrl(job, `/artifacts/${file.artifact_id}/content?download`);
}
