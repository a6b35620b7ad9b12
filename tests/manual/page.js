// Reads a page of the manual. docs/internals/contributing.md says what each kind
// of block means.

import { readdirSync, readFileSync } from "node:fs";

export const LANGUAGES = ["php", "python", "js", "rust"];

export const pagesIn = (folder) =>
  readdirSync(folder).flatMap((name) =>
    name.endsWith(".md") ? [`${folder}/${name}`] : [],
  );

export function blocksIn(markdown) {
  const found = markdown.matchAll(/^```(\S*)(?: title=(\S+))?\n(.*?)^```/gms);
  return [...found].map(([, language, file, text]) => ({
    language,
    file,
    text,
  }));
}

// The parts of a page, each of which a reader follows in one application.
export function partsOf(page) {
  return readFileSync(page, "utf8")
    .split(/^(?=<!-- app: )/m)
    .map((markdown) => ({
      app: /^<!-- app: (\w+)/.exec(markdown)?.[1],
      blocks: blocksIn(markdown),
    }))
    .filter(({ blocks }) => blocks.length > 0);
}

export const isProgram = ({ language, file }) =>
  !file && LANGUAGES.includes(language);
