// One file: its preview and its record.

import { getJson, jobUrl } from './api.js';
import { downloadLink, openLink, opensByItself } from './card.js';
import { h, patch } from './dom.js';
import { filesLink } from './files.js';
import { count, fileName, moment, sentence, size, visible } from './format.js';
import { icon } from './icons.js';
import { pollDelay, signalSwitcher } from './pace.js';
import { preview, previewVersion } from './preview.js';
import { badge, facts, untrusted, loading, setTitle, showFailure, warning } from './widgets.js';

/** @import { Follower } from './follower.js' */

const REFRESH_MS = 500;

/**
 * @param {Follower} follower
 * @param {Place} place
 * @param {AbortSignal} signal
 */
export function fileView(follower, place, signal) {
  const body = h('div', {}, loading('the file'));
  const back = h('a', { class: 'back', href: filesLink(follower) }, icon('back'), 'All files');
  addEventListener('keydown', ({ key }) => {
    if (key === 'Escape' && !document.querySelector('dialog[open]')) back.click();
  }, { signal });
  track(follower, place.file, body, signal)
    .catch(showFailure(body, 'The file can’t be shown', signal));
  return h('section', {}, back, body);
}

/**
 * @param {Follower} follower
 * @param {string} id
 * @param {Element} body
 * @param {AbortSignal} signal
 */
async function track(follower, id, body, signal) {
  const heading = h('header', { class: 'file-heading' });
  const content = h('div', { class: 'preview' });
  const record = h('aside', { 'aria-label': 'Record' });
  const layout = h('div', { class: 'file' }, heading, content, record);
  const nextPreview = signalSwitcher(signal);
  for (let shown = ''; ;) {
    const known = JSON.stringify(follower.files.get(id));
    try {
      /** @type {Artifact} */
      const file = await getJson(jobUrl(follower.id, `/artifacts/${id}`), signal);
      if (!layout.isConnected) body.replaceChildren(layout);
      setTitle(fileName(file.path), follower.id);
      patch(heading, ...describe(follower, file));
      patch(record, recordOf(file));
      const version = previewVersion(file);
      if (version !== shown) preview(follower, file, content, nextPreview());
      shown = version;
    } catch (error) {
      // A running job may yet write the file again.
      if (/** @type {{status?: number}} */ (error).status !== 404) throw error;
      showFailure(body, 'No such file', signal)(error);
      shown = '';
      nextPreview();
    }
    await pollDelay(REFRESH_MS, signal);
    await follower.until(() => JSON.stringify(follower.files.get(id)) !== known, signal);
  }
}

/**
 * @param {Follower} follower
 * @param {Artifact} file
 */
function describe({ id, events }, file) {
  const isFlawed = file.status === 'rejected' || file.status === 'incomplete';
  const flaw = isFlawed && events.findLast((event) => event.type === 'artifact.warning'
    && event.data.path === file.path);
  return [
    h('div', { class: 'title' },
      h('div', {}, h('h2', {}, untrusted(file.title ?? file.path)),
        file.caption && h('p', { class: 'quiet' }, h('bdi', {}, visible(file.caption)))),
      file.status !== 'rejected' && h('div', { class: 'row' },
        opensByItself(file) && openLink(id, file, 'button'), downloadLink(id, file, 'button'))),
    flaw && warning(`${sentence(file.status)}: `, untrusted(flaw.data.reason), '.'),
    file.status === 'pending' && warning('The job is still writing it.'),
  ];
}

/** @param {Artifact} file */
function recordOf(file) {
  const { command, input_file_hashes: hashes } = file.provenance;
  const sources = Object.entries(hashes).map(([path, hash]) => h('li', { title: `SHA-256 ${hash}` },
    h('code', {}, untrusted(path))));
  return facts({
    Path: h('code', {}, untrusted(file.path)),
    Status: badge(file.status),
    Type: file.mime_type,
    Size: size(file.size_bytes)
      + (file.size_bytes < 1024 ? '' : ` (${count(file.size_bytes)} bytes)`),
    Created: moment(file.created_at),
    'Written by': command && h('code', { class: 'clamped' }, untrusted(command)),
    'Made from': sources.length > 0 && h('ul', {}, ...sources),
    'SHA-256': file.sha256 && h('code', {}, file.sha256),
  });
}
