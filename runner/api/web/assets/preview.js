// What a file looks like. Each preview reads a bounded part of it, and says so if that isn't all.

import { contentUrl, getBytes } from './api.js';
import { isPicture, isText } from './card.js';
import { DELIMITERS, parseCsv } from './csv.js';
import { h } from './dom.js';
import { count, counted, oneLine, size, visible } from './format.js';
import { layOutJson } from './json.js';
import { markdownView } from './markdown.js';
import { readStart } from './text.js';
import { empty, loading, note, scroller, showFailure } from './widgets.js';

/** @import { Follower } from './follower.js' */
/** @typedef {{file: Artifact, url: string, signal: AbortSignal}} Subject */

const TEXT_MAX = 256 * 2 ** 10;
const WHOLE_MAX = 32 * 2 ** 20; // of a picture or a PDF, which are no use in part
const ROWS_MAX = 500;
const COLUMNS_MAX = 50;
const NUMBER = /^[-+−]?[$€£]?\d[\d.,]*(e[-+]?\d+)?%?$/i;

/** @type {Record<string, string>} */
const DELIMITER_NAMES = { ',': 'commas', ';': 'semicolons', '\t': 'tabs', '|': 'bars' };

/** @type {[RegExp, (subject: Subject) => Promise<Child[]>][]} the first that matches counts */
const PREVIEWS = [
  [/^application\/pdf$/, pdf],
  [/^text\/(csv|tab-separated-values)$/, table],
  [/^application\/(json|x-ipynb\+json)$/, json],
];

/** @param {Artifact} file */
function isRendered({ mime_type: type, status, size_bytes: bytes }) {
  return type === 'text/markdown' && bytes > 0 && ['available', 'incomplete'].includes(status);
}

/**
 * A value that changes when the preview has to be redone. Markdown keeps itself current.
 * @param {Artifact} file
 */
export function previewVersion(file) {
  return isRendered(file) ? 'rendered'
    : [file.sha256, file.size_bytes, file.status, file.mime_type].join();
}

/**
 * Fills the parent. An earlier preview stays in it until this one is ready.
 * @param {Follower} follower
 * @param {Artifact} file
 * @param {Element} parent
 * @param {AbortSignal} signal
 */
export function preview(follower, file, parent, signal) {
  if (!parent.firstChild) parent.append(loading('the preview'));
  choose(follower, { file, url: contentUrl(follower.id, file), signal })
    .then((parts) => signal.aborted || parent.replaceChildren(h('div', {}, ...parts)))
    .catch(showFailure(parent, 'No preview', signal));
}

/**
 * @param {Follower} follower
 * @param {Subject} subject
 * @returns {Promise<Child[]>}
 */
async function choose(follower, subject) {
  const { file, signal } = subject;
  if (file.status === 'rejected') {
    return [empty('shield', 'No preview', 'A rejected file is kept. It is in Download all, and ',
      h('code', {}, 'jobfs cat'), ' reads it by its path.')];
  }
  if (file.size_bytes === 0) return [empty(file.kind, 'This file is empty')];
  if (isPicture(file)) return picture(subject);
  if (isRendered(file)) return [markdownView(follower, file.artifact_id, signal)];
  const [, make] = PREVIEWS.find(([types]) => types.test(file.mime_type)) ?? [];
  return make?.(subject) ?? (isText(file) ? plainText(subject)
    : [empty(file.kind, 'No preview', `Download it to open this type, ${file.mime_type}.`)]);
}

/** @param {Artifact} file */
function tooLarge(file) {
  return file.size_bytes > WHOLE_MAX
    && empty(file.kind, 'No preview', `It is over ${size(WHOLE_MAX)}. Download it to see it.`);
}

/** @param {Subject} subject */
async function picture({ file, url }) {
  if (tooLarge(file)) return [tooLarge(file)];
  const image = h('img', { src: url, alt: oneLine(file.title ?? file.path) });
  await image.decode().catch(() => {
    throw new Error('The picture didn’t load. It may be damaged, or not whole.');
  });
  return [h('div', { class: 'picture panel' }, image)];
}

/** @param {Subject} subject */
async function pdf({ file, url, signal }) {
  if (tooLarge(file)) return [tooLarge(file)];
  if (!navigator.pdfViewerEnabled) {
    return [empty(file.kind, 'No preview', 'This browser shows no PDF in a page. Download it.')];
  }
  // A blob has our origin, so its type is set here: only the browser's PDF viewer gets the bytes.
  const bytes = await getBytes(url, 0, file.size_bytes, signal);
  const blob = URL.createObjectURL(new Blob([bytes], { type: 'application/pdf' }));
  signal.addEventListener('abort', () => URL.revokeObjectURL(blob));
  const src = `${blob}#navpanes=0&view=FitH`;
  return [h('iframe', { class: 'panel', title: oneLine(file.path), src })];
}

/** @param {Subject} subject */
async function readText({ file, url, signal }) {
  const text = await readStart(url, TEXT_MAX, signal);
  return { text, isCut: file.size_bytes > TEXT_MAX };
}

/**
 * @param {Artifact} file
 * @param {{text: string, isCut: boolean}} start
 */
function source(file, { text, isCut }) {
  return [
    isCut && note(`This is the first ${size(TEXT_MAX)} of ${size(file.size_bytes)}.`),
    file.mime_type === 'text/html' && note('A job’s HTML is shown as text, and never run.'),
    h('pre', { class: 'source panel' }, visible(text)),
  ];
}

/** @param {Subject} subject */
async function plainText(subject) {
  return source(subject.file, await readText(subject));
}

/** @param {Subject} subject */
async function json(subject) {
  const start = await readText(subject);
  const laidOut = !start.isCut && layOutJson(start.text);
  return laidOut ? [laidOut] : source(subject.file, start);
}

/** @param {Subject} subject */
async function table(subject) {
  const start = await readText(subject);
  const usual = DELIMITERS[subject.file.mime_type];
  const { rows: all, delimiter, blankLines } = parseCsv(start.text, usual, start.isCut);
  if (start.isCut) all.pop();
  if (all.length === 0) return source(subject.file, start);

  const [header, ...rows] = all.slice(0, ROWS_MAX + 1);
  const width = Math.max(header.length, ...rows.map((row) => row.length));
  const isCut = start.isCut || all.length > ROWS_MAX + 1;
  const summary = `${isCut ? 'The first ' : ''}${counted(rows.length, 'row')}, `
    + (width > COLUMNS_MAX ? `in the first ${COLUMNS_MAX} of ${count(width)} columns`
      : `in ${counted(width, 'column')}`)
    + (delimiter === usual ? '.' : `, split at ${DELIMITER_NAMES[delimiter]}.`)
    // In a single column, some programs write a missing value as a blank line.
    + (width === 1 && blankLines > 0 ? ` Left out: ${counted(blankLines, 'blank line')}.` : '');
  return [note(summary), scroller('Table', grid(header, rows, Math.min(width, COLUMNS_MAX)))];
}

/**
 * @param {string[]} header
 * @param {string[][]} rows
 * @param {number} width
 */
function grid(header, rows, width) {
  const classes = Array.from({ length: width },
    (_, column) => rows.every((row) => !row[column] || NUMBER.test(row[column])) && 'number');
  /**
   * @param {'th' | 'td'} tag
   * @param {string[]} cells
   */
  const line = (tag, cells) => h('tr', {}, ...classes.map((name, column) => h(tag,
    { class: name }, visible(cells[column] ?? ''))));
  return h('table', { class: 'data' }, h('thead', {}, line('th', header)),
    h('tbody', {}, ...rows.map((row) => line('td', row))));
}
