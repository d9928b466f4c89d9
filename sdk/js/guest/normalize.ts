// The engine has no String.prototype.normalize. This one follows Unicode's annex 15, with tables
// that the build takes from Node.

import { normalization } from "toolcrib:facts";

const { canonical, compatible, ranks, pairs, unstable } = normalization;

/** Any other character stays as it is, and never joins the one before it. */
const STRETCH = new RegExp(`[^]?[${unstable}\\u1160-\\u11ff\\uac00-\\ud7a3]+`, "gu");

// Hangul syllables are numbered by their letters, so they need no table.
const [SYLLABLE, LEADING, VOWEL, TRAILING] = [0xac00, 0x1100, 0x1161, 0x11a7];
const [LEADINGS, VOWELS, TRAILINGS] = [19, 21, 28];

/** The place of `character` among the `count` code points from `first`, or NaN. */
function place(character: string, first: number, count: number): number {
  const index = character.charCodeAt(0) - first;
  return index >= 0 && index < count ? index : NaN;
}

const syllable = (character: string) => place(character, SYLLABLE, LEADINGS * VOWELS * TRAILINGS);
const rank = (character: string) => ranks[character] ?? 0;

function split(character: string, loosely: boolean): string {
  const index = syllable(character);
  if (Number.isNaN(index)) {
    return (loosely && compatible[character]) || canonical[character] || character;
  }
  const [open, trailing] = [Math.floor(index / TRAILINGS), index % TRAILINGS];
  const letters = String.fromCharCode(LEADING + Math.floor(open / VOWELS), VOWEL + (open % VOWELS));
  return trailing ? letters + String.fromCharCode(TRAILING + trailing) : letters;
}

function join(first: string, second: string): string | undefined {
  const open = place(first, LEADING, LEADINGS) * VOWELS + place(second, VOWEL, VOWELS);
  if (open >= 0) return String.fromCharCode(SYLLABLE + open * TRAILINGS);
  const trailing = place(second, TRAILING, TRAILINGS);
  if (trailing > 0 && syllable(first) % TRAILINGS === 0) {
    return String.fromCharCode(first.charCodeAt(0) + trailing);
  }
  return pairs[first + second];
}

function decompose(text: string, loosely: boolean): string[] {
  const [ordered, marks]: [string[], string[]] = [[], []];
  const settleMarks = () => {
    for (const mark of marks.splice(0).sort((a, b) => rank(a) - rank(b))) ordered.push(mark);
  };
  for (const character of text) {
    for (const part of split(character, loosely)) {
      if (!rank(part) && marks.length) settleMarks();
      (rank(part) ? marks : ordered).push(part);
    }
  }
  settleMarks();
  return ordered;
}

function compose(parts: string[]): string[] {
  const composed: string[] = [];
  let starter = -1;
  for (const part of parts) {
    const base = composed[starter];
    const isBlocked = starter < composed.length - 1 && rank(composed.at(-1) ?? "") >= rank(part);
    const joined = base && !isBlocked && join(base, part);
    if (joined) composed[starter] = joined;
    else if (rank(part)) composed.push(part);
    else starter = composed.push(part) - 1;
  }
  return composed;
}

function normalize(this: string, form: string = "NFC"): string {
  const [, loosely, ending] = /^NF(K?)([CD])$/.exec(form) ?? [];
  if (!ending) throw new RangeError("The normalization form should be one of NFC, NFD, NFKC, NFKD.");
  return `${this}`.replace(STRETCH, (stretch) => {
    const parts = decompose(stretch, Boolean(loosely));
    return (ending === "C" ? compose(parts) : parts).join("");
  });
}

Reflect.defineProperty(String.prototype, "normalize", {
  value: normalize,
  writable: true,
  configurable: true,
});
