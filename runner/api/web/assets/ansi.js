// A terminal's output as elements. Weight and the 16 colours are kept, and a carriage return starts
// its line again. Every other escape is dropped, and other control characters are spelled out.

import { h } from './dom.js';
import { visible } from './format.js';

// What may follow an ESC: a control sequence, a string such as a title or a link, or a short one.
const SEQUENCE = /^(?:\[([0-?]*)[ -/]*([@-~]|$)|[\]PX^_][^\p{Cc}]*[^\P{Cc}\n]?|[ -/]*[0-~]?)/u;

/** @typedef {{colour: number | null, isBold: boolean, isFaint: boolean}} Pen */

/** @type {Readonly<Pen>} */
export const PLAIN = { colour: null, isBold: false, isFaint: false };

/** @type {Record<number, Partial<Pen>>} */
const CODES = {
  0: PLAIN, 1: { isBold: true }, 2: { isFaint: true }, 22: { isBold: false, isFaint: false },
  38: { colour: null }, 39: { colour: null },
};

/**
 * @param {string} text whole lines, or the last one
 * @param {Pen} first how the text before it left the pen
 */
export function paint(text, first) {
  const element = h('span');
  let pen = first;
  const pieces = text.split('\n').map(lastOverwrite).join('\n').split('\x1b');
  for (const [index, piece] of pieces.entries()) {
    const [sequence = '', codes = '', final = ''] = (index > 0 && SEQUENCE.exec(piece)) || [];
    if (final === 'm') pen = applyCodes(pen, codes);
    const words = visible(piece.slice(sequence.length));
    if (words) element.append(styledSpan(words, pen));
  }
  return { element, pen };
}

/**
 * What a progress bar leaves on its line.
 * @param {string} line
 */
function lastOverwrite(line) {
  return line.split('\r').findLast((draft) => draft.replaceAll('\x1b[K', '')) ?? '';
}

/**
 * @param {Pen} pen
 * @param {string} list
 */
function applyCodes(pen, list) {
  const next = { ...pen };
  const codes = list.split(';').map(Number);
  for (let at = 0; at < codes.length; at += 1) {
    const code = codes[at];
    Object.assign(next, CODES[code]);
    if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) next.colour = code % 10;
    if (code === 38 || code === 48) at += codes[at + 1] === 5 ? 2 : 4; // one of 256, or RGB
  }
  return next;
}

/**
 * @param {string} words
 * @param {Pen} pen
 */
function styledSpan(words, { colour, isBold, isFaint }) {
  const classes = [colour !== null && `ansi-${colour}`, isBold && 'bold', isFaint && 'quiet']
    .filter(Boolean).join(' ');
  return classes ? h('span', { class: classes }, words) : words;
}
