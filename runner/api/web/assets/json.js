// JSON, indented and coloured. It works on the text, since parsing would round large numbers and
// reorder keys.

import { h } from './dom.js';
import { visible } from './format.js';

const TOKEN = /("(?:[^"\\]|\\.)*")(\s*:)?|[[{]\s*[\]}]|[[\]{},]|[^\s[\]{},]+/g;
const TOKENS_MAX = 20_000;
const DEPTH_MAX = 40;

/** @type {Record<string, number>} */
const NESTING = { '{': 1, '[': 1, ',': 0, ']': -1, '}': -1 };

/**
 * Returns null if the text isn't JSON, or is too long to lay out.
 * @param {string} text
 */
export function layOutJson(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  const tokens = [...text.matchAll(TOKEN)];
  if (tokens.length > TOKENS_MAX) return null;

  const block = h('pre', { class: 'source panel' });
  let depth = 0;
  const newLine = () => `\n${'  '.repeat(Math.min(depth, DEPTH_MAX))}`;
  for (const [token, string, colon] of tokens) {
    depth += NESTING[token] ?? 0;
    if (colon) block.append(h('span', { class: 'key' }, visible(string)), ': ');
    else if (string) block.append(h('span', { class: 'string' }, visible(string)));
    else if (NESTING[token] < 0) block.append(newLine() + token);
    else if (token in NESTING) block.append(token + newLine());
    else block.append(h('span', { class: 'literal' }, token.replace(/\s/g, '')));
  }
  return block;
}
