// The Report tab: the job's main Markdown file, or another that is chosen.

import { jobLink, remember, withQuery } from './address.js';
import { h, patch } from './dom.js';
import { oneLine } from './format.js';
import { markdownView } from './markdown.js';
import { signalSwitcher } from './pace.js';
import { empty, loading } from './widgets.js';

/** @import { Follower } from './follower.js' */

const CHOICES_MAX = 200;

/**
 * @param {Follower} follower
 * @param {Place} place
 * @param {AbortSignal} signal
 */
export function reportView(follower, place, signal) {
  const select = h('select', { 'aria-label': 'Markdown file' });
  const toolbar = h('div', { class: 'toolbar' }, select);
  const body = h('div');
  const nextReport = signalSwitcher(signal);
  let chosen = place.query.get('file');
  let shown = '';

  function draw() {
    const reports = follower.isListed ? candidates(follower.sorted) : [];
    const id = (reports.find((file) => file.artifact_id === chosen) ?? reports[0])?.artifact_id;
    toolbar.hidden = reports.length < 2;
    patch(select, ...reports.map((file) => h('option',
      { 'data-key': file.artifact_id, value: file.artifact_id }, oneLine(file.path))));
    select.value = id;
    if (!id) {
      nextReport();
      patch(body, nothing(follower));
    } else if (id !== shown) {
      body.replaceChildren(markdownView(follower, id, nextReport()));
    }
    shown = id;
  }

  select.addEventListener('change', () => {
    chosen = select.value;
    remember(withQuery(jobLink(follower.id, 'report'), { file: chosen }));
    draw();
  });
  follower.watch(draw, signal);
  return h('section', { class: 'report' }, toolbar, body);
}

/**
 * The likeliest first: by name, and then the nearest to the top.
 * @param {Entry[]} files
 */
function candidates(files) {
  return files
    .filter((file) => file.mime_type === 'text/markdown' && file.status !== 'rejected')
    .map((file) => ({
      file,
      rank: file.path.split('/').length - (/(report|summary)[^/]*$/i.test(file.path) ? 1000 : 0),
    }))
    .sort((one, other) => one.rank - other.rank)
    .slice(0, CHOICES_MAX)
    .map(({ file }) => file);
}

/** @param {Follower} follower */
function nothing({ isListed, isLive }) {
  return !isListed ? loading('the report') : empty('document',
    isLive ? 'No report yet' : 'No report', 'A Markdown file such as ', h('code', {}, 'report.md'),
    ' is shown here, with its figures.');
}
