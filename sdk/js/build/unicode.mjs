// The Unicode tables that the engine lacks, taken from the Node that runs the build.

import { parse } from "acorn";

const LAST_CODE_POINT = 0x10ffff;
/** The planes above hold no marks and nothing that decomposes. */
const LAST_NORMALIZED = 0x2ffff;
const COLLATED_RANGES = /** @type {const} */ ([
  [0x09, 0x0d],
  [0x20, 0x52f], // Latin, Greek and Cyrillic
  [0x1e00, 0x20cf], // their extensions, punctuation and currency signs
]);

/** @param {[number, number][]} ranges */
function toClass(ranges) {
  const escape = (/** @type {number} */ point) => `\\u{${point.toString(16)}}`;
  return ranges.map(([first, last]) => `${escape(first)}-${escape(last)}`).join("");
}

/**
 * The insides of a character class for what `test` matches, and for the rest.
 * @param {{ test(character: string): boolean }} test
 */
function classes(test) {
  /** @type {[[number, number][], [number, number][]]} */
  const ranges = [[], []];
  let start = 0;
  let matches = test.test("\0");
  for (let point = 1; point <= LAST_CODE_POINT + 1; point++) {
    if (point <= LAST_CODE_POINT && test.test(String.fromCodePoint(point)) === matches) continue;
    ranges[matches ? 0 : 1].push([start, point - 1]);
    start = point;
    matches = !matches;
  }
  return ranges.map(toClass);
}

/**
 * The ranges of each property that `code` names in a `\p{…}`.
 * @param {string} code
 */
export function unicodeProperties(code) {
  const names = new Set(Array.from(code.matchAll(/\\[pP]\{([\w=]+)\}/g), (match) => match[1]));
  const tables = [...names].flatMap((name) => {
    try {
      return [[name, classes(new RegExp(`\\p{${name}}`, "u"))]];
    } catch {
      // It may be no pattern at all. If it is one, guest/regexp.ts explains.
      return [];
    }
  });
  return Object.fromEntries(tables);
}

/**
 * Turns each literal with a `\p{…}`, which the engine cannot parse, into a call that
 * guest/regexp.ts handles. Lines keep their numbers.
 * @param {string} code
 */
export function deferPropertyLiterals(code) {
  if (!/\\p\{/i.test(code)) return code;
  let [rewritten, copied] = ["", 0];
  parse(code, {
    ecmaVersion: "latest",
    sourceType: "module",
    onToken({ type, start, end }) {
      if (type.label !== "regexp") return;
      const [, pattern = "", flags = ""] = /^\/(.*)\/(\w*)$/.exec(code.slice(start, end)) ?? [];
      if (!/[uv]/.test(flags) || !/\\p\{/i.test(pattern)) return;
      const call = `new globalThis.RegExp(${JSON.stringify(pattern)}, "${flags}")`;
      rewritten += `${code.slice(copied, start)} ${call}`;
      copied = end;
    },
  });
  return rewritten + code.slice(copied);
}

/** The tables of guest/normalize.ts. */
export function normalizationTables() {
  /** @type {Record<string, string>[]} */
  const [canonical = {}, compatible = {}, pairs = {}] = [];
  const swaps = (/** @type {string} */ two) => two.normalize("NFD") !== two;
  const marks = [];
  for (let point = 0x80; point <= LAST_NORMALIZED; point++) {
    const character = String.fromCodePoint(point);
    if (/[\uac00-\ud7a3]/.test(character)) continue;
    const [parts, looseParts] = [character.normalize("NFD"), character.normalize("NFKD")];
    if (looseParts !== parts) compatible[character] = looseParts;
    if (parts === character) {
      // The marks that sort last and first.
      if (swaps(`\u0345${character}\u0334`)) marks.push(character);
      continue;
    }
    canonical[character] = parts;
    if (parts.normalize() === character) {
      const all = [...parts];
      pairs[all.slice(0, -1).join("").normalize() + all.at(-1)] = character;
    }
  }

  /** @type {Record<string, number>} */
  const ranks = {};
  let rank = 0;
  marks.sort((a, b) => Number(swaps(a + b)) - Number(swaps(b + a)));
  for (const [index, mark] of marks.entries()) {
    if (index === 0 || swaps(mark + marks[index - 1])) rank++;
    ranks[mark] = rank;
  }
  const listed = new Set([
    ...[canonical, compatible, ranks].flatMap(Object.keys),
    ...Object.keys(pairs).map((pair) => [...pair].at(-1)),
  ]);
  const [unstable] = classes({ test: (character) => listed.has(character) });
  return { canonical, compatible, ranks, pairs, unstable };
}

/** For each character, the weights of its collation elements: by letter, accent and case. */
export function collationWeights() {
  const comparer = (/** @type {"base" | "accent" | "variant"} */ sensitivity) =>
    new Intl.Collator("en", { sensitivity }).compare;
  const [byLetter, byAccent, byCase] = [comparer("base"), comparer("accent"), comparer("variant")];
  const characters = COLLATED_RANGES.flatMap(([first, last]) =>
    Array.from({ length: last - first + 1 }, (_, index) => String.fromCodePoint(first + index)),
  ).filter((character) => !/[\p{M}\p{Cn}]/u.test(character) && byLetter(character, "") !== 0);

  /** @type {Record<string, number[][]>} */
  const weights = {};
  /** @type {[string, string][]} */
  const ligatures = [];
  let previous = "";
  let [letter, accent, variant] = [0, 0, 0];
  for (const character of characters.sort(byCase)) {
    if (byLetter(previous, character) !== 0) {
      // U+FFFF sorts last, so this character, like ß or æ, counts as `previous` and something more.
      if (previous && byLetter(character, `${previous}\uffff`) < 0) {
        ligatures.push([character, previous]);
        continue;
      }
      [letter, accent, variant] = [letter + 1, 0, 0];
    } else if (byAccent(previous, character) !== 0) [accent, variant] = [accent + 1, 0];
    else if (byCase(previous, character) !== 0) variant++;
    weights[character] = [[letter, accent, variant]];
    previous = character;
  }

  const singles = Object.keys(weights);
  for (const [ligature, first] of ligatures) {
    const second = singles.find((single) => byLetter(first + single, ligature) === 0);
    if (!second) continue;
    const isUpper = Number(ligature !== ligature.toLowerCase());
    const letterOf = (/** @type {string} */ single) => weights[single]?.[0]?.[0] ?? 0;
    weights[ligature] = [first, second].map((part, index) => [letterOf(part), index, isUpper]);
  }
  return weights;
}
