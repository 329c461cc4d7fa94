// A file's card, and what can be done with a file.

import { fileLink } from './address.js';
import { connection, contentUrl, downloadUrl } from './api.js';
import { h } from './dom.js';
import './excerpt.js';
import { fileName, oneLine, sentence, size } from './format.js';
import { icon } from './icons.js';
import { badge, untrusted } from './widgets.js';

const THUMBNAIL_MAX = 4 * 2 ** 20;
const RASTER = /^image\/(png|jpeg|gif|webp|avif|bmp)$/;

/** @type {Set<string>} the URLs of pictures that didn't load */
export const brokenPictures = new Set();
connection.addEventListener('found', () => brokenPictures.clear());

/**
 * Whether <img> can show the file. An SVG there runs no script, and loads nothing.
 * @param {Entry} file
 */
export function isPicture(file) {
  return RASTER.test(file.mime_type) || file.mime_type === 'image/svg+xml';
}

/** @param {Entry} file */
export function isText({ kind, mime_type: type }) {
  return kind === 'text' || /^text\/|json|[/+]xml$|yaml$|javascript$/.test(type);
}

/**
 * Whether a browser shows the file at its content URL. The daemon sends others as attachments.
 * @param {Entry} file
 */
export function opensByItself(file) {
  return RASTER.test(file.mime_type) || file.mime_type === 'text/plain';
}

/**
 * The extension if it agrees with what the bytes are, since `Plain` says less than `PY`.
 * @param {Entry} file
 */
function typeName({ path, kind, mime_type: type, status }) {
  const extension = /[^/]\.([a-z\d]{1,7})$/i.exec(path)?.[1];
  if (status === 'rejected' || !extension) return sentence(kind);
  const named = /^(?:image|text(?=\/html)|application(?=\/pdf))\/([a-z]+)(\+xml)?$/.exec(type);
  return (named?.[1] ?? extension).toUpperCase();
}

/**
 * @param {string} job
 * @param {Entry} file
 */
function thumbnail(job, file) {
  const src = contentUrl(job, file);
  const canShow = file.size_bytes > 0 && ['available', 'incomplete'].includes(file.status);
  if (canShow && isPicture(file) && file.size_bytes <= THUMBNAIL_MAX && !brokenPictures.has(src)) {
    return h('div', { class: 'thumbnail' }, h('img', { loading: 'lazy', alt: '', src }));
  }
  const blank = { class: 'thumbnail blank', 'data-kind': file.kind, 'aria-hidden': 'true' };
  return canShow && isText(file) && !isPicture(file)
    ? h('file-excerpt', { ...blank, src, type: file.mime_type }, icon(file.kind))
    : h('div', blank, icon(file.kind));
}

/**
 * @param {string} job
 * @param {Entry} file
 * @param {string} style
 */
export function openLink(job, file, style) {
  return h('a', {
    class: style, target: '_blank', 'aria-label': `Open ${oneLine(file.path)} in a new tab`,
    href: opensByItself(file) ? contentUrl(job, file) : fileLink(job, file.artifact_id),
  }, icon('open'), 'Open');
}

/**
 * @param {string} job
 * @param {Entry} file
 * @param {string} style
 */
export function downloadLink(job, file, style) {
  return h('a', {
    class: style, download: true, 'aria-label': `Download ${oneLine(file.path)}`,
    href: downloadUrl(job, file),
  }, icon('download'), 'Download');
}

/**
 * @param {string} job
 * @param {Entry} file
 */
export function card(job, file) {
  const name = fileName(file.path);
  const folder = file.path.slice(0, -name.length);
  return h('li', { class: 'card', 'data-key': file.artifact_id },
    thumbnail(job, file),
    h('div', { class: 'words' },
      h('a', { class: 'name', href: fileLink(job, file.artifact_id), title: oneLine(file.path) },
        folder && h('span', { class: 'folder' }, untrusted(folder)), untrusted(name)),
      h('p', { class: 'line subtitle' }, file.title && untrusted(file.title)),
      h('p', { class: 'about' },
        h('span', { title: file.mime_type }, `${typeName(file)} · ${size(file.size_bytes)}`),
        badge(file.status))),
    h('div', { class: 'actions' }, ...file.status === 'rejected'
      ? [h('span', { class: 'quiet' }, 'Only in Download all')]
      : [openLink(job, file, 'action'), downloadLink(job, file, 'action')]));
}
