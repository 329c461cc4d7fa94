// Timers and waits. Each wait throws its signal's reason once the signal is aborted, which is how
// everything that a view has started ends.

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
 * Sleeps, and goes on sleeping for as long as the tab is hidden.
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 */
export async function pollDelay(milliseconds, signal) {
  await sleep(milliseconds, signal);
  await whenVisible(signal);
}

/**
 * Returns a function that schedules the work. Many calls run it once, and it takes no more than a
 * fifth of the time.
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
 * Returns a function that aborts the signal that it last returned, and returns a new one.
 * @param {AbortSignal} [parent] aborts every such signal too
 */
export function signalSwitcher(parent) {
  let current = new AbortController();
  parent?.addEventListener('abort', () => current.abort());
  return () => {
    current.abort();
    current = new AbortController();
    if (parent?.aborted) current.abort();
    return current.signal;
  };
}
