// Numbers, times and untrusted text, as the page shows them.

// Control characters but tab and line feed, and those that reorder the text around them.
const UNSEEN = /[^\P{Cc}\t\n]|[\u202a-\u202e\u2066-\u2069]/gu;

// In a name, also all else that has no shape, but for the joiners that scripts and emoji need.
const UNSEEN_IN_NAMES = /[^\P{Cf}\u200c-\u200d]|[\p{Zl}\p{Zp}]|^[\p{Zs}\p{Cf}]+$/gu;

const counts = new Intl.NumberFormat('en');
const moments = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' });
const clocks = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium' });
const distances = new Intl.RelativeTimeFormat('en');

/** @param {string} characters */
function spelled(characters) {
  return [...characters].map((character) => {
    const code = Number(character.codePointAt(0)).toString(16).toUpperCase();
    return `<U+${code.padStart(4, '0')}>`;
  }).join('');
}

/**
 * Spells out the characters that would hide or disguise a part of the text.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(UNSEEN, spelled);
}

/**
 * Like visible(), for text that has to stay on one line.
 * @param {string} text
 */
export function oneLine(text) {
  return visible(text).replace(UNSEEN_IN_NAMES, spelled)
    .replaceAll('\n', '\\n').replaceAll('\t', '\\t');
}

/** @param {number} number */
export function count(number) {
  return counts.format(number);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];
  let amount = bytes;
  for (; amount >= 1024; units.shift()) amount /= 1024;
  return `${Number(amount.toFixed(amount < 100 ? 1 : 0))} ${units[0]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${count(Math.floor(minutes / 60))} h ${minutes % 60} min`;
}

/** @param {string} time */
export function moment(time) {
  return moments.format(new Date(time));
}

/** @param {string} time */
export function clock(time) {
  return clocks.format(new Date(time));
}

/** @param {string} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return 'just now';
  if (minutes < 60) return distances.format(-minutes, 'minute');
  if (minutes < 24 * 60) return distances.format(-Math.floor(minutes / 60), 'hour');
  return moment(time);
}

/**
 * Formats a command as it would be typed in a shell.
 * @param {string[]} argv
 */
export function commandLine(argv) {
  /** @param {string} word */
  const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;
  return argv.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : quoted(word))).join(' ');
}

/**
 * A word of the API's, such as `out_of_memory`, as the start of a sentence.
 * @param {string} word
 */
export function sentence(word) {
  return word.charAt(0).toUpperCase() + word.slice(1).replaceAll('_', ' ');
}

/** @param {string} path */
export function fileName(path) {
  return path.slice(path.lastIndexOf('/') + 1);
}
