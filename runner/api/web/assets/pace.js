// Waiting and repeating. Each wait throws its signal's reason once that is aborted, which is how
// all that a view has started comes to an end.

/**
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 */
export async function sleep(milliseconds, signal) {
  await next(AbortSignal.timeout(Math.ceil(milliseconds)), 'abort', signal);
}

/**
 * Waits for an event.
 * @param {EventTarget} target
 * @param {string} type
 * @param {AbortSignal} signal
 */
export async function next(target, type, signal) {
  signal.throwIfAborted();
  const listeners = new AbortController();
  await new Promise((resolve) => {
    target.addEventListener(type, resolve, { signal: listeners.signal });
    signal.addEventListener('abort', resolve, { signal: listeners.signal });
  });
  listeners.abort();
  signal.throwIfAborted();
}

/** @param {AbortSignal} signal */
export async function whenVisible(signal) {
  while (document.hidden) await next(document, 'visibilitychange', signal);
}

/**
 * Sleeps, and goes on sleeping for as long as nobody is looking.
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 */
export async function rest(milliseconds, signal) {
  await sleep(milliseconds, signal);
  await whenVisible(signal);
}

/**
 * Gives a function that has the work done soon: once for many calls, and in no more than a fifth
 * of the time.
 * @param {() => void} work
 */
export function coalesced(work) {
  let isDue = false;
  let cost = 0;
  return () => {
    if (isDue) return;
    isDue = true;
    setTimeout(() => {
      const start = performance.now();
      isDue = false;
      work();
      cost = performance.now() - start;
    }, Math.max(30, 4 * cost));
  };
}

/**
 * Gives a function that aborts the signal that it last returned, and returns a new one.
 * @param {AbortSignal} [parent] aborts it too
 */
export function turns(parent) {
  let turn = new AbortController();
  parent?.addEventListener('abort', () => turn.abort());
  return () => {
    turn.abort();
    turn = new AbortController();
    if (parent?.aborted) turn.abort();
    return turn.signal;
  };
}
