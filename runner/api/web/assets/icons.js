// Line drawings on a grid of 24.

const SHEET = 'M6 3h8l5 5v12a1 1 0 0 1-1 1H6a1 1 0 0 1-1-1V4a1 1 0 0 1 1-1zM14 3v5h5';
const FRAME = 'M5 4h14a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2z';

/** @type {Record<string, string>} */
const PATHS = {
  // One for each kind of artifact.
  archive: 'M3 4h18v5H3zM5 9v11h14V9M10 13h4',
  dataset: 'M9 4C5 4 9 12 4 12c5 0 1 8 5 8M15 4c4 0 0 8 5 8-5 0-1 8-5 8',
  document: `${SHEET}M9 13h6M9 17h6`,
  image: `${FRAME}M3 17l5-5 5 5 3-3 5 4M15.5 9h.01`,
  notebook: 'M6 3h13v18H6zM4 8h4M4 12h4M4 16h4M12 8h3',
  other: SHEET,
  table: `${FRAME}M3 10h18M3 15h18M10 4v16`,
  text: 'M4 6h16M4 10h11M4 14h16M4 18h8',

  back: 'M19 12H5M11 6l-6 6 6 6',
  download: 'M12 4v11M7 11l5 5 5-5M5 20h14',
  open: 'M14 4h6v6M20 4l-9 9M18 14v6H4V6h6',
  search: 'M10.5 4a6.5 6.5 0 1 0 .01 0zM15.5 15.5L20 20',
  shield: 'M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6zM9 12l2 2 4-4',
  terminal: `${FRAME}M7 9l3 3-3 3M13 15h4`,
  warning: 'M12 4l9 16H3zM12 10v4M12 17h.01',
};

/** @param {string} name */
export function icon(name) {
  const namespace = 'http://www.w3.org/2000/svg';
  const svg = document.createElementNS(namespace, 'svg');
  svg.setAttribute('class', 'icon');
  svg.setAttribute('viewBox', '0 0 24 24');
  svg.setAttribute('aria-hidden', 'true');
  const path = svg.appendChild(document.createElementNS(namespace, 'path'));
  path.setAttribute('d', PATHS[name] ?? PATHS.other);
  return svg;
}
