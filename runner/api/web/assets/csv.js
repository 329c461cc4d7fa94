// Tables as RFC 4180 defines them, and as programs and spreadsheets save them.

const SAMPLE_CHARACTERS = 16_384;
const SAMPLE_ROWS = 20;

// What may stand above the header: comments, or a title and a blank line.
const PREAMBLE = /^(?:#.*\n)+|^(?:.+\n){1,5}\n(?=.+\n.)/;

/** @type {Record<string, string>} by type */
export const DELIMITERS = { 'text/csv': ',', 'text/tab-separated-values': '\t' };

/**
 * @typedef {object} Table
 * @property {string[][]} rows
 * @property {string} delimiter
 * @property {number} blankLines how many were left out between rows
 * @property {Set<string[]>} misquoted the rows with a quote that doesn't enclose a cell
 */

/**
 * A blank line isn't a row, but `""` is. Parsing never fails: a stray quote stands for itself.
 * @param {string} text with line feeds alone
 * @param {string} usual the delimiter that the file's name suggests
 * @param {boolean} isCut whether the text may end in the middle of a row
 */
export function parseCsv(text, usual, isCut) {
  const declared = /^sep=([,;|\t])\n/i.exec(text); // Excel's way to say it
  if (declared) return split(text.slice(declared[0].length), declared[1], isCut);
  const sample = text.slice(0, SAMPLE_CHARACTERS);
  const delimiter = usual === ',' && (detect(sample) ?? detect(sample.replace(PREAMBLE, '')));
  return split(text, delimiter || usual, isCut);
}

/**
 * The delimiter that makes the most rows as wide as the first, and then the widest rows. Bars are
 * also used for lists within a cell, so they lose a tie. Null if none splits the first row.
 * @param {string} sample
 */
function detect(sample) {
  const delimiters = [',', ';', '\t', '|'];
  const scores = delimiters.map((delimiter) => {
    const { rows, misquoted } = split(sample, delimiter, true);
    const width = rows[0]?.length ?? 0;
    const alike = rows.slice(0, SAMPLE_ROWS)
      .filter((row) => row.length === width && !misquoted.has(row)).length;
    return width < 2 ? 0 : alike * SAMPLE_CHARACTERS + (delimiter === '|' ? 1 : width);
  });
  const best = Math.max(...scores);
  return best > 0 ? delimiters[scores.indexOf(best)] : null;
}

/**
 * @param {string} text
 * @param {string} delimiter
 * @param {boolean} isCut
 * @returns {Table}
 */
function split(text, delimiter, isCut) {
  const quotedCell = ` *"((?:[^"]|"")*)${isCut ? '(?:" *|$)' : '" *'}`;
  const cell = new RegExp(`(?:${quotedCell}|([^${delimiter}\\n]*))([${delimiter}\\n]|$)`, 'gy');
  /** @type {Table} */
  const table = { rows: [], delimiter, blankLines: 0, misquoted: new Set() };
  let row = [];
  let blankLines = 0;
  for (const [, quoted, plain, end] of text.matchAll(cell)) {
    row.push(plain ?? quoted.replaceAll('""', '"'));
    if (plain?.includes('"')) table.misquoted.add(row);
    if (end === delimiter) continue;
    if (plain === undefined || !isBlank(row, table.rows[0])) {
      table.rows.push(row);
      table.blankLines = blankLines;
    } else if (table.rows.length > 0) {
      blankLines += 1;
    }
    row = [];
  }
  return table;
}

/**
 * In a table of one column, a line of spaces is a value.
 * @param {string[]} row with no quoted cell at its end
 * @param {string[] | undefined} header
 */
function isBlank(row, header) {
  return row.length === 1 && (header?.length === 1 ? row[0] : row[0].trim()) === '';
}
