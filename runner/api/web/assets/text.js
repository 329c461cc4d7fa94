// The start of a file, as text.

import { getBytes } from './api.js';

/**
 * Reads the text with its line ends as line feeds, and without the Ctrl-Z that ends a DOS file.
 * @param {string} url
 * @param {number} limit in bytes, so it may fall within a character
 * @param {AbortSignal} signal
 */
export async function readStart(url, limit, signal) {
  const bytes = await getBytes(url, 0, limit, signal);
  const text = decode(bytes, bytes.length === limit).replace(/\r\n?/g, '\n');
  let end = text.length;
  while (text[end - 1] === '\x1a' || text[end - 1] === '\n') end -= 1;
  const mark = text.indexOf('\x1a', end);
  return mark < 0 ? text : text.slice(0, mark);
}

/**
 * Decodes UTF-8, or UTF-16 by its byte order mark, or else Windows-1252, as spreadsheets save.
 * @param {Uint8Array} bytes
 * @param {boolean} stream whether the last character may be cut
 */
function decode(bytes, stream) {
  const marked = { '255,254': 'utf-16le', '254,255': 'utf-16be' }[bytes.subarray(0, 2).join()];
  try {
    return new TextDecoder(marked ?? 'utf-8', { fatal: !marked }).decode(bytes, { stream });
  } catch {
    // One bad byte doesn't make Windows-1252 of a text that has other characters in UTF-8.
    const text = new TextDecoder().decode(bytes, { stream });
    return /[\u0080-\ufffc]/.test(text) ? text : new TextDecoder('windows-1252').decode(bytes);
  }
}
