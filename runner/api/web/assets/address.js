// The URL's fragment, which holds all the state that is needed to show a view again:
//
//   #/?q=&status=&label=    #/jobs/ID/TAB?…    #/jobs/ID/files/ARTIFACT_ID    #/signin

// Ids are put into the API's paths, so the pattern accepts nothing but an id.
const JOB = /^\/jobs\/([A-Za-z0-9][\w.-]{0,63})(?:\/([a-z]+)(?:\/(art_[0-9a-f]{32}))?)?\/?$/;

/** @returns {Place} */
export function currentPlace() {
  const [path, ...rest] = location.hash.slice(1).split('?');
  const [, job = '', tab = 'files', file = ''] = JOB.exec(path) ?? [];
  const place = { job, tab, file, query: new URLSearchParams(rest.join('?')) };
  if (job) return { ...place, view: 'job' };
  if (path === '/signin') return { ...place, view: 'signin' };
  return { ...place, view: /^(\/|\/jobs\/?)?$/.test(path) ? 'jobs' : 'unknown' };
}

/**
 * @param {string} job
 * @param {string} [tab]
 */
export function jobLink(job, tab = 'files') {
  return `#/jobs/${job}/${tab}`;
}

/**
 * @param {string} job
 * @param {string} artifact
 */
export function fileLink(job, artifact) {
  return `${jobLink(job)}/${artifact}`;
}

/**
 * @param {string} link
 * @param {Record<string, string>} values the empty ones are left out
 */
export function withQuery(link, values) {
  const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return query ? `${link}?${query}` : link;
}

/**
 * Updates the address to what a view shows, with no history entry and no new view.
 * @param {string} link
 */
export function remember(link) {
  if (link !== location.hash) history.replaceState(null, '', link);
}
