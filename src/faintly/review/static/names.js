// Short forms of a run's file names, which keep what tells them apart.

const LONGEST = 22;
const wordsOf = (name) => name.split(/(?<=[_./ -])/);

// Return functions that give a name less the folder that all share, and its short form.
export function abbreviations(names) {
  let folder = names[0]?.replace(/[^/\\]*[/\\]?$/, "") ?? "";
  while (!names.every((name) => name.startsWith(folder))) folder = folder.replace(/[^/\\]*[/\\]$/, "");
  const label = (name) => name.slice(folder.length);
  const words = names.map((name) => wordsOf(label(name)));
  // The places, from the start and from the end, at which all the names have the same word.
  const places = words.length < 2 ? [] : [...words[0].keys()].flatMap((k) => [k, -1 - k]);
  const shared = new Set(places.filter((k) => words.every((own) => own.at(k) === words[0].at(k))));
  const short = (name) => {
    if (label(name).length <= LONGEST) return label(name);
    const own = wordsOf(label(name)).map((word, k, { length }) => (shared.has(k) || shared.has(k - length) ? "…" : word));
    return own.join("").replace(/[_./ -]?…+/g, "…");
  };
  return { label, short };
}
